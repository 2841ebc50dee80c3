//! Answers the program's timing queries. The GPU stamped our signal with the times of the work,
//! and the program's with those of a barrier, or not at all.

use crate::calls::real;
use crate::session::Session;
use hsa_sys::*;
use rocprof_core::HandleMap;
use rocprof_core::os::{guarded, lock};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

static TIMINGS: HandleMap<Timing, 8192> = HandleMap::new();

/// The program's signal has its own times.
const OWN: u64 = 0;
const SAVED: u64 = 1;

/// Where the times of one of the program's signals are.
#[derive(Default)]
pub(crate) struct Timing {
    /// [`OWN`], [`SAVED`], or the handle of the signal of ours that has them or will.
    place: AtomicU64,
    /// While this is locked, the signal in `place` is not reused.
    saved: Mutex<[u64; 2]>,
}

impl Timing {
    /// `ours` takes the place of `programs` in the work being submitted.
    #[inline(always)]
    pub(crate) fn redirect(programs: hsa_signal_t, ours: hsa_signal_t) -> Option<&'static Self> {
        let timing =
            TIMINGS.get(programs.handle).or_else(|| guarded(|| TIMINGS.insert(programs.handle)))?;
        timing.place.store(ours.handle, Release);
        Some(timing)
    }

    /// The signal goes to a device as it is.
    #[inline(always)]
    pub(crate) fn restore(programs: hsa_signal_t) {
        if let Some(timing) = TIMINGS.get(programs.handle) {
            timing.place.store(OWN, Release);
        }
    }

    /// `ours` is about to be reused or destroyed. `None` if it never got its times.
    pub(crate) fn release(&self, ours: hsa_signal_t, times: Option<[u64; 2]>) {
        let mut saved = lock(&self.saved);
        let place = if times.is_some() { SAVED } else { OWN };
        if self.place.compare_exchange(ours.handle, place, Relaxed, Relaxed).is_ok() {
            *saved = times.unwrap_or_default();
        }
    }
}

/// `None` if the signal's own times are the right ones.
fn answer(
    programs: hsa_signal_t,
    ask: impl FnOnce(hsa_signal_t) -> Option<[u64; 2]>,
) -> Option<[u64; 2]> {
    let timing = TIMINGS.get(programs.handle)?;
    let saved = lock(&timing.saved);
    match timing.place.load(Acquire) {
        OWN => None,
        SAVED => Some(*saved),
        handle => ask(hsa_signal_t { handle }),
    }
}

pub(crate) fn dispatch_time(agent: hsa_agent_t, signal: hsa_signal_t) -> Option<[u64; 2]> {
    let mut time = hsa_amd_profiling_dispatch_time_t::default();
    // SAFETY: the runtime checks both handles.
    let status = unsafe { real::hsa_amd_profiling_get_dispatch_time(agent, signal, &mut time) };
    (status == HSA_STATUS_SUCCESS).then_some([time.start, time.end])
}

pub(crate) fn copy_time(signal: hsa_signal_t) -> Option<[u64; 2]> {
    let mut time = hsa_amd_profiling_async_copy_time_t::default();
    // SAFETY: the runtime checks the handle.
    let status = unsafe { real::hsa_amd_profiling_get_async_copy_time(signal, &mut time) };
    (status == HSA_STATUS_SUCCESS).then_some([time.start, time.end])
}

pub(crate) unsafe extern "C-unwind" fn get_dispatch_time(
    agent: hsa_agent_t,
    signal: hsa_signal_t,
    time: *mut hsa_amd_profiling_dispatch_time_t,
) -> hsa_status_t {
    /// Our barrier starts as its kernel ends, far sooner than this.
    const LATER_WORK_NANOS: u64 = 100_000;

    // SAFETY: the program's own call, passed on; on success `time` is valid.
    let (status, time) =
        unsafe { (real::hsa_amd_profiling_get_dispatch_time(agent, signal, time), time.as_mut()) };
    if let (HSA_STATUS_SUCCESS, Some(time), Some(session)) = (status, time, Session::current())
        && let Some(Some([start, end])) =
            guarded(|| answer(signal, |ours| dispatch_time(agent, ours)))
    {
        // A queue that we do not see may have used the signal since.
        let is_later_work = session.to_nanos(time.start.saturating_sub(end)) > LATER_WORK_NANOS;
        if !(is_later_work && session.queues.has_unseen()) {
            (time.start, time.end) = (start, end);
        }
    }
    status
}

pub(crate) unsafe extern "C-unwind" fn get_copy_time(
    signal: hsa_signal_t,
    time: *mut hsa_amd_profiling_async_copy_time_t,
) -> hsa_status_t {
    let times = Session::current().and_then(|_| guarded(|| answer(signal, copy_time))?);
    // SAFETY: the program's own call, answered or passed on.
    unsafe {
        let (Some([start, end]), Some(time)) = (times, time.as_mut()) else {
            return real::hsa_amd_profiling_get_async_copy_time(signal, time);
        };
        (time.start, time.end) = (start, end);
    }
    HSA_STATUS_SUCCESS
}
