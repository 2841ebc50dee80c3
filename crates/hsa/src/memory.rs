//! Allocations and frees.

use crate::calls::real;
use crate::payloads;
use crate::session::Session;
use hsa_sys::*;
use rocprof_core::{Event, Hearing, Phase, TagRoom, Thread, clock, interest, is_attentive};
use rocprof_record::{ContextSet, Op};
use std::ffi::c_void;

/// Records `call` if it succeeds. `args` is told whether it has.
#[inline(always)]
fn trace<const N: usize>(
    op: Op,
    call: impl FnOnce() -> hsa_status_t,
    args: impl Fn(bool) -> [u64; N],
) -> hsa_status_t {
    let contexts = interest(op);
    if contexts.is_empty() {
        return call();
    }
    if is_attentive(op, contexts) {
        return trace_aloud(op, contexts, call, args);
    }
    let start = clock::now();
    let status = call();
    if status == HSA_STATUS_SUCCESS {
        Thread::with(contexts, |thread, contexts| {
            if !contexts.is_empty() {
                let lineage = thread.lineage_of_call();
                thread.span(Event::new(op, contexts, args(true)), lineage, start, clock::now());
            }
        });
    }
    status
}

#[inline(never)]
fn trace_aloud<const N: usize>(
    op: Op,
    contexts: ContextSet,
    call: impl FnOnce() -> hsa_status_t,
    args: impl Fn(bool) -> [u64; N],
) -> hsa_status_t {
    let (room, mut payload) = (&mut TagRoom::new(), payloads::allocation(op, &args(false), [0; 2]));
    let identify = |thread: &mut Thread, _| Some(thread.lineage_of_call());
    let Some((hearing, _gate)) = Hearing::begin(op, contexts, room, identify) else {
        return call();
    };
    hearing.tell(Phase::Enter, &raw mut payload);
    let (start, began) = (hearing.now(), clock::boottime().0);
    let status = call();
    let (ended, end) = (clock::boottime().0, hearing.now());
    let has_succeeded = status == HSA_STATUS_SUCCESS;
    payload = payloads::allocation(op, &args(has_succeeded), [began, ended]);
    hearing.tell(Phase::Exit, &raw mut payload);
    if has_succeeded {
        hearing.record(args(true), start, end)
    } else {
        hearing.void()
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
    trace(op, call, |has_succeeded| {
        let agent = Session::current().and_then(|session| session.agents.owner(pool));
        // SAFETY: the caller's promise.
        let address = if has_succeeded { unsafe { *result } } else { 0 };
        [agent.map_or(0, |agent| agent.0.into()), bytes as u64, address]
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
    trace(Op::FREE, || unsafe { real::hsa_memory_free(address) }, |_| [0, address.addr() as u64])
}

pub(crate) unsafe extern "C-unwind" fn pool_free(address: *mut c_void) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    trace(
        Op::FREE,
        || unsafe { real::hsa_amd_memory_pool_free(address) },
        |_| [0, address.addr() as u64],
    )
}

pub(crate) unsafe extern "C-unwind" fn vmem_release(
    handle: hsa_amd_vmem_alloc_handle_t,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    trace(
        Op::VMEM_FREE,
        || unsafe { real::hsa_amd_vmem_handle_release(handle) },
        |_| [0, handle.handle],
    )
}
