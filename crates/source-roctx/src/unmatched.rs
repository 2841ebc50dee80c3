//! Reports a pop or a stop that has no open range to end.

use rocprof_core::{Thread, interest};
use rocprof_record::{Kind, Op};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Notes in the trace, once, that an end had no beginning and so made no record.
#[cold]
pub(crate) fn note_unmatched(is_noted: &AtomicBool, op: Op, message: &str) {
    if !interest(op).is_empty() && !is_noted.swap(true, Relaxed) {
        Thread::with_own(|thread| thread.note(Kind::Marker.name(), false, message));
    }
}
