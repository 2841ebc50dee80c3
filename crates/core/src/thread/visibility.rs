//! Decides which of the interested contexts record what a thread begins now.
//!
//! A context may be muted on the thread, suspended, or filtered by range. A thread to which any of
//! those may apply leaves the fast path, so the others pay nothing for the check.

use super::Thread;
use crate::interest::suspended;
use rocprof_record::{ContextSet, TextId};
use std::sync::OnceLock;

static RANGE_FILTER: OnceLock<RangeFilter> = OnceLock::new();

struct RangeFilter {
    context: ContextSet,
    /// Returns whether the calling thread is inside a range that the filter accepts, or `None` if
    /// it is in no range at all.
    is_inside: fn() -> Option<bool>,
}

pub(crate) fn set_range_filter(context: ContextSet, is_inside: fn() -> Option<bool>) {
    let _ = RANGE_FILTER.set(RangeFilter { context, is_inside });
}

/// Returns whether even a thread that no context has muted must check each event.
pub(super) fn is_every_thread_filtered() -> bool {
    RANGE_FILTER.get().is_some() || !suspended().is_empty()
}

impl Thread {
    /// Returns those of `contexts` that get a record of what this thread begins now.
    #[inline(always)]
    pub fn visible_to(&self, contexts: ContextSet) -> ContextSet {
        if self.shared.overrides.is_filtered() { contexts - self.hidden_from() } else { contexts }
    }

    /// Returns the context with a range filter, if it is among `contexts` and would get a record of
    /// what this thread began inside a range that passes.
    pub fn visible_in_chosen_range(&self, contexts: ContextSet) -> ContextSet {
        let filtered = RANGE_FILTER.get().map_or(ContextSet::NONE, |filter| filter.context);
        (contexts & filtered) - self.shared.overrides.muted() - suspended()
    }

    #[cold]
    #[inline(never)]
    fn hidden_from(&self) -> ContextSet {
        let hidden = self.shared.overrides.muted() | suspended();
        match RANGE_FILTER.get() {
            Some(filter) if !self.passes(filter) => hidden | filter.context,
            _ => hidden,
        }
    }

    fn passes(&self, filter: &RangeFilter) -> bool {
        // Another thread's range is recorded, and has a text, only if it has passed the filter.
        let is_recorded = |(_, contexts): (_, ContextSet)| contexts.intersects(filter.context);
        self.inherited_range.text != TextId::NONE
            || (filter.is_inside)().unwrap_or_else(|| self.process_range().is_some_and(is_recorded))
    }
}
