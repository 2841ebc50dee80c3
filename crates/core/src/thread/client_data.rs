//! What the callback path keeps with an open record: each context's client data, and a text for the
//! exit callbacks.

use rocprof_record::{ClientData, ContextSet, CorrelationId, MAX_CONTEXTS};
use std::cell::Cell;
use std::ffi::c_char;

/// The client data of one record, by context.
pub(crate) type ClientDataCells = [Cell<ClientData>; MAX_CONTEXTS];

/// A text that the enter callbacks are given, and that the exit callbacks are to see again.
pub enum CallbackText<'a> {
    /// A C string that never changes, and so needs no copy.
    Constant(*const c_char),
    /// Bytes that last only for the call, and so are copied.
    Borrowed(&'a [u8]),
}

/// Holds the client data and the text of one open record. It is reused for later records.
#[derive(Default)]
pub(crate) struct OpenRecordData {
    /// The record's ID, which tells this data from that of an earlier record.
    owner: CorrelationId,
    contexts: ContextSet,
    /// The cells are never freed, as a callback may be writing to one while its stack grows.
    cells: Option<&'static ClientDataCells>,
    /// The last text that was kept: a constant, `copy`, or null.
    pub(crate) text: *const c_char,
    /// The copy of a borrowed text, which lies in the vector's spare capacity.
    copy: Vec<u8>,
}

// SAFETY: the cells move with the value, and belong to whoever has the record.
unsafe impl Send for OpenRecordData {}

impl OpenRecordData {
    /// Assigns the cells to the record `owner`, and returns them for the caller to fill.
    #[inline(always)]
    pub(crate) fn claim(
        &mut self,
        contexts: ContextSet,
        owner: CorrelationId,
    ) -> &'static ClientDataCells {
        #[cold]
        #[inline(never)]
        fn make() -> &'static ClientDataCells {
            Box::leak(Box::default())
        }

        (self.owner, self.contexts) = (owner, contexts);
        self.cells.get_or_insert_with(make)
    }

    #[inline(always)]
    pub(crate) fn keep(&mut self, text: Option<CallbackText>) {
        match text {
            None => {}
            Some(CallbackText::Constant(text)) => self.text = text,
            Some(CallbackText::Borrowed(text)) => {
                self.copy.reserve(text.len() + 1);
                let copy = self.copy.as_mut_ptr();
                // SAFETY: there is space for the text and its terminator.
                unsafe {
                    text.as_ptr().copy_to_nonoverlapping(copy, text.len());
                    copy.add(text.len()).write(0);
                }
                self.text = copy.cast();
            }
        }
    }

    /// Returns the contexts that have client data for the record `id`, and the cells.
    #[inline(always)]
    pub(crate) fn of(&self, id: CorrelationId) -> Option<(ContextSet, &'static ClientDataCells)> {
        Some((self.contexts, self.cells.filter(|_| self.owner == id)?))
    }
}
