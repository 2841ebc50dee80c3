//! ROCTx: the ranges, marks and names with which a program describes itself.
//!
//! What these functions return never depends on whether anybody traces.

mod call;
mod chosen;
mod constants;
mod mark;
mod message;
mod names;
mod process_range;
mod thread_range;

pub use call::{Word, report, report_with_callbacks};
pub use chosen::{filter_by_range, unmatched_names};
pub use constants::find_constants;
pub use mark::mark;
pub use message::Message;
pub use names::{label, name_thread};
pub use process_range::{start, stop};
pub use thread_range::{pop, push};

use rocprof_core::{Source, Thread, interest, is_kind_selected};
use rocprof_record::{Kind, Op};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Marker;

impl Source for Marker {
    fn describe(&self, thread: &mut Thread) {
        if is_kind_selected(Kind::Marker) {
            thread.note(Kind::Marker.name(), true, "ROCTx");
        }
        chosen::describe(thread);
    }

    fn thread_exits(&self) {
        process_range::thread_exits();
    }

    fn forked(&self) {
        process_range::forked();
    }
}

/// Tells the user once that an end had no beginning, and so made no record.
#[cold]
fn note_unmatched(said: &AtomicBool, op: Op, message: &str) {
    if !interest(op).is_empty() && !said.swap(true, Relaxed) {
        Thread::with_own(|thread| thread.note(Kind::Marker.name(), false, message));
    }
}
