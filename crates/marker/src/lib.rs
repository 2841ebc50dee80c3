//! ROCTx: the ranges, marks and names with which a program describes itself.
//!
//! What these functions return never depends on whether anybody traces.

mod names;
mod process_range;
mod thread_range;

pub use names::{label, name_thread};
pub use process_range::{start, stop};
pub use thread_range::{pop, push};

use rocprof_core::{Event, Source, Thread, interest, is_kind_selected, lose};
use rocprof_record::{ContextSet, Kind, Loss, Op, TextId};
use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Marker;

impl Source for Marker {
    fn describe(&self, thread: &mut Thread) {
        if is_kind_selected(Kind::Marker) {
            thread.note(Kind::Marker.name(), true, "ROCTx");
        }
    }

    fn thread_exits(&self) {
        process_range::thread_exits();
    }

    fn forked(&self) {
        process_range::forked();
    }
}

/// A C string of the program's, or null, which reads as empty.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Message(*const c_char);

impl Message {
    #[inline(always)]
    fn intern(self, thread: &mut Thread) -> Option<TextId> {
        // SAFETY: a `Message` comes only from C, as an argument that lasts for the call.
        unsafe { thread.intern_message(if self.0.is_null() { c"".as_ptr() } else { self.0 }) }
    }

    /// `None` if nobody wants it, or it is lost: a range without its name would mislead.
    #[inline(always)]
    fn event(self, op: Op, thread: &mut Thread, contexts: ContextSet) -> Option<Event<1>> {
        if contexts.is_empty() {
            return None;
        }
        let Some(text) = self.intern(thread) else {
            lose(contexts, Loss::RingFull);
            return None;
        };
        Some(Event::new(op, contexts, [text.0]))
    }
}

#[inline(always)]
pub fn mark(message: Message) {
    #[inline(never)]
    extern "C" fn record(message: Message, contexts: u32) {
        Thread::with(ContextSet(contexts), |thread, contexts| {
            message.event(Op::MARK, thread, contexts).map(|event| thread.instant(event))
        });
    }

    let contexts = interest(Op::MARK);
    if !contexts.is_empty() {
        record(message, contexts.0);
    }
}

/// Tells the user once that an end had no beginning, and so made no record.
#[cold]
fn note_unmatched(said: &AtomicBool, op: Op, message: &str) {
    if !interest(op).is_empty() && !said.swap(true, Relaxed) {
        Thread::with_own(|thread| thread.note(Kind::Marker.name(), false, message));
    }
}
