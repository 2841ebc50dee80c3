//! What contexts attach to an open record.

use rocprof_record::{ContextSet, CorrelationId, MAX_CONTEXTS, Tag};
use std::cell::Cell;

/// By context.
pub(super) type TagCells = [Cell<Tag>; MAX_CONTEXTS];

#[derive(Default)]
pub(super) struct Tags {
    /// Tells them from those of an earlier record in the same place.
    owner: CorrelationId,
    contexts: ContextSet,
    /// Never freed, as a callback may be writing to one while its stack grows.
    cells: Option<&'static TagCells>,
    /// A copy of the text that listeners were given at the beginning.
    pub(super) text: Vec<u8>,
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

    /// The contexts that have a tag for that record, and the tags.
    #[inline(always)]
    pub(super) fn of(&self, id: CorrelationId) -> Option<(ContextSet, &'static TagCells)> {
        Some((self.contexts, self.cells.filter(|_| self.owner == id)?))
    }
}
