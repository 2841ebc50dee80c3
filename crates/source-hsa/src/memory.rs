//! Allocations and frees.

use crate::calls::real;
use crate::owners::pointer_info;
use crate::payloads;
use crate::session::Session;
use hsa_sys::*;
use rocprof_core::{
    CallbackEvent, ClientDataStorage, Event, Phase, SharedPayload, Thread, clock, has_callbacks,
    interest,
};
use rocprof_os::{lock, transparently};
use rocprof_record::{ContextSet, Op};
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::sync::Mutex;

/// The agent and the bytes of each allocation that has not been freed, by its address or handle.
/// It is kept while tracing is paused too, since the free may come later.
#[derive(Default)]
pub(crate) struct Allocations(Mutex<FxHashMap<u64, [u64; 2]>>);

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
    if has_callbacks(op, contexts) {
        return trace_with_callbacks(op, contexts, call, args);
    }
    let start = clock::now();
    let status = call();
    if status == HSA_STATUS_SUCCESS {
        Thread::with(contexts, |thread, contexts| {
            if !contexts.is_empty() {
                let correlation = thread.correlation_of_call();
                thread.span(Event::new(op, contexts, args(true)), correlation, start, clock::now());
            }
        });
    }
    status
}

#[inline(never)]
fn trace_with_callbacks<const N: usize>(
    op: Op,
    contexts: ContextSet,
    call: impl FnOnce() -> hsa_status_t,
    args: impl Fn(bool) -> [u64; N],
) -> hsa_status_t {
    let (room, mut payload) =
        (&mut ClientDataStorage::new(), payloads::allocation(op, &args(false), [0; 2]));
    let identify = |thread: &mut Thread, _| Some(thread.correlation_of_call());
    let Some((callbacks, _guard)) = CallbackEvent::begin(op, contexts, room, identify) else {
        return call();
    };
    // SAFETY: it is the payload of an allocation, and outlives the callbacks.
    let shared = unsafe { SharedPayload::new(&raw mut payload) };
    callbacks.invoke(Phase::Enter, shared);
    let (start, began) = (callbacks.now(), clock::boottime().0);
    let status = call();
    let (ended, end) = (clock::boottime().0, callbacks.now());
    let has_succeeded = status == HSA_STATUS_SUCCESS;
    payload = payloads::allocation(op, &args(has_succeeded), [began, ended]);
    // SAFETY: the same holds after the call.
    let shared = unsafe { SharedPayload::new(&raw mut payload) };
    callbacks.invoke(Phase::Exit, shared);
    if has_succeeded {
        callbacks.record(args(true), start, end)
    } else {
        callbacks.void()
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
    let Some(session) = Session::current() else { return call() };
    let agent = session.agents.owner(pool).map_or(0, |agent| agent.0.into());
    // SAFETY: the caller's promise.
    let address = |has_succeeded| if has_succeeded { unsafe { *result } } else { 0 };
    let status = trace(op, call, |has_succeeded| [agent, bytes as u64, address(has_succeeded)]);
    if status == HSA_STATUS_SUCCESS {
        transparently(|| lock(&session.allocations.0).insert(address(true), [agent, bytes as u64]));
    }
    status
}

/// Records a free, with the agent and the bytes of its allocation. `address` may be a handle.
fn trace_free(op: Op, address: u64, call: impl FnOnce() -> hsa_status_t) -> hsa_status_t {
    let forget = |session: &'static Session| {
        session.owners.forget(address as usize);
        let known = lock(&session.allocations.0).remove(&address);
        // The runtime knows the allocations that are older than our hooks.
        known.or_else(|| {
            let info = (op == Op::FREE && !interest(op).is_empty())
                .then(|| pointer_info(address as usize))??;
            Some([session.agents.find(info.agentOwner)?.index.0.into(), info.sizeInBytes as u64])
        })
    };
    let facts = Session::current().and_then(|session| transparently(|| forget(session))?);
    let [agent, bytes] = facts.unwrap_or_default();
    trace(op, call, |_| [agent, bytes, address])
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
    trace_free(Op::FREE, address.addr() as u64, || unsafe { real::hsa_memory_free(address) })
}

pub(crate) unsafe extern "C-unwind" fn pool_free(address: *mut c_void) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    trace_free(Op::FREE, address.addr() as u64, || unsafe {
        real::hsa_amd_memory_pool_free(address)
    })
}

pub(crate) unsafe extern "C-unwind" fn vmem_release(
    handle: hsa_amd_vmem_alloc_handle_t,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    trace_free(Op::VMEM_FREE, handle.handle, || unsafe {
        real::hsa_amd_vmem_handle_release(handle)
    })
}
