//! Ranges, marks and pauses. A name ends at its first NUL.

use crate::Wait;
use crate::library::{Functions, functions};
use std::ffi::c_char;
use std::marker::PhantomData;

const WHOLE_PROCESS: u64 = 0;

/// Calls `use_it` with `name` as a C string. A short name needs no allocation.
fn with_c_string<R>(name: &str, use_it: impl FnOnce(*const c_char) -> R) -> R {
    let mut short = [0u8; 256];
    if name.len() < short.len() {
        short[..name.len()].copy_from_slice(name.as_bytes());
        return use_it(short.as_ptr().cast());
    }
    use_it([name.as_bytes(), b"\0"].concat().as_ptr().cast())
}

/// Marks a moment.
#[inline]
pub fn mark(name: &str) {
    mark_after(name, Wait::Nothing);
}

/// Waits, and then marks the moment.
#[inline]
pub fn mark_after(name: &str, wait: Wait) {
    if let Some(call) = functions() {
        let (sync, stream) = wait.raw();
        // SAFETY: the name is a C string, and a `Stream` is live.
        with_c_string(name, |name| unsafe { (call.rocprof_rs_mark_after)(name, sync, stream) });
    }
}

/// A range of this thread, which ends when it is dropped. Ranges nest: a drop ends the innermost.
#[must_use = "the range ends when it is dropped"]
pub struct Range {
    call: Option<&'static Functions>,
    wait: Wait,
    stays_on_its_thread: PhantomData<*const ()>,
}

/// Opens a range on this thread.
#[inline]
pub fn range(name: &str) -> Range {
    let call = functions();
    if let Some(call) = call {
        // SAFETY: the name is a C string.
        with_c_string(name, |name| unsafe { (call.roctxRangePushA)(name) });
    }
    Range { call, wait: Wait::Nothing, stays_on_its_thread: PhantomData }
}

impl Range {
    /// Makes the range wait for that GPU work before it ends.
    pub fn ending_after(mut self, wait: Wait) -> Self {
        self.wait = wait;
        self
    }
}

impl Drop for Range {
    #[inline]
    fn drop(&mut self) {
        if let Some(call) = self.call {
            let (sync, stream) = self.wait.raw();
            // SAFETY: a `Stream` is live.
            unsafe { (call.rocprof_rs_range_pop_after)(sync, stream) };
        }
    }
}

/// A range that ends when it is dropped, on any thread and in any order, as `async` code needs.
#[must_use = "the range ends when it is dropped"]
pub struct Span {
    started: Option<(&'static Functions, u64)>,
    wait: Wait,
}

/// Opens a range that may end on any thread.
#[inline]
pub fn span(name: &str) -> Span {
    let started = functions().map(|call| {
        // SAFETY: the name is a C string.
        (call, with_c_string(name, |name| unsafe { (call.roctxRangeStartA)(name) }))
    });
    Span { started, wait: Wait::Nothing }
}

impl Span {
    /// Makes the range wait for that GPU work before it ends.
    pub fn ending_after(mut self, wait: Wait) -> Self {
        self.wait = wait;
        self
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        if let Some((call, id)) = self.started {
            let (sync, stream) = self.wait.raw();
            // SAFETY: a `Stream` is live.
            unsafe { (call.rocprof_rs_range_stop_after)(id, sync, stream) };
        }
    }
}

/// Stops recording the work that any thread begins. Pauses do not nest.
pub fn pause() {
    if let Some(call) = functions() {
        // SAFETY: the function accepts any thread ID.
        unsafe { (call.roctxProfilerPause)(WHOLE_PROCESS) };
    }
}

/// Ends a pause, including the one that `ROCPROF_START_PAUSED` begins.
pub fn resume() {
    if let Some(call) = functions() {
        // SAFETY: the function accepts any thread ID.
        unsafe { (call.roctxProfilerResume)(WHOLE_PROCESS) };
    }
}

/// Gives this thread a name in the trace.
pub fn name_thread(name: &str) {
    if let Some(call) = functions() {
        // SAFETY: the name is a C string.
        with_c_string(name, |name| unsafe { (call.roctxNameOsThread)(name) });
    }
}
