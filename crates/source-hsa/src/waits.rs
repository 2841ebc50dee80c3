//! Hooks for the functions through which a program learns that GPU work has finished.
//!
//! Each records the finished work before it returns. A process that is killed after a wait, or that
//! ends with `_exit`, thus has all that it waited for in its live file.

use crate::calls::real;
use crate::completion::{self, collect_finished, watch_of};
use crate::interval::Interval;
use crate::queue;
use crate::runtime::Runtime;
use crate::signal::Signal;
use hsa_sys::*;
use rocprof_core::interest;
use rocprof_os::{PerProcess, lock, transparently};
use rocprof_record::Op;
use std::ffi::c_void;
use std::sync::Mutex;

/// HIP reads old signals all the time, so only the first look at a completed one collects.
#[inline(always)]
fn load(signal: hsa_signal_t, call: impl FnOnce() -> i64) -> i64 {
    #[inline(never)]
    fn look(signal: hsa_signal_t, call: impl FnOnce() -> i64) -> i64 {
        let unobserved = watch_of(signal).and_then(|watch| Some((watch, watch.unobserved()?)));
        let value = call();
        if let Some((watch, submissions)) = unobserved.filter(|_| value < 1) {
            collect_finished(Some(signal));
            watch.mark_observed(submissions);
        }
        value
    }

    let is_idle = interest(Op::KERNEL).is_empty() && !completion::may_have_work();
    if is_idle { call() } else { look(signal, call) }
}

#[inline(always)]
fn wait(signal: hsa_signal_t, call: impl FnOnce() -> i64) -> i64 {
    let unobserved = watch_of(signal).and_then(|watch| Some((watch, watch.unobserved()?)));
    queue::submit_deferred_packet();
    // What is collected now, while the GPU works, does not delay the program afterwards.
    if unobserved.is_some() {
        collect_finished(None);
    }
    let value = call();
    collect_finished(Some(signal));
    if let Some((watch, submissions)) = unobserved.filter(|_| value < 1) {
        watch.mark_observed(submissions);
    }
    value
}

#[inline(always)]
fn wait_for_several<R>(call: impl FnOnce() -> R) -> R {
    queue::submit_deferred_packet();
    let result = call();
    collect_finished(None);
    result
}

macro_rules! hooks {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $hook:ident($($signal:ident)?);)*) => {$(
        pub(crate) unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
            // SAFETY: the program's own call, passed on.
            $hook($($signal,)? move || unsafe { real::$name($($parameter),*) })
        }
    )*};
}

hooks! {
    hsa_signal_load_relaxed(signal: hsa_signal_t) -> i64 = load(signal);
    hsa_signal_load_scacquire(signal: hsa_signal_t) -> i64 = load(signal);
    hsa_signal_wait_relaxed(
        signal: hsa_signal_t, condition: hsa_signal_condition_t, value: i64, timeout: u64,
        state: hsa_wait_state_t
    ) -> i64 = wait(signal);
    hsa_signal_wait_scacquire(
        signal: hsa_signal_t, condition: hsa_signal_condition_t, value: i64, timeout: u64,
        state: hsa_wait_state_t
    ) -> i64 = wait(signal);
    hsa_signal_group_wait_any_relaxed(
        group: hsa_signal_group_t, conditions: *const hsa_signal_condition_t, values: *const i64,
        state: hsa_wait_state_t, signal: *mut hsa_signal_t, value: *mut i64
    ) -> hsa_status_t = wait_for_several();
    hsa_signal_group_wait_any_scacquire(
        group: hsa_signal_group_t, conditions: *const hsa_signal_condition_t, values: *const i64,
        state: hsa_wait_state_t, signal: *mut hsa_signal_t, value: *mut i64
    ) -> hsa_status_t = wait_for_several();
    hsa_amd_signal_wait_any(
        count: u32, signals: *mut hsa_signal_t, conditions: *mut hsa_signal_condition_t,
        values: *mut i64, timeout: u64, state: hsa_wait_state_t, value: *mut i64
    ) -> u32 = wait_for_several();
    hsa_amd_signal_wait_all(
        count: u32, signals: *mut hsa_signal_t, conditions: *mut hsa_signal_condition_t,
        values: *mut i64, timeout: u64, state: hsa_wait_state_t, found: *mut i64
    ) -> u32 = wait_for_several();
}

