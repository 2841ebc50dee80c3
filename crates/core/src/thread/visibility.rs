//! Decides which of the interested contexts record what a thread begins now.
//!
//! A context may be muted on the thread, suspended, or filtered by range. A thread to which any of
//! those may apply leaves the fast path, so the others pay nothing for the check. This is also where
//! a process on standby notices that the command has asked for a capture.

use super::Thread;
use crate::interest::{CONTROL, on_standby, started, suspended};
use rocprof_record::{ContextSet, TextId};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// The context that has a range filter now, if any has.
static FILTERED_BY_RANGE: AtomicU32 = AtomicU32::new(0);
/// Returns whether the calling thread is inside a range that the filter accepts, or `None` if it is
/// in no range at all.
static IS_INSIDE: OnceLock<fn() -> Option<bool>> = OnceLock::new();
/// Acts on the command's request, in a process on standby.
static ANSWER: OnceLock<fn()> = OnceLock::new();

pub(crate) fn set_range_filter(context: ContextSet, is_inside: Option<fn() -> Option<bool>>) {
    let context = is_inside.map_or(ContextSet::NONE, |is_inside| {
        IS_INSIDE.get_or_init(|| is_inside);
        context
    });
    FILTERED_BY_RANGE.store(context.0, SeqCst);
}

fn filtered_by_range() -> ContextSet {
    ContextSet(FILTERED_BY_RANGE.load(SeqCst))
}

pub(crate) fn set_answer(answer: fn()) {
    let _ = ANSWER.set(answer);
}

/// Returns whether even a thread that no context has muted must check each event.
pub(super) fn is_every_thread_filtered() -> bool {
    !(filtered_by_range() | suspended()).is_empty()
}

impl Thread {
    /// Returns those of `contexts` that get a record of what this thread begins now.
    #[inline(always)]
    pub fn visible_to(&self, contexts: ContextSet) -> ContextSet {
        if self.shared.overrides.is_filtered() { contexts - self.hidden_from() } else { contexts }
    }

    /// Begins the capture that the command has asked for, if the process is on standby and this is
    /// its first event since. It is for a source that uses a capture's filter before it records.
    #[inline(always)]
    pub fn notice_request(contexts: ContextSet) {
        if contexts.intersects(on_standby()) {
            Self::with_own(|thread| thread.visible_to(contexts));
        }
    }

    /// Returns the context with a range filter, if it is among `contexts` and would get a record of
    /// what this thread began inside a range that passes.
    pub fn visible_in_chosen_range(&self, contexts: ContextSet) -> ContextSet {
        (contexts & filtered_by_range()) - self.shared.overrides.muted() - suspended()
    }

    #[cold]
    #[inline(never)]
    fn hidden_from(&self) -> ContextSet {
        let mut hidden = self.shared.overrides.muted();
        if let Some(answer) = ANSWER.get() {
            if suspended().intersects(on_standby()) && CONTROL.mailbox.has_request() {
                answer();
            }
            // The command sets the bit without knowing whether the program has paused tracing.
            hidden = hidden | (ContextSet::ALL - started().as_set());
        }
        let filtered = filtered_by_range();
        let is_outside = !filtered.is_empty() && !self.passes(filtered);
        hidden | suspended() | if is_outside { filtered } else { ContextSet::NONE }
    }

    fn passes(&self, filtered: ContextSet) -> bool {
        // Another thread's range is recorded, and has a text, only if it has passed the filter.
        let is_recorded = |(_, contexts): (_, ContextSet)| contexts.intersects(filtered);
        self.inherited_range.text != TextId::NONE
            || (IS_INSIDE.get().and_then(|is_inside| is_inside()))
                .unwrap_or_else(|| self.process_range().is_some_and(is_recorded))
    }
}
