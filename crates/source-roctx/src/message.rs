//! The text of a range or a mark, as its record and its listeners get it.

use crate::call::{Payload, Word};
use crate::constants::is_constant;
use rocprof_core::{CallbackText, Event, FastPath, Thread, lose};
use rocprof_record::{ContextSet, Loss, Op, TextId, TextRole};
use std::ffi::c_char;

/// Wraps a C string of the program's, or null, which reads as empty.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Message(pub(crate) *const c_char);

impl Word for Message {
    #[inline(always)]
    fn word(self) -> u64 {
        self.text().expose_provenance() as u64
    }
}

impl Message {
    #[inline(always)]
    pub(crate) fn text(self) -> *const c_char {
        if self.0.is_null() { c"".as_ptr() } else { self.0 }
    }

    /// Returns the text for the exit callbacks of the message's range.
    #[inline(always)]
    pub(crate) fn callback_text(&self) -> CallbackText<'_> {
        if is_constant(self.0.addr()) {
            return CallbackText::Constant(self.0);
        }
        CallbackText::Borrowed(self.bytes())
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: a `Message` comes only from C, as an argument that lasts for the call.
        unsafe {
            let length = libc::strnlen(self.text(), TextRole::Message.max_bytes());
            std::slice::from_raw_parts(self.text().cast(), length)
        }
    }

    #[inline(always)]
    pub(crate) fn payload(self) -> Payload {
        Payload::new([self.word(), 0])
    }

    /// Returns the ID of the text, and stores the text if it is new. Returns `None` if it was dropped.
    #[inline(always)]
    pub fn intern(self, thread: &mut Thread) -> Option<TextId> {
        // SAFETY: a `Message` comes only from C, as an argument that lasts for the call.
        unsafe { thread.intern_message(self.text()) }
    }

    /// Returns the event for this message, or `None` if no context wants it or its text was
    /// dropped. A range without its name would mislead.
    #[inline(always)]
    pub(crate) fn event(
        self,
        op: Op,
        thread: &mut Thread,
        contexts: ContextSet,
    ) -> Option<Event<1>> {
        if contexts.is_empty() {
            return None;
        }
        let Some(text) = self.intern(thread) else {
            lose(contexts, Loss::RingFull);
            return None;
        };
        Some(Event::new(op, contexts, [text.0]))
    }

    /// Does the same as [`Message::event`], on the fast path.
    #[inline(always)]
    pub(crate) fn cached_event(
        self,
        op: Op,
        thread: &FastPath,
        contexts: ContextSet,
    ) -> Option<Event<1>> {
        // SAFETY: a `Message` comes only from C, as an argument that lasts for the call.
        let text = unsafe { thread.intern_message(Some(self.0).filter(|text| !text.is_null())?) }?;
        Some(Event::new(op, contexts, [text.0]))
    }

    /// Does the same as [`Message::event`], but returns an event with no contexts in place of
    /// `None`.
    #[inline(always)]
    pub(crate) fn event_or_placeholder(
        self,
        op: Op,
        thread: &mut Thread,
        recording: ContextSet,
    ) -> Event<1> {
        self.event(op, thread, recording).unwrap_or(Event::new(op, ContextSet::NONE, [0]))
    }
}
