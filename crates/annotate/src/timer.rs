//! Measures the GPU's time between two points of a HIP stream.

use crate::Stream;
use crate::library::{Functions, Handle, functions};
use std::ffi::CStr;
use std::time::Duration;

/// A `rocprof_rs_reading_t`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct RawReading {
    count: u64,
    pending: u64,
    failed: u64,
    /// The total, the shortest, the longest and the last.
    nanos: [u64; 4],
    failure: i32,
    reserved: [u32; 9],
}

/// A timer's totals. The times are of the `count` intervals that have been measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    pub count: u64,
    /// Intervals that have been ended, and that the GPU has not finished.
    pub pending: u64,
    pub failed: u64,
    pub total: Duration,
    pub min: Duration,
    pub max: Duration,
    /// The time of the interval that was ended last.
    pub last: Duration,
    /// Why the latest of the failed intervals was not measured.
    pub failure: Option<&'static str>,
}

/// Adds up intervals, which may overlap and be on any streams. One that cannot be measured counts
/// in [`Reading::failed`]. A timer that was made with no library loaded reads as zero.
pub struct StreamTimer(Option<(&'static Functions, Handle)>);

// SAFETY: any thread may call the library's timer functions, at the same time too.
unsafe impl Send for StreamTimer {}
// SAFETY: as above.
unsafe impl Sync for StreamTimer {}

/// An interval of a timer. It ends when it is dropped, without waiting for the GPU.
#[must_use = "the interval ends when it is dropped"]
pub struct Interval<'a> {
    timer: &'a StreamTimer,
    id: u64,
}

impl StreamTimer {
    /// Makes a timer with no intervals.
    pub fn new() -> Self {
        // SAFETY: it asks nothing of its caller.
        Self(functions().map(|call| (call, unsafe { (call.rocprof_rs_timer_create)() })))
    }

    /// Begins an interval on a stream, without waiting for the GPU.
    pub fn begin(&self, stream: Stream) -> Interval<'_> {
        let mut id = 0;
        if let Some((call, timer)) = self.0 {
            // SAFETY: the timer and the stream are live.
            unsafe { (call.rocprof_rs_timer_begin)(timer, stream, &mut id) };
        }
        Interval { timer: self, id }
    }

    /// Reads what has finished so far, without waiting.
    pub fn poll(&self) -> Reading {
        self.read(|call| call.rocprof_rs_timer_poll)
    }

    /// Waits for the intervals that were ended before this call, and reads.
    pub fn wait(&self) -> Reading {
        self.read(|call| call.rocprof_rs_timer_wait)
    }

    fn read(&self, choose: fn(&Functions) -> Read) -> Reading {
        let Some((call, timer)) = self.0 else { return Reading::default() };
        let mut raw = RawReading::default();
        // SAFETY: the timer is live, and a status's text is a C string that is never freed.
        let failure = unsafe {
            choose(call)(timer, &mut raw);
            (raw.failed != 0).then(|| CStr::from_ptr((call.rocprof_rs_status_text)(raw.failure)))
        };
        let RawReading { count, pending, failed, .. } = raw;
        let [total, min, max, last] = raw.nanos.map(Duration::from_nanos);
        let failure = failure.and_then(|text| text.to_str().ok());
        Reading { count, pending, failed, total, min, max, last, failure }
    }
}

type Read = unsafe extern "C" fn(Handle, &mut RawReading) -> i32;

impl Default for StreamTimer {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for StreamTimer {
    fn drop(&mut self) {
        if let Some((call, timer)) = self.0 {
            // SAFETY: the timer is live, and nothing else refers to it.
            unsafe { (call.rocprof_rs_timer_destroy)(timer) };
        }
    }
}

impl Drop for Interval<'_> {
    fn drop(&mut self) {
        if let Some((call, timer)) = self.timer.0 {
            // SAFETY: the timer and the interval's stream are live.
            unsafe { (call.rocprof_rs_timer_end)(timer, self.id) };
        }
    }
}
