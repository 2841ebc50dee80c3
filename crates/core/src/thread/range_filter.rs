//! A context may be confined to chosen ranges: it gets records only of what begins inside one.

use super::Thread;
use crate::Context;
use crate::context::held;
use rocprof_os::fast_local;
use rocprof_record::{ContextSet, Op};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};

static CONFINED: AtomicU32 = AtomicU32::new(0);
static OPEN_FOR_ALL_THREADS: AtomicUsize = AtomicUsize::new(0);

fast_local!(fn chosen_depth() -> &Cell<u32>);

/// The source of ranges says here which are chosen.
pub struct RangeFilter;

impl RangeFilter {
    /// Only before the first event. From then on `ranges` always go through a [`crate::CallbackEvent`],
    /// for the sake of a context that keeps no record. `None` if there is no context left for that.
    pub fn begin(context: Context, ranges: [Op; 2]) -> Option<()> {
        let watcher = Context::create()?;
        ranges.into_iter().for_each(|op| watcher.attend(op));
        watcher.select_without_records(ranges);
        watcher.start();
        CONFINED.fetch_or(context.as_set().0, SeqCst);
        Some(())
    }

    /// The nesting depth of this thread's outermost chosen range, or zero outside of one.
    pub fn depth() -> &'static Cell<u32> {
        chosen_depth()
    }

    pub fn open_for_all_threads() {
        OPEN_FOR_ALL_THREADS.fetch_add(1, Relaxed);
    }

    pub fn close_for_all_threads() {
        OPEN_FOR_ALL_THREADS.fetch_sub(1, Relaxed);
    }
}

pub(super) fn confined() -> ContextSet {
    ContextSet(CONFINED.load(Relaxed))
}

impl Thread {
    /// Those of `contexts` that get a record of what this thread begins now.
    #[inline(always)]
    pub(super) fn shown_to(&self, contexts: ContextSet) -> ContextSet {
        match self.seat.preferences.may_hide() {
            false => contexts,
            true => contexts - self.hidden_from(),
        }
    }

    #[cold]
    #[inline(never)]
    fn hidden_from(&self) -> ContextSet {
        // A range has a text only if it was recorded, and so was inside.
        let is_inside = chosen_depth().get() != 0
            || self.inherited_range.text.0 != 0
            || OPEN_FOR_ALL_THREADS.load(Relaxed) != 0;
        let outside = if is_inside { ContextSet::NONE } else { confined() };
        self.seat.preferences.muted() | outside | held()
    }
}