/// A handler of the program's, through which HIP learns that a stream has drained.
#[derive(Clone, Copy)]
struct Handler {
    signal: hsa_signal_t,
    function: unsafe extern "C" fn(i64, *mut c_void) -> bool,
    argument: usize,
}

/// Boxes for handlers are used again, so that registering one allocates nothing of ours.
#[allow(clippy::vec_box)]
static SPARE_HANDLERS: PerProcess<Mutex<Vec<Box<Handler>>>> = PerProcess::new();

pub(crate) unsafe extern "C-unwind" fn hsa_amd_signal_async_handler(
    signal: hsa_signal_t,
    condition: hsa_signal_condition_t,
    value: i64,
    function: hsa_amd_signal_handler,
    argument: *mut c_void,
) -> hsa_status_t {
    /// # Safety
    /// The runtime will not call the handler again.
    unsafe fn release(handler: *mut c_void) {
        // SAFETY: the pointer came from a box.
        transparently(|| lock(SPARE_HANDLERS.get()).push(unsafe { Box::from_raw(handler.cast()) }));
    }

    unsafe extern "C" fn on_signal(value: i64, data: *mut c_void) -> bool {
        // SAFETY: `data` is the handler that was registered, whose function is the program's own.
        unsafe {
            let Handler { signal, function, argument } = *data.cast();
            collect_finished(Some(signal));
            let stays = function(value, std::ptr::with_exposed_provenance_mut(argument));
            if !stays {
                release(data);
            }
            stays
        }
    }

    let boxed = |handler: Handler| {
        let mut boxed = lock(SPARE_HANDLERS.get()).pop().unwrap_or_else(|| Box::new(handler));
        *boxed = handler;
        Box::into_raw(boxed).cast::<c_void>()
    };
    let handler = function.map(|function| Handler {
        signal,
        function,
        argument: argument.expose_provenance(),
    });
    // SAFETY: the program's own call, passed on with a handler that calls the program's.
    unsafe {
        let Some(data) = handler.and_then(|handler| transparently(|| boxed(handler))) else {
            return real::hsa_amd_signal_async_handler(
                signal, condition, value, function, argument,
            );
        };
        let status =
            real::hsa_amd_signal_async_handler(signal, condition, value, Some(on_signal), data);
        if status != HSA_STATUS_SUCCESS {
            release(data);
        }
        status
    }
}

pub(crate) unsafe extern "C-unwind" fn hsa_signal_destroy(signal: hsa_signal_t) -> hsa_status_t {
    if let (Some(watch), Some(runtime)) = (watch_of(signal), Runtime::current()) {
        transparently(|| completion::forget_signal(runtime, signal, watch));
    }
    // SAFETY: the program's own call, passed on.
    unsafe { real::hsa_signal_destroy(signal) }
}

/// Returns the times of the last work that completed a shared signal, if a proxy signal has them.
///
/// # Safety
/// The signal is null or has not been destroyed.
unsafe fn saved_times(signal: hsa_signal_t) -> Option<Interval> {
    // SAFETY: the caller's promise.
    watch_of(signal)?.saved_times.get(unsafe { Signal::of(signal) }?)
}

pub(crate) unsafe extern "C-unwind" fn hsa_amd_profiling_get_dispatch_time(
    agent: hsa_agent_t,
    signal: hsa_signal_t,
    time: *mut hsa_amd_profiling_dispatch_time_t,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on. If it succeeds, `signal` and `time` are valid.
    unsafe {
        let status = real::hsa_amd_profiling_get_dispatch_time(agent, signal, time);
        if status == HSA_STATUS_SUCCESS
            && let Some(Interval { start, end }) = saved_times(signal)
        {
            *time = hsa_amd_profiling_dispatch_time_t { start, end };
        }
        status
    }
}

pub(crate) unsafe extern "C-unwind" fn hsa_amd_profiling_get_async_copy_time(
    signal: hsa_signal_t,
    time: *mut hsa_amd_profiling_async_copy_time_t,
) -> hsa_status_t {
    // SAFETY: the program's own call, answered or passed on.
    unsafe {
        let (Some(Interval { start, end }), false) = (saved_times(signal), time.is_null()) else {
            return real::hsa_amd_profiling_get_async_copy_time(signal, time);
        };
        *time = hsa_amd_profiling_async_copy_time_t { start, end };
    }
    HSA_STATUS_SUCCESS
}
