//! What contexts attach to an open record.

use rocprof_record::{ContextSet, CorrelationId, MAX_CONTEXTS, Tag};
use std::cell::Cell;
use std::ffi::c_char;

/// By context.
pub(super) type TagCells = [Cell<Tag>; MAX_CONTEXTS];

/// What listeners are given at a beginning, and are to see again at the end.
pub enum Text<'a> {
    /// A C string that never changes.
    Constant(*const c_char),
    Fleeting(&'a [u8]),
}

#[derive(Default)]
pub(super) struct Tags {
    /// Tells them from those of an earlier record in the same place.
    owner: CorrelationId,
    contexts: ContextSet,
    /// Never freed, as a callback may be writing to one while its stack grows.
    cells: Option<&'static TagCells>,
    /// The last text that was kept: a constant, `copy`, or null.
    pub(super) text: *const c_char,
    /// Only its spare room is used.
    copy: Vec<u8>,
}

// SAFETY: the cells go with them, and belong to whoever has the record.
unsafe impl Send for Tags {}

impl Tags {
    /// Makes them that record's, for the caller to fill.
    #[inline(always)]
    pub(super) fn claim(
        &mut self,
        contexts: ContextSet,
        owner: CorrelationId,
    ) -> &'static TagCells {
        #[cold]
        #[inline(never)]
        fn make() -> &'static TagCells {
            Box::leak(Box::default())
        }

        (self.owner, self.contexts) = (owner, contexts);
        self.cells.get_or_insert_with(make)
    }

    #[inline(always)]
    pub(super) fn keep(&mut self, text: Option<Text>) {
        match text {
            None => {}
            Some(Text::Constant(text)) => self.text = text,
            Some(Text::Fleeting(text)) => {
                self.copy.reserve(text.len() + 1);
                let copy = self.copy.as_mut_ptr();
                // SAFETY: there is room for the text and its terminator.
                unsafe {
                    text.as_ptr().copy_to_nonoverlapping(copy, text.len());
                    copy.add(text.len()).write(0);
                }
                self.text = copy.cast();
            }
        }
    }

    /// The contexts that have a tag for that record, and the tags.
    #[inline(always)]
    pub(super) fn of(&self, id: CorrelationId) -> Option<(ContextSet, &'static TagCells)> {
        Some((self.contexts, self.cells.filter(|_| self.owner == id)?))
    }
}
