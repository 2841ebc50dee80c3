//! A context selects operations, and is started and stopped at run time.
//!
//! Each operation caches the set of started contexts that select it, so asking costs one load.
//! A record keeps the set that it found when its call began. There is no lock here: starting and
//! stopping are safe in a signal handler and in a forked child.

use crate::handshake::OpenContexts;
use crate::{setup, thread};
use rocprof_record::{ContextSet, Kind, Loss, LossCounters, Losses, MAX_CONTEXTS, Op, Tid};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

type SetPerOp = [AtomicU32; Op::COUNT];

static SELECTED: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];
static INTEREST: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];
/// The contexts that get a record if they are interested.
static KEEPING: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];
/// The contexts that are called, or have their tags read, on the thread of the event.
static ATTENTIVE: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];
static STARTED: AtomicU32 = AtomicU32::new(0);
/// These take no interest for now, started or not.
static HELD: AtomicU32 = AtomicU32::new(0);
static EVER_STARTED: AtomicU32 = AtomicU32::new(0);
/// Only these contexts' code is still called on the program's threads.
static DOOR: OpenContexts = OpenContexts::new(ContextSet::ALL);
static CREATED: AtomicUsize = AtomicUsize::new(0);
static STOPPED_FOR_GOOD: AtomicBool = AtomicBool::new(false);
static STATES: [State; MAX_CONTEXTS] = [const { State::new() }; MAX_CONTEXTS];

struct State {
    losses: LossCounters,
    /// Where losses are counted instead, if anywhere.
    shared_losses: AtomicPtr<LossCounters>,
}

impl State {
    const fn new() -> Self {
        Self { losses: LossCounters::new(), shared_losses: AtomicPtr::new(null_mut()) }
    }

    fn shared_losses(&self) -> Option<&'static LossCounters> {
        // SAFETY: the pointer is null or comes from a `'static` reference.
        unsafe { self.shared_losses.load(Acquire).as_ref() }
    }
}

/// The started contexts that select `op`.
#[inline(always)]
pub fn interest(op: Op) -> ContextSet {
    ContextSet(INTEREST[op.0 as usize].load(Relaxed))
}

/// Whether any of these contexts has a callback or a tag for `op`, which then needs a [`crate::CallbackEvent`].
#[inline(always)]
pub fn has_callbacks(op: Op, contexts: ContextSet) -> bool {
    contexts.intersects(attentive(op))
}

#[inline(always)]
pub(crate) fn attentive(op: Op) -> ContextSet {
    ContextSet(ATTENTIVE[op.0 as usize].load(Relaxed))
}

/// Those of the contexts for which `op` must make a record.
#[inline(always)]
pub(crate) fn keeping(op: Op, contexts: ContextSet) -> ContextSet {
    contexts & ContextSet(KEEPING[op.0 as usize].load(Relaxed))
}

/// Whether any context, started or not, selects `op`.
pub fn is_selected(op: Op) -> bool {
    !selecting(op).is_empty()
}

pub(crate) fn selecting(op: Op) -> ContextSet {
    ContextSet(SELECTED[op.0 as usize].load(SeqCst))
}

/// Whether any context, started or not, selects an operation of `kind`.
pub fn is_kind_selected(kind: Kind) -> bool {
    Op::of_kind(kind).any(is_selected)
}

