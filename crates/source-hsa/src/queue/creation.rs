//! Hooks for the functions that make, destroy, describe or configure a queue.

use super::{Queue, Queues};
use crate::agents::Agent;
use crate::calls::real;
use crate::completion;
use crate::counting;
use crate::runtime::Runtime;
use crate::scratch;
use hsa_sys::*;
use rocprof_os::{lock, transparently};
use rocprof_record::HsaFunction;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

const PACKET_BYTES: u32 = 64;
/// ROCr's status for a CU mask that was set, but reduced to the limit that `HSA_CU_MASK` gives.
const STATUS_CU_MASK_REDUCED: hsa_status_t = 44;

static ARE_INTERCEPT_QUEUES_FORCED: AtomicBool = AtomicBool::new(false);

type OnError = Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;

/// Has every queue intercepted, and none held. Call it before the runtime is attached.
pub fn force_intercept_queues() {
    ARE_INTERCEPT_QUEUES_FORCED.store(true, Relaxed);
}

pub(super) fn are_intercept_queues_forced() -> bool {
    ARE_INTERCEPT_QUEUES_FORCED.load(Relaxed)
}

/// Returns the open runtime, if we follow its queues.
pub(super) fn following() -> Option<&'static Runtime> {
    Runtime::current().filter(|runtime| {
        runtime.find_state::<Queues>().is_some_and(|queues| queues.are_followed.load(Acquire))
    })
}

/// Returns whether a new queue of that type must be an intercept queue. A cooperative queue cannot
/// be: a GPU has one for all callers, and destroying the intercept queue would free it.
fn must_intercept(agent: hsa_agent_t, kind: hsa_queue_type32_t) -> bool {
    (are_intercept_queues_forced() || counting::may_count())
        && kind != HSA_QUEUE_TYPE_COOPERATIVE
        && following().and_then(|runtime| runtime.agents.find(agent)).is_some_and(|it| it.is_gpu)
}

/// # Safety
/// The runtime has just returned that queue.
unsafe fn note_new(queue: *mut hsa_queue_t, agent: hsa_agent_t) {
    // SAFETY: the caller's promise.
    unsafe {
        scratch::remember_owner(queue, agent);
        transparently(|| Queue::adopt(queue, Some(agent)));
    }
}

/// Returns a hardware queue's agent if that can be learnt, and whether its ring has AQL packets.
/// An SDMA queue's indices count bytes.
///
/// # Safety
/// `queue` is a queue.
pub(super) unsafe fn describe(
    runtime: &'static Runtime,
    queue: *mut hsa_queue_t,
    maker: Option<hsa_agent_t>,
) -> (Option<&'static Agent>, bool) {
    let (mut agent, mut engine) = (maker.unwrap_or_default(), HSA_AMD_QUEUE_ENGINE_COMPUTE);
    // SAFETY: each place has its attribute's type, and stays as it is if the runtime lacks that.
    unsafe {
        if maker.is_none() && runtime.has(HsaFunction::hsa_amd_queue_get_info) {
            real::hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_AGENT, (&raw mut agent).cast());
        }
        if runtime.has(HsaFunction::hsa_amd_queue_create) {
            real::hsa_amd_queue_get_info(
                queue,
                HSA_AMD_QUEUE_INFO_ENGINE_TYPE,
                (&raw mut engine).cast(),
            );
        }
    }
    (runtime.agents.find(agent), engine == HSA_AMD_QUEUE_ENGINE_COMPUTE)
}

pub(crate) unsafe extern "C-unwind" fn hsa_queue_create(
    agent: hsa_agent_t,
    size: u32,
    kind: hsa_queue_type32_t,
    on_error: OnError,
    data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    queue: *mut *mut hsa_queue_t,
) -> hsa_status_t {
    let makers = [real::hsa_amd_queue_intercept_create, real::hsa_queue_create];
    let mut status = HSA_STATUS_ERROR;
    for make in &makers[usize::from(!must_intercept(agent, kind))..] {
        // SAFETY: the program's own call, passed on. On success `queue` holds a new queue.
        unsafe {
            status = make(agent, size, kind, on_error, data, private_bytes, group_bytes, queue);
            if status == HSA_STATUS_SUCCESS {
                note_new(*queue, agent);
                break;
            }
        }
    }
    status
}

