//! ROCTx: the ranges, marks and names with which a program describes itself.
//!
//! What these functions return never depends on whether anybody traces.

mod call;
mod chosen;
mod constants;
mod names;
mod process_range;
mod thread_range;

pub use call::{Word, report, report_aloud};
pub use chosen::{confine, unmatched_names};
pub use constants::find_constants;
pub use names::{label, name_thread};
pub use process_range::{start, stop};
pub use thread_range::{pop, push};

use call::Payload;
use constants::is_constant;
use rocprof_core::{
    Event, Hearing, Phase, Ready, Source, TagRoom, Text, Thread, interest, is_attentive,
    is_kind_selected, lose,
};
use rocprof_record::{ContextSet, Kind, Loss, Op, TextId, TextRole};
use std::ffi::c_char;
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

/// A C string of the program's, or null, which reads as empty.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Message(*const c_char);

impl Word for Message {
    #[inline(always)]
    fn word(self) -> u64 {
        self.text().expose_provenance() as u64
    }
}

impl Message {
    #[inline(always)]
    fn text(self) -> *const c_char {
        if self.0.is_null() { c"".as_ptr() } else { self.0 }
    }

    /// What listeners see at its range's end.
    #[inline(always)]
    fn kept_text(&self) -> Text<'_> {
        if is_constant(self.0.addr()) {
            return Text::Constant(self.0);
        }
        Text::Fleeting(self.kept_bytes())
    }

    #[inline(always)]
    fn kept_bytes(&self) -> &[u8] {
        // SAFETY: a `Message` comes only from C, as an argument that lasts for the call.
        unsafe {
            let length = libc::strnlen(self.text(), TextRole::Message.max_bytes());
            std::slice::from_raw_parts(self.text().cast(), length)
        }
    }

    #[inline(always)]
    fn payload(self) -> Payload {
        Payload::new([self.word(), 0])
    }

    #[inline(always)]
    fn intern(self, thread: &mut Thread) -> Option<TextId> {
        // SAFETY: a `Message` comes only from C, as an argument that lasts for the call.
        unsafe { thread.intern_message(self.text()) }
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

    /// [`Message::event`] for the short way.
    #[inline(always)]
    fn known_event(self, op: Op, thread: &Ready, contexts: ContextSet) -> Option<Event<1>> {
        // SAFETY: a `Message` comes only from C, as an argument that lasts for the call.
        let text = unsafe { thread.intern_message(Some(self.0).filter(|text| !text.is_null())?) }?;
        Some(Event::new(op, contexts, [text.0]))
    }

    /// [`Message::event`] for one that listeners hear of, whether or not it makes a record.
    #[inline(always)]
    fn heard_event(self, op: Op, thread: &mut Thread, keeping: ContextSet) -> Event<1> {
        self.event(op, thread, keeping).unwrap_or(Event::new(op, ContextSet::NONE, [0]))
    }
}

#[inline(always)]
pub fn mark(message: Message) {
    #[inline(never)]
    extern "C-unwind" fn record(message: Message, contexts: u32) {
        let short_way = |thread: &mut Ready| {
            thread.instant(message.known_event(Op::MARK, thread, ContextSet(contexts))?)
        };
        if Thread::if_ready(short_way).is_none() {
            the_long_way(message, contexts);
        }
    }

    #[inline(never)]
    extern "C-unwind" fn the_long_way(message: Message, contexts: u32) {
        Thread::with(ContextSet(contexts), |thread, contexts| {
            message.event(Op::MARK, thread, contexts).map(|event| thread.instant(event))
        });
    }

    #[inline(never)]
    extern "C-unwind" fn record_aloud(message: Message, contexts: u32) {
        // The ABI has a mark as a range of no length.
        let (room, mut payload, mut event) = (&mut TagRoom::new(), message.payload(), None);
        let identify = |thread: &mut Thread, keeping| {
            event = message.event(Op::MARK, thread, keeping);
            Some(thread.lineage())
        };
        if let Some((hearing, _gate)) =
            Hearing::begin(Op::MARK, ContextSet(contexts), room, identify)
        {
            hearing.tell(Phase::Enter, &raw mut payload);
            let now = hearing.now();
            hearing.tell(Phase::Exit, &raw mut payload);
            event.inspect(|event| hearing.record(event.args, now, now));
        }
    }

    match interest(Op::MARK) {
        ContextSet::NONE => {}
        contexts if is_attentive(Op::MARK, contexts) => record_aloud(message, contexts.0),
        contexts => record(message, contexts.0),
    }
}

/// Tells the user once that an end had no beginning, and so made no record.
#[cold]
fn note_unmatched(said: &AtomicBool, op: Op, message: &str) {
    if !interest(op).is_empty() && !said.swap(true, Relaxed) {
        Thread::with_own(|thread| thread.note(Kind::Marker.name(), false, message));
    }
}