/// Counts one record as dropped for each of the contexts.
#[cold]
pub fn lose(contexts: ContextSet, loss: Loss) {
    for state in contexts.indices().map(|index| &STATES[index]) {
        state.shared_losses().unwrap_or(&state.losses).add(loss, 1);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context(pub(crate) usize);

impl Context {
    /// A stopped context that selects nothing. `None` if there are [`MAX_CONTEXTS`] already.
    pub fn create() -> Option<Self> {
        let next = |count| (count < MAX_CONTEXTS).then_some(count + 1);
        CREATED.fetch_update(Relaxed, Relaxed, next).ok().map(Self)
    }

    pub fn index(self) -> usize {
        self.0
    }

    pub fn as_set(self) -> ContextSet {
        ContextSet::only(self.0)
    }

    /// Selects operations whose records the sink reads, or that have a [`crate::Route`].
    pub fn select(self, ops: impl IntoIterator<Item = Op>) {
        let keep = |&op: &Op| match op {
            // Only a record retires an ID, so from now on every event makes one.
            Op::RETIREMENT => {
                KEEPING.iter().for_each(|keeping| keeping.store(ContextSet::ALL.0, SeqCst))
            }
            _ => _ = KEEPING[op.0 as usize].fetch_or(self.as_set().0, SeqCst),
        };
        self.select_without_records(ops.into_iter().inspect(keep));
    }

    /// Selects operations without asking for their records.
    pub fn select_without_records(self, ops: impl IntoIterator<Item = Op>) {
        for op in ops {
            SELECTED[op.0 as usize].fetch_or(self.as_set().0, SeqCst);
        }
        // Only a hearing gives a record its tags, which spares all others the check.
        if thread::preferences::have_tags(self.as_set()) {
            let bit = self.as_set().0;
            SELECTED.iter().zip(&ATTENTIVE).for_each(|(selected, attentive)| {
                _ = attentive.fetch_or(selected.load(SeqCst) & bit, SeqCst)
            });
        }
        setup::sources().iter().for_each(|source| source.selection_changed());
        self.update_interest();
    }

    pub(crate) fn attend(self, op: Op) {
        ATTENTIVE[op.0 as usize].fetch_or(self.as_set().0, SeqCst);
    }

    pub fn start(self) {
        EVER_STARTED.fetch_or(self.as_set().0, SeqCst);
        STARTED.fetch_or(self.as_set().0, SeqCst);
        self.update_interest();
    }

    pub fn stop(self) {
        STARTED.fetch_and(!self.as_set().0, SeqCst);
        self.update_interest();
    }

    /// Holds the context back or lets it go, whatever starts and stops it meanwhile.
    pub fn hold(self, is_held: bool) {
        match is_held {
            true => HELD.fetch_or(self.as_set().0, SeqCst),
            false => HELD.fetch_and(!self.as_set().0, SeqCst),
        };
        self.update_interest();
    }

    fn is_interested(self) -> bool {
        self.is_started() && !held().intersects(self.as_set())
    }

    pub fn is_started(self) -> bool {
        started().intersects(self.as_set()) && !STOPPED_FOR_GOOD.load(SeqCst)
    }

    /// It stops for good, and none of its callbacks begins any more.
    pub(crate) fn close(self) {
        DOOR.shut(self.as_set());
        self.stop();
    }

    /// Of a start and a stop that race, whichever ends last sees that it must go round again.
    fn update_interest(self) {
        let bit = self.as_set().0;
        loop {
            let started = self.is_interested();
            for (selected, interest) in SELECTED.iter().zip(&INTEREST) {
                match (selected.load(Relaxed) & bit != 0, started) {
                    (false, _) => continue,
                    (true, true) => interest.fetch_or(bit, SeqCst),
                    (true, false) => interest.fetch_and(!bit, SeqCst),
                };
            }
            if self.is_interested() == started {
                return;
            }
        }
    }

    /// Hides one thread's events from this context, or shows them again.
    pub fn mute(self, tid: Tid, muted: bool) {
        thread::preferences::mute(self, tid, muted);
    }

    /// Gives `id` to this context's records of the work that `tid` begins from now on.
    pub fn push_external(self, tid: Tid, id: u64) {
        thread::preferences::push_external(self, tid, id);
    }

    /// From now on the context's records carry their [`rocprof_record::Tag`]s.
    pub fn use_client_data(self) {
        if thread::preferences::use_client_data(self) {
            self.select_without_records([]);
        }
    }

    pub fn pop_external(self, tid: Tid) -> Option<u64> {
        thread::preferences::pop_external(self, tid)
    }

    /// This process's records that were dropped before they reached the drain.
    pub fn losses(self) -> Losses {
        let state = &STATES[self.0];
        let shared = state.shared_losses().map(LossCounters::load).unwrap_or_default();
        state.losses.load().combine(shared, u64::saturating_add)
    }

    /// Counts losses in memory that outlives the process.
    pub fn count_losses_in(self, counters: &'static LossCounters) {
        let state = &STATES[self.0];
        state.shared_losses.store(std::ptr::from_ref(counters).cast_mut(), Release);
        state.losses.move_into(counters);
    }
}

pub(crate) fn started() -> ContextSet {
    ContextSet(STARTED.load(SeqCst)) - closed()
}

#[inline(always)]
pub(crate) fn closed() -> ContextSet {
    ContextSet::ALL - DOOR.open_to()
}

/// A process's first event may be what holds a context, after it has found that one interested.
pub(crate) fn held() -> ContextSet {
    ContextSet(HELD.load(SeqCst))
}

pub(crate) fn ever_started() -> ContextSet {
    ContextSet(EVER_STARTED.load(Relaxed))
}

pub(crate) fn stop_all_for_good() {
    STOPPED_FOR_GOOD.store(true, SeqCst);
    INTEREST.iter().for_each(|interest| interest.store(0, SeqCst));
}

pub(crate) fn forked() {
    for state in &STATES[..CREATED.load(Relaxed)] {
        state.shared_losses.store(null_mut(), Relaxed);
        state.losses.move_into(&LossCounters::new());
    }
}