/// Another tool that replaces `hsa_queue_create` comes this way, and its handler goes before ours.
pub(crate) unsafe extern "C-unwind" fn hsa_amd_queue_intercept_create(
    agent: hsa_agent_t,
    size: u32,
    kind: hsa_queue_type32_t,
    on_error: OnError,
    data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    queue: *mut *mut hsa_queue_t,
) -> hsa_status_t {
    // SAFETY: the caller's own call, passed on. On success `queue` holds a new queue.
    unsafe {
        let status = real::hsa_amd_queue_intercept_create(
            agent,
            size,
            kind,
            on_error,
            data,
            private_bytes,
            group_bytes,
            queue,
        );
        if status == HSA_STATUS_SUCCESS {
            note_new(*queue, agent);
        }
        status
    }
}

/// From ROCm 10, HIP makes every queue this way. A call that fails may have made some of them.
pub(crate) unsafe extern "C-unwind" fn hsa_amd_queue_create(
    agent: hsa_agent_t,
    descriptors: *mut hsa_amd_queue_create_desc_t,
    count: u32,
) -> hsa_status_t {
    // SAFETY: the program's own call, with that many descriptors if it has any, passed on.
    unsafe {
        let is_known = |index| {
            u32::from((*descriptors.add(index)).version) == HSA_AMD_QUEUE_CREATE_DESC_VERSION
        };
        // Queues of a later version's descriptors are found when they are first used.
        if descriptors.is_null() || count == 0 || !(0..count as usize).all(is_known) {
            return real::hsa_amd_queue_create(agent, descriptors, count);
        }
        let all = std::slice::from_raw_parts_mut(descriptors, count as usize);
        let is_compute = |it: &hsa_amd_queue_create_desc_t| {
            u32::from(it.engine_type) == HSA_AMD_QUEUE_ENGINE_COMPUTE
        };
        let is_intercepted = |it: &hsa_amd_queue_create_desc_t| {
            is_compute(it) && must_intercept(agent, it.engine.compute.type_)
        };
        for descriptor in all.iter_mut().filter(|it| is_compute(it)) {
            descriptor.queue = std::ptr::null_mut();
            // We read each packet, which is slow in device memory. HIP looks at the flags of its
            // own descriptor afterwards, and then treats the ring as one in the host's memory.
            if following().is_some() {
                descriptor.flags &= !((HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF
                    | HSA_AMD_QUEUE_CREATE_DEVICE_MEM_QUEUE_DESCRIPTOR)
                    as u16);
            }
        }
        let mut status = HSA_STATUS_SUCCESS;
        if all.iter().any(is_intercepted) {
            for descriptor in all.iter_mut() {
                if !is_intercepted(descriptor) || !create_intercept_queue(agent, descriptor) {
                    let own = real::hsa_amd_queue_create(agent, descriptor, 1);
                    status = if status == HSA_STATUS_SUCCESS { own } else { status };
                }
            }
        } else {
            status = real::hsa_amd_queue_create(agent, all.as_mut_ptr(), count);
        }
        for descriptor in all.iter().filter(|it| is_compute(it) && !it.queue.is_null()) {
            note_new(descriptor.queue, agent);
        }
        status
    }
}

/// Makes the intercept queue that a descriptor stands for. Returns whether it could.
///
/// # Safety
/// The descriptor is the program's, for a compute queue.
unsafe fn create_intercept_queue(
    agent: hsa_agent_t,
    descriptor: &mut hsa_amd_queue_create_desc_t,
) -> bool {
    if !descriptor.queue_size_bytes.is_multiple_of(PACKET_BYTES) {
        return false;
    }
    let mut queue = std::ptr::null_mut();
    // SAFETY: the arguments are those of the descriptor, and on success `queue` is a new queue.
    unsafe {
        let (compute, slots) =
            (descriptor.engine.compute, descriptor.queue_size_bytes / PACKET_BYTES);
        let (on_error, data, scratch) =
            (descriptor.callback, descriptor.callback_data, compute.private_segment_size);
        if real::hsa_amd_queue_intercept_create(
            agent,
            slots,
            compute.type_,
            on_error,
            data,
            scratch,
            u32::MAX,
            &mut queue,
        ) != HSA_STATUS_SUCCESS
        {
            return false;
        }
        let is_configured = real::hsa_amd_queue_set_priority(queue, descriptor.priority)
            == HSA_STATUS_SUCCESS
            && (compute.cu_mask_count == 0
                || [HSA_STATUS_SUCCESS, STATUS_CU_MASK_REDUCED].contains(
                    &real::hsa_amd_queue_cu_set_mask(queue, compute.cu_mask_count, compute.cu_mask),
                ));
        if is_configured {
            descriptor.queue = queue;
        } else {
            real::hsa_queue_destroy(queue);
        }
        is_configured
    }
}

