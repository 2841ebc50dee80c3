//! The sets of contexts that sources consult for each event.
//!
//! Each operation caches the set of contexts that want it now, so asking costs one load. The cache
//! is rebuilt whenever a context is started or stopped. There is no lock here, so all of it is safe
//! in a signal handler and in a forked child.

use crate::handshake::OpenContexts;
use rocprof_record::{ContextSet, Kind, Op};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

type SetPerOp = [AtomicU32; Op::COUNT];

/// The contexts that select each operation, whether or not they are started.
static SELECTED: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];
/// The contexts that select each operation, are started and are not suspended.
static INTEREST: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];
/// The contexts that want a record of each operation, and not only its callbacks.
static RECORDING: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];
/// The contexts for which each operation takes the callback path.
static WITH_CALLBACKS: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];

static STARTED: AtomicU32 = AtomicU32::new(0);
static EVER_STARTED: AtomicU32 = AtomicU32::new(0);
static SUSPENDED: AtomicU32 = AtomicU32::new(0);
/// The contexts whose records carry client data.
static CLIENT_DATA_USERS: AtomicU32 = AtomicU32::new(0);
/// The contexts whose code may still be called on the program's threads.
static OPEN: OpenContexts = OpenContexts::new(ContextSet::ALL);
static IS_SHUT_DOWN: AtomicBool = AtomicBool::new(false);

/// Returns the contexts that want `op` now. A source does nothing more if the set is empty.
#[inline(always)]
pub fn interest(op: Op) -> ContextSet {
    ContextSet(INTEREST[op.0 as usize].load(Relaxed))
}

/// Returns whether any of `contexts` has a callback or client data for `op`. If so, the source must
/// report the event as a `CallbackEvent`.
#[inline(always)]
pub fn has_callbacks(op: Op, contexts: ContextSet) -> bool {
    contexts.intersects(with_callbacks(op))
}

/// Returns whether any context, started or not, selects `op`.
pub fn is_selected(op: Op) -> bool {
    !selecting(op).is_empty()
}

/// Returns whether any context, started or not, selects an operation of `kind`.
pub fn is_kind_selected(kind: Kind) -> bool {
    Op::of_kind(kind).any(is_selected)
}

#[inline(always)]
pub(crate) fn with_callbacks(op: Op) -> ContextSet {
    ContextSet(WITH_CALLBACKS[op.0 as usize].load(Relaxed))
}

/// Returns those of `contexts` that want a record of `op`.
#[inline(always)]
pub(crate) fn recording(op: Op, contexts: ContextSet) -> ContextSet {
    contexts & ContextSet(RECORDING[op.0 as usize].load(Relaxed))
}

pub(crate) fn selecting(op: Op) -> ContextSet {
    ContextSet(SELECTED[op.0 as usize].load(SeqCst))
}

/// Returns whether the records of any of `contexts` carry client data.
#[inline(always)]
pub(crate) fn uses_client_data(contexts: ContextSet) -> bool {
    contexts.intersects(ContextSet(CLIENT_DATA_USERS.load(Relaxed)))
}

pub(crate) fn started() -> ContextSet {
    ContextSet(STARTED.load(SeqCst)) - closed()
}

pub(crate) fn ever_started() -> ContextSet {
    ContextSet(EVER_STARTED.load(Relaxed))
}

/// Returns the contexts that a collection schedule has suspended. The schedule starts at the
/// process's first event, after that event has read its interest, so the event must check again.
pub(crate) fn suspended() -> ContextSet {
    ContextSet(SUSPENDED.load(SeqCst))
}

#[inline(always)]
pub(crate) fn closed() -> ContextSet {
    ContextSet::ALL - OPEN.get()
}

pub(crate) fn is_shut_down() -> bool {
    IS_SHUT_DOWN.load(SeqCst)
}

/// Adds `op` to a context's selection. It takes effect at the next [`rebuild`].
pub(crate) fn select(context: ContextSet, op: Op) {
    SELECTED[op.0 as usize].fetch_or(context.0, SeqCst);
}

pub(crate) fn enable_records(context: ContextSet, op: Op) {
    if op == Op::RETIREMENT {
        // Only a record retires an ID, so from now on every event makes one.
        for recording in &RECORDING {
            recording.store(ContextSet::ALL.0, SeqCst);
        }
    } else {
        RECORDING[op.0 as usize].fetch_or(context.0, SeqCst);
    }
}

pub(crate) fn enable_callbacks(context: ContextSet, op: Op) {
    WITH_CALLBACKS[op.0 as usize].fetch_or(context.0, SeqCst);
}

pub(crate) fn enable_callbacks_for_selection(context: ContextSet) {
    for (selected, with_callbacks) in SELECTED.iter().zip(&WITH_CALLBACKS) {
        with_callbacks.fetch_or(selected.load(SeqCst) & context.0, SeqCst);
    }
}

/// Makes a context's records carry client data. Returns false if they did already.
pub(crate) fn enable_client_data(context: ContextSet) -> bool {
    !uses_client_data(context) && CLIENT_DATA_USERS.fetch_or(context.0, SeqCst) & context.0 == 0
}

pub(crate) fn start(context: ContextSet) {
    EVER_STARTED.fetch_or(context.0, SeqCst);
    STARTED.fetch_or(context.0, SeqCst);
    rebuild(context);
}

pub(crate) fn stop(context: ContextSet) {
    STARTED.fetch_and(!context.0, SeqCst);
    rebuild(context);
}

pub(crate) fn set_suspended(context: ContextSet, is_suspended: bool) {
    if is_suspended {
        SUSPENDED.fetch_or(context.0, SeqCst);
    } else {
        SUSPENDED.fetch_and(!context.0, SeqCst);
    }
    rebuild(context);
}

pub(crate) fn close(context: ContextSet) {
    OPEN.close(context);
    stop(context);
}

/// Ends the interest of every context, permanently.
pub(crate) fn shut_down() {
    IS_SHUT_DOWN.store(true, SeqCst);
    for interest in &INTEREST {
        interest.store(0, SeqCst);
    }
}

/// Brings one context's bit in the cache up to date.
///
/// A start and a stop may race. Whichever finishes last sees that the state has changed under it,
/// and repeats the update.
pub(crate) fn rebuild(context: ContextSet) {
    let is_active =
        || started().intersects(context) && !is_shut_down() && !suspended().intersects(context);
    loop {
        let was_active = is_active();
        for (selected, interest) in SELECTED.iter().zip(&INTEREST) {
            if selected.load(Relaxed) & context.0 == 0 {
                continue;
            }
            if was_active {
                interest.fetch_or(context.0, SeqCst);
            } else {
                interest.fetch_and(!context.0, SeqCst);
            }
        }
        if is_active() == was_active {
            return;
        }
    }
}

/// Resumes the suspended contexts in a forked child, which lacks the thread that would have done so.
pub(crate) fn forked() {
    for index in suspended().indices() {
        set_suspended(ContextSet::only(index), false);
    }
}
