//! What stands in for the runtime's functions that make, destroy or configure a queue.

use super::ring::Ring;
use super::{Queue, report_unseen};
use crate::calls::real;
use crate::scratch;
use crate::session::Session;
use hsa_sys::*;
use rocprof_core::is_selected;
use rocprof_core::os::guarded;
use rocprof_record::Op;
use std::ffi::{c_int, c_void};

const NOT_INTERCEPTED: &str = "a queue could not be intercepted, so its kernels are not traced";

type OnError = Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;

pub(crate) unsafe extern "C-unwind" fn create(
    agent: hsa_agent_t,
    size: u32,
    kind: hsa_queue_type32_t,
    on_error: OnError,
    data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    queue: *mut *mut hsa_queue_t,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on to a function with the same parameters.
    unsafe {
        // A GPU has one cooperative queue for all callers, which an intercept queue would free.
        let gap = if !is_selected(Op::KERNEL) {
            None
        } else if kind == HSA_QUEUE_TYPE_COOPERATIVE {
            Some("kernels on a cooperative queue are not traced")
        } else if Session::current().is_some()
            && create_for_tool(agent, size, kind, on_error, data, private_bytes, group_bytes, queue)
                == HSA_STATUS_SUCCESS
        {
            return HSA_STATUS_SUCCESS;
        } else {
            Some(NOT_INTERCEPTED)
        };
        let status = real::hsa_queue_create(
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
            scratch::remember_owner(*queue, agent);
            gap.inspect(|gap| report_unseen(gap));
        }
        status
    }
}

/// Another tool that replaces `hsa_queue_create` comes this way, and its handler goes before ours.
pub(crate) unsafe extern "C-unwind" fn create_for_tool(
    agent: hsa_agent_t,
    size: u32,
    kind: hsa_queue_type32_t,
    on_error: OnError,
    data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    queue: *mut *mut hsa_queue_t,
) -> hsa_status_t {
    // SAFETY: the caller's own call, passed on; on success `queue` holds a new intercept queue.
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
        if let Some(session) = Session::current().filter(|_| status == HSA_STATUS_SUCCESS)
            && guarded(|| Queue::watch(session, agent, Ring::new(*queue)?)).flatten().is_none()
        {
            report_unseen(NOT_INTERCEPTED);
        }
        status
    }
}

pub(crate) unsafe extern "C-unwind" fn acquire_counted(
    agent: hsa_agent_t,
    kind: hsa_queue_type_t,
    priority: hsa_amd_queue_priority_t,
    on_error: OnError,
    data: *mut c_void,
    flags: u64,
    queue: *mut *mut hsa_queue_t,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    let status = unsafe {
        real::hsa_amd_counted_queue_acquire(agent, kind, priority, on_error, data, flags, queue)
    };
    if status == HSA_STATUS_SUCCESS {
        report_unseen(
            "kernels on a counted queue are not traced: the runtime lets no tool intercept it",
        );
    }
    status
}

pub(crate) unsafe extern "C-unwind" fn destroy(handle: *mut hsa_queue_t) -> hsa_status_t {
    let remove =
        |session: &Session| session.queues.remove(handle).inspect(|queue| queue.stop_writing());
    let queue = Session::current().and_then(|session| guarded(|| remove(session))?);
    // SAFETY: the program's own call, passed on.
    let status = unsafe { real::hsa_queue_destroy(handle) };
    if let Some(queue) = queue {
        guarded(move || queue.finish(true));
    }
    status
}

/// Our queues need their timestamps whatever the program wants.
pub(crate) unsafe extern "C-unwind" fn set_profiler_enabled(
    handle: *mut hsa_queue_t,
    enable: c_int,
) -> hsa_status_t {
    let is_ours = Session::current().and_then(|session| guarded(|| session.queues.is_ours(handle)));
    // SAFETY: the program's own call, passed on.
    unsafe {
        real::hsa_amd_profiling_set_profiler_enabled(
            handle,
            if is_ours == Some(true) { 1 } else { enable },
        )
    }
}
