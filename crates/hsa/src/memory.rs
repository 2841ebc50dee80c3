//! Allocations and frees.

use crate::calls::real;
use crate::session::Session;
use hsa_sys::*;
use rocprof_core::{Event, Thread, clock, interest};
use rocprof_record::Op;
use std::ffi::c_void;

/// Records `call` if it succeeds.
#[inline(always)]
fn trace<const N: usize>(
    op: Op,
    call: impl FnOnce() -> hsa_status_t,
    args: impl FnOnce() -> [u64; N],
) -> hsa_status_t {
    let contexts = interest(op);
    if contexts.is_empty() {
        return call();
    }
    let start = clock::now();
    let status = call();
    if status == HSA_STATUS_SUCCESS {
        Thread::with(contexts, |thread, contexts| {
            if !contexts.is_empty() {
                let lineage = thread.lineage_of_call();
                thread.span(Event::new(op, contexts, args()), lineage, start, clock::now());
            }
        });
    }
    status
}

/// # Safety
/// If `call` succeeds, `result` holds the address or the handle.
unsafe fn trace_allocation(
    op: Op,
    pool: u64,
    bytes: usize,
    result: *const u64,
    call: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    trace(op, call, || {
        let agent = Session::current().and_then(|session| session.agents.owner(pool));
        // SAFETY: the caller's promise.
        [agent.map_or(0, |agent| agent.0.into()), bytes as u64, unsafe { *result }]
    })
}

pub(crate) unsafe extern "C-unwind" fn allocate(
    region: hsa_region_t,
    bytes: usize,
    result: *mut *mut c_void,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    unsafe {
        let call = || real::hsa_memory_allocate(region, bytes, result);
        trace_allocation(Op::ALLOCATE, region.handle, bytes, result.cast(), call)
    }
}

pub(crate) unsafe extern "C-unwind" fn pool_allocate(
    pool: hsa_amd_memory_pool_t,
    bytes: usize,
    flags: u32,
    result: *mut *mut c_void,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    unsafe {
        let call = || real::hsa_amd_memory_pool_allocate(pool, bytes, flags, result);
        trace_allocation(Op::ALLOCATE, pool.handle, bytes, result.cast(), call)
    }
}

pub(crate) unsafe extern "C-unwind" fn vmem_create(
    pool: hsa_amd_memory_pool_t,
    bytes: usize,
    kind: hsa_amd_memory_type_t,
    flags: u64,
    result: *mut hsa_amd_vmem_alloc_handle_t,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    unsafe {
        let call = || real::hsa_amd_vmem_handle_create(pool, bytes, kind, flags, result);
        trace_allocation(Op::VMEM_ALLOCATE, pool.handle, bytes, result.cast(), call)
    }
}

pub(crate) unsafe extern "C-unwind" fn free(address: *mut c_void) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    trace(Op::FREE, || unsafe { real::hsa_memory_free(address) }, || [0, address.addr() as u64])
}

pub(crate) unsafe extern "C-unwind" fn pool_free(address: *mut c_void) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    trace(
        Op::FREE,
        || unsafe { real::hsa_amd_memory_pool_free(address) },
        || [0, address.addr() as u64],
    )
}

pub(crate) unsafe extern "C-unwind" fn vmem_release(
    handle: hsa_amd_vmem_alloc_handle_t,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    trace(
        Op::VMEM_FREE,
        || unsafe { real::hsa_amd_vmem_handle_release(handle) },
        || [0, handle.handle],
    )
}
