//! Hooks that trace allocations and frees of the runtime's memory.

use crate::calls::real;
use crate::interval::Interval;
use crate::owners::pointer_info;
use crate::payloads;
use crate::runtime::Runtime;
use hsa_sys::*;
use rocprof_core::{
    CallbackEvent, ClientDataStorage, Event, Phase, SharedPayload, Thread, clock, has_callbacks,
    interest,
};
use rocprof_os::{lock, transparently};
use rocprof_record::{ContextSet, Op, StackId, TextId};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard};

/// An allocation that has not been freed.
#[derive(Clone, Copy, Default)]
struct Allocation {
    agent: u64,
    bytes: u64,
}

/// Identifies an allocation. A handle of virtual memory is not an address, but may equal one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Address(u64),
    Handle(u64),
}

impl Key {
    fn of(op: Op, value: u64) -> Self {
        if matches!(op, Op::ALLOCATE | Op::FREE) {
            Self::Address(value)
        } else {
            Self::Handle(value)
        }
    }
}

/// The allocations. They are kept while tracing is paused too, since the free may come after it
/// resumes.
#[derive(Default)]
struct Allocations(Mutex<BTreeMap<Key, Allocation>>);

impl Allocations {
    fn lock(runtime: &Runtime) -> MutexGuard<'static, BTreeMap<Key, Allocation>> {
        lock(&runtime.state(Self::default).0)
    }
}

/// Returns whether an address is in an allocation that these hooks have seen.
pub(crate) fn is_allocated(runtime: &Runtime, address: u64) -> bool {
    let allocations = Allocations::lock(runtime);
    let before = allocations.range(..=Key::Address(address)).next_back();
    matches!(before, Some((Key::Address(start), allocation)) if address - start < allocation.bytes)
}

fn with_origin([agent, bytes, address]: [u64; 3], range: TextId, stack: StackId) -> [u64; 5] {
    [agent, bytes, address, range.0, stack.0]
}

/// Makes a call, and records it if it succeeds. `args` gets whether the call has succeeded yet.
#[inline(always)]
fn trace(
    op: Op,
    call: impl FnOnce() -> hsa_status_t,
    args: impl Fn(bool) -> [u64; 3],
) -> hsa_status_t {
    let contexts = interest(op);
    if contexts.is_empty() {
        return call();
    }
    let stack = rocprof_stacks::of_work(contexts);
    if has_callbacks(op, contexts) {
        return trace_with_callbacks(op, (contexts, stack), call, args);
    }
    let start = clock::now();
    let status = call();
    if status == HSA_STATUS_SUCCESS {
        Thread::with(contexts, |thread, contexts| {
            if !contexts.is_empty() {
                let correlation = thread.correlation_of_call();
                let args = with_origin(args(true), thread.range_of_work().text, stack);
                thread.span(Event::new(op, contexts, args), correlation, start, clock::now());
            }
        });
    }
    status
}

#[inline(never)]
fn trace_with_callbacks(
    op: Op,
    (contexts, stack): (ContextSet, StackId),
    call: impl FnOnce() -> hsa_status_t,
    args: impl Fn(bool) -> [u64; 3],
) -> hsa_status_t {
    let (room, mut payload) = (
        &mut ClientDataStorage::new(),
        payloads::allocation(op, &args(false), Interval::default()),
    );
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
    payload = payloads::allocation(op, &args(has_succeeded), Interval { start: began, end: ended });
    // SAFETY: the same holds after the call.
    let shared = unsafe { SharedPayload::new(&raw mut payload) };
    callbacks.invoke(Phase::Exit, shared);
    if has_succeeded {
        let range = Thread::with_own(|thread| thread.range_of_work().text).unwrap_or(TextId::NONE);
        callbacks.record(with_origin(args(true), range, stack), start, end)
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
    let Some(runtime) = Runtime::current() else { return call() };
    let agent = runtime.agents.owner(pool).map_or(0, |agent| agent.0.into());
    // SAFETY: the caller's promise.
    let address = |has_succeeded| if has_succeeded { unsafe { *result } } else { 0 };
    let status = trace(op, call, |has_succeeded| [agent, bytes as u64, address(has_succeeded)]);
    if status == HSA_STATUS_SUCCESS {
        transparently(|| {
            Allocations::lock(runtime)
                .insert(Key::of(op, address(true)), Allocation { agent, bytes: bytes as u64 })
        });
    }
    status
}

/// Records a free, with the agent and the bytes of its allocation. `address` may be a handle.
fn trace_free(op: Op, address: u64, call: impl FnOnce() -> hsa_status_t) -> hsa_status_t {
    let forget = |runtime: &'static Runtime| {
        runtime.owners.forget(address as usize);
        let known = Allocations::lock(runtime).remove(&Key::of(op, address));
        // The runtime knows the allocations that are older than our hooks.
        known.or_else(|| {
            let info = (op == Op::FREE && !interest(op).is_empty())
                .then(|| pointer_info(address as usize))??;
            let agent = runtime.agents.find(info.agentOwner)?.index.0.into();
            Some(Allocation { agent, bytes: info.sizeInBytes as u64 })
        })
    };
    let facts = Runtime::current().and_then(|runtime| transparently(|| forget(runtime))?);
    let Allocation { agent, bytes } = facts.unwrap_or_default();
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