pub(crate) unsafe extern "C-unwind" fn hsa_amd_counted_queue_acquire(
    agent: hsa_agent_t,
    kind: hsa_queue_type_t,
    priority: hsa_amd_queue_priority_t,
    on_error: OnError,
    data: *mut c_void,
    flags: u64,
    queue: *mut *mut hsa_queue_t,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on. On success `queue` holds a queue.
    unsafe {
        let status = real::hsa_amd_counted_queue_acquire(
            agent, kind, priority, on_error, data, flags, queue,
        );
        if status == HSA_STATUS_SUCCESS {
            // Its ring may be in use through other handles already, so it counts as an older queue.
            transparently(|| Queue::adopt(*queue, None));
        }
        status
    }
}

pub(crate) unsafe extern "C-unwind" fn hsa_queue_destroy(handle: *mut hsa_queue_t) -> hsa_status_t {
    let withdraw = |queue: &'static Queue| {
        queue.wait_until_quiet();
        if queue.ring.facts().type_ == HSA_QUEUE_TYPE_COOPERATIVE {
            // It lives on if it has other users, so it stays known.
            queue.stop_watching_for_stall();
            completion::collect_finished(None);
            return None;
        }
        queue.withdraw();
        Queues::of(queue.runtime).remove(queue)
    };
    // SAFETY: the program's own call, passed on.
    unsafe {
        let queue = Queue::of(handle).and_then(|queue| transparently(|| withdraw(queue))?);
        let status = real::hsa_queue_destroy(handle);
        if let Some(queue) = queue {
            transparently(move || queue.finish(true));
        }
        status
    }
}

/// The queues that we follow need their timestamps whatever the program wants.
pub(crate) unsafe extern "C-unwind" fn hsa_amd_profiling_set_profiler_enabled(
    handle: *mut hsa_queue_t,
    enable: c_int,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    unsafe {
        let enable = if Queue::of(handle).is_some() { 1 } else { enable };
        real::hsa_amd_profiling_set_profiler_enabled(handle, enable)
    }
}

/// Whoever asks for the address of the doorbell or the write index means to submit unseen, as HIP
/// does under `DEBUG_CLR_DIRECT_DOORBELL=1`.
pub(crate) unsafe extern "C-unwind" fn hsa_amd_queue_get_info(
    handle: *mut hsa_queue_t,
    attribute: hsa_queue_info_attribute_t,
    value: *mut c_void,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    unsafe {
        if !handle.is_null()
            && [HSA_AMD_QUEUE_INFO_DOORBELL_ID, HSA_AMD_QUEUE_INFO_WRITE_POINTER]
                .contains(&attribute)
            && let Some(Some(queue)) = transparently(|| Queue::adopt(handle, None))
        {
            // The hardware's doorbell is not the one that an intercept queue listens to. With an
            // error, HIP rings through the runtime.
            if queue.interception.is_some() {
                return HSA_STATUS_ERROR_INVALID_ARGUMENT;
            }
            transparently(|| queue.give_back(&mut lock(&queue.state).publisher));
        }
        real::hsa_amd_queue_get_info(handle, attribute, value)
    }
}

/// The callback that another tool has asked to get for the runtime's own queues, with its data.
static OTHER_NOTIFIER: Mutex<(hsa_amd_runtime_queue_notifier, usize)> = Mutex::new((None, 0));

/// Has the queues on which the runtime does its own copies write times from their first packet.
/// Returns false if another tool is being told of them, as only one can be.
pub(crate) fn time_internal_queues() -> bool {
    unsafe extern "C" fn on_new_queue(
        queue: *const hsa_queue_t,
        agent: hsa_agent_t,
        _: *mut c_void,
    ) {
        let (other, data) = *lock(&OTHER_NOTIFIER);
        // SAFETY: it is a new queue, and the other tool's callback gets its own data.
        unsafe {
            real::hsa_amd_profiling_set_profiler_enabled(queue.cast_mut(), 1);
            if let Some(other) = other {
                other(queue, agent, std::ptr::with_exposed_provenance_mut(data));
            }
        }
    }

    *lock(&OTHER_NOTIFIER) = (None, 0);
    // SAFETY: the runtime is open.
    unsafe {
        real::hsa_amd_runtime_queue_create_register(Some(on_new_queue), std::ptr::null_mut())
            == HSA_STATUS_SUCCESS
    }
}

/// Lets a later tool have the registration that we have taken.
pub(crate) unsafe extern "C-unwind" fn hsa_amd_runtime_queue_create_register(
    callback: hsa_amd_runtime_queue_notifier,
    data: *mut c_void,
) -> hsa_status_t {
    let mut other = lock(&OTHER_NOTIFIER);
    if other.0.is_some() {
        return HSA_STATUS_ERROR;
    }
    *other = (callback, data.expose_provenance());
    HSA_STATUS_SUCCESS
}
