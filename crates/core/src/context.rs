//! A context is a selection of operations that is started and stopped as one.
//!
//! A record keeps the set of contexts that it found when its event began. So starting and stopping
//! are exact, although the drain routes the record later.

use crate::exact_set::{CONTEXT_INDICES, ExactSet, FIRST_SHARER};
use crate::thread::{overrides, visibility};
use crate::{interest, loss, source};
use rocprof_record::{ContextSet, LossCounters, Losses, Op, Tid};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The index of the next context.
static NEXT: AtomicUsize = AtomicUsize::new(0);

/// Names a selection of operations that is started and stopped as one. It is never destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    index: u32,
    bit: ContextSet,
}

impl Context {
    /// Returns a stopped context that selects nothing, or `None` if the process has all that it can.
    ///
    /// Only the first 31 contexts can be suspended, muted or filtered one by one. The later ones
    /// share a bit, and with it those states and their counts of dropped records.
    pub fn create() -> Option<Self> {
        let next = |index: usize| match index + 1 {
            shared if shared == FIRST_SHARER - 1 => Some(FIRST_SHARER),
            next => (index < CONTEXT_INDICES).then_some(next),
        };
        let context = NEXT.fetch_update(Relaxed, Relaxed, next).ok().map(Self::at)?;
        if context.is_sharer() {
            // The callback path is where sharers are told apart.
            interest::enable_client_data(ContextSet::SHARED);
        }
        Some(context)
    }

    pub(crate) fn at(index: usize) -> Self {
        Self { index: index as u32, bit: ExactSet::only(index).as_set() }
    }

    /// Returns the context's number, which is below [`CONTEXT_INDICES`].
    #[inline(always)]
    pub fn index(self) -> usize {
        self.index as usize
    }

    #[inline(always)]
    pub(crate) fn is_sharer(self) -> bool {
        self.index() >= FIRST_SHARER
    }

    /// Returns the context's bit in a record's header, which it may share with other contexts.
    #[inline(always)]
    pub fn as_set(self) -> ContextSet {
        self.bit
    }

    /// Returns the set that has only this context.
    pub fn alone(self) -> ExactSet {
        ExactSet::only(self.index())
    }

    /// Selects operations, and asks for their records, for the sink or for a buffer.
    pub fn select(self, ops: impl IntoIterator<Item = Op>) {
        for op in ops {
            interest::enable_records(self.as_set(), op);
            interest::select(self.alone(), op);
        }
        self.apply_selection();
    }

    /// Selects operations whose callbacks are wanted, but not their records.
    pub fn select_without_records(self, ops: impl IntoIterator<Item = Op>) {
        for op in ops {
            interest::select(self.alone(), op);
        }
        self.apply_selection();
    }

    fn apply_selection(self) {
        // Client data is attached only on the callback path, so all of this context's operations
        // go there. The fast path then never looks for any.
        if interest::uses_client_data(self.as_set()) {
            interest::enable_callbacks_for_selection(self.as_set());
        }
        for source in source::all() {
            source.selection_changed();
        }
        interest::rebuild(self.as_set());
    }

    /// Makes the context get the selected events that begin from now on.
    ///
    /// It is safe in a signal handler, and so is [`Context::stop`].
    pub fn start(self) {
        interest::start(self.alone());
    }

    /// Makes the context miss the events that begin from now on. It still gets those in progress.
    pub fn stop(self) {
        interest::stop(self.alone());
    }

    /// Returns whether the context is started, and has been neither closed nor shut down.
    pub fn is_started(self) -> bool {
        interest::started().contains(self.index()) && !interest::is_shut_down()
    }

    /// Suspends or resumes the context, independently of whoever starts and stops it.
    ///
    /// A forked child begins with no context suspended.
    pub fn set_suspended(self, is_suspended: bool) {
        interest::set_suspended(self.as_set(), is_suspended);
        overrides::renew_all();
    }

    /// Hides one thread's events from this context, or shows them again.
    pub fn mute(self, tid: Tid, muted: bool) {
        overrides::mute(self.as_set(), tid, muted);
    }

    /// Makes the context record only the events that begin inside certain ranges.
    ///
    /// `is_inside` answers for the calling thread, at each event, and must not record. Work that has
    /// inherited a recorded range from another thread counts as inside too. It returns `None` for a
    /// thread with no open range, which is then inside if the process's open range is recorded.
    ///
    /// No thread takes the fast path until the filter is removed with `None`. A process has one such
    /// filter, and keeps the first function that it was given.
    pub fn set_range_filter(self, is_inside: Option<fn() -> Option<bool>>) {
        visibility::set_range_filter(self.as_set(), is_inside);
        overrides::renew_all();
    }

    /// Makes the context's records carry client data from now on: an external correlation ID, and
    /// the `user_data` of their callbacks.
    pub fn use_client_data(self) {
        if interest::enable_client_data(self.as_set()) {
            self.apply_selection();
        }
    }

    /// Makes `id` the external correlation ID of the events that `tid` begins from now on.
    pub fn push_external(self, tid: Tid, id: u64) {
        self.use_client_data();
        overrides::with_external_ids(tid, |ids| ids.push(self.index(), id));
    }

    /// Undoes the last [`Context::push_external`] for `tid`, and returns its ID.
    pub fn pop_external(self, tid: Tid) -> Option<u64> {
        overrides::with_external_ids(tid, |ids| ids.pop(self.index()))
    }

    /// Returns the counts of this process's records that were dropped before they reached the drain.
    pub fn losses(self) -> Losses {
        loss::of_bit(self.bit)
    }

    /// Moves the counts of dropped records to memory that outlives the process.
    pub fn count_losses_in(self, counters: &'static LossCounters) {
        loss::count_in(self.bit, counters);
    }
}

/// Returns how many of a header's bits have a context.
pub(crate) fn bits_in_use() -> usize {
    NEXT.load(Relaxed).min(ContextSet::BITS)
}
