//! The sets of contexts that sources consult for each event.
//!
//! Each operation caches the set of contexts that want it now, so asking costs one load. The cache
//! is rebuilt whenever a context is started or stopped. There is no lock here, so all of it is safe
//! in a signal handler and in a forked child.

use crate::exact_set::{AtomicExactSet, ExactSet};
use rocprof_control::Memory;
use rocprof_record::{ContextSet, Kind, Op};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

type SetPerOp = [AtomicU32; Op::COUNT];

/// The contexts that select each operation, whether or not they are started.
static SELECTED: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];
/// The sharers for which the shared bit stands in [`SELECTED`].
static SELECTED_BY_SHARERS: [AtomicU64; Op::COUNT] = [const { AtomicU64::new(0) }; Op::COUNT];
/// The memory that the command can reach. Its table has the contexts that select each operation,
/// are started and are not suspended.
pub(crate) static CONTROL: Memory = Memory::zeroed();
/// The contexts that want a record of each operation, and not only its callbacks.
static RECORDING: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];
/// The contexts for which each operation takes the callback path.
static WITH_CALLBACKS: SetPerOp = [const { AtomicU32::new(0) }; Op::COUNT];

static STARTED: AtomicExactSet = AtomicExactSet::new();
static EVER_STARTED: AtomicExactSet = AtomicExactSet::new();
static SUSPENDED: AtomicU32 = AtomicU32::new(0);
/// The context that the command starts and stops, if the process is on standby.
static ON_STANDBY: AtomicU32 = AtomicU32::new(0);
/// The contexts whose records carry client data.
static CLIENT_DATA_USERS: AtomicU32 = AtomicU32::new(0);
/// The contexts whose code may no longer be called on the program's threads.
static CLOSED: AtomicExactSet = AtomicExactSet::new();
static IS_SHUT_DOWN: AtomicBool = AtomicBool::new(false);

/// Returns the contexts that want `op` now. A source does nothing more if the set is empty.
#[inline(always)]
pub fn interest(op: Op) -> ContextSet {
    ContextSet(CONTROL.interest[op.0 as usize].load(Relaxed))
}

/// Returns `contexts` and those that want the operation with the number `OP`. It is one instruction,
/// where the compiler would make two of an atomic load and a union.
#[inline(always)]
pub fn with_interest<const OP: u16>(ContextSet(mut contexts): ContextSet) -> ContextSet {
    const { assert!((OP as usize) < Op::COUNT) };
    // SAFETY: it is a relaxed load of that operation's word.
    unsafe {
        std::arch::asm!(
            "or {contexts:e}, dword ptr [rip + {control} + {offset}]",
            contexts = inout(reg) contexts,
            control = sym CONTROL,
            offset = const std::mem::offset_of!(Memory, interest) + OP as usize * size_of::<u32>(),
            options(nostack, readonly),
        );
    }
    ContextSet(contexts)
}

/// Does the same as [`interest`], and tells the sharers apart.
pub fn exact_interest(op: Op) -> ExactSet {
    ExactSet::new(interest(op), interested_sharers(op))
}

pub(crate) fn interested_sharers(op: Op) -> u64 {
    match started().sharers() {
        0 => 0,
        started => started & SELECTED_BY_SHARERS[op.0 as usize].load(SeqCst),
    }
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

pub(crate) fn started() -> ExactSet {
    STARTED.load() - closed()
}

pub(crate) fn ever_started() -> ExactSet {
    EVER_STARTED.load()
}

/// Returns the contexts that a collection schedule has suspended. The schedule starts at the
/// process's first event, after that event has read its interest, so the event must check again.
pub(crate) fn suspended() -> ContextSet {
    ContextSet(SUSPENDED.load(SeqCst))
}

pub(crate) fn on_standby() -> ContextSet {
    ContextSet(ON_STANDBY.load(Relaxed))
}

pub(crate) fn put_on_standby(context: ContextSet) {
    ON_STANDBY.store(context.0, SeqCst);
}

#[inline(always)]
pub(crate) fn closed() -> ExactSet {
    CLOSED.load()
}

pub(crate) fn is_shut_down() -> bool {
    IS_SHUT_DOWN.load(SeqCst)
}

/// Adds `op` to a context's selection. It takes effect at the next [`rebuild`].
pub(crate) fn select(context: ExactSet, op: Op) {
    if context.sharers() != 0 {
        SELECTED_BY_SHARERS[op.0 as usize].fetch_or(context.sharers(), SeqCst);
    }
    SELECTED[op.0 as usize].fetch_or(context.as_set().0, SeqCst);
}

/// Takes `op` out of a context's selection, at once.
pub(crate) fn deselect(context: ExactSet, op: Op) {
    let bit = context.as_set();
    if bit == ContextSet::SHARED {
        SELECTED_BY_SHARERS[op.0 as usize].fetch_and(!context.sharers(), SeqCst);
        rebuild(bit);
    } else {
        SELECTED[op.0 as usize].fetch_and(!bit.0, SeqCst);
        CONTROL.interest[op.0 as usize].fetch_and(!bit.0, SeqCst);
    }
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

pub(crate) fn start(context: ExactSet) {
    EVER_STARTED.insert(context);
    STARTED.insert(context);
    rebuild(context.as_set());
}

pub(crate) fn stop(context: ExactSet) {
    STARTED.remove(context);
    rebuild(context.as_set());
}

pub(crate) fn set_suspended(context: ContextSet, is_suspended: bool) {
    if is_suspended {
        SUSPENDED.fetch_or(context.0, SeqCst);
    } else {
        SUSPENDED.fetch_and(!context.0, SeqCst);
    }
    rebuild(context);
}

pub(crate) fn close(context: ExactSet) {
    CLOSED.insert(context);
    stop(context);
}

/// Ends the interest of every context, permanently.
pub(crate) fn shut_down() {
    IS_SHUT_DOWN.store(true, SeqCst);
    for interest in &CONTROL.interest {
        interest.store(0, SeqCst);
    }
}

/// Brings one bit in the cache up to date.
///
/// A start and a stop may race. Whichever finishes last sees that the state has changed under it,
/// and repeats the update.
pub(crate) fn rebuild(bit: ContextSet) {
    let (is_on_standby, mailbox) = (bit == on_standby(), &CONTROL.mailbox);
    // A request from the command is noticed only by an event, so it keeps the bit set.
    let is_awake = || !suspended().intersects(bit) || is_on_standby && mailbox.has_request();
    let is_active = || started().as_set().intersects(bit) && !is_shut_down() && is_awake();
    let set = |op: Op, is_wanted: bool| match (&CONTROL.interest[op.0 as usize], is_wanted) {
        (interest, true) => interest.fetch_or(bit.0, SeqCst),
        (interest, false) => interest.fetch_and(!bit.0, SeqCst),
    };
    let selected = || (0..Op::COUNT as u16).map(Op).filter(|&op| selecting(op).intersects(bit));
    if bit == ContextSet::SHARED {
        for op in selected() {
            settle(
                || is_active() && interested_sharers(op) != 0,
                |is_wanted| _ = set(op, is_wanted),
            );
        }
    } else if is_on_standby {
        // The command chooses the operations before it posts a request.
        let apply = |is_active| {
            selected().for_each(|op| _ = set(op, is_active && !mailbox.leaves_out(op)));
        };
        settle(|| (is_active(), mailbox.request_number()), |(is_active, _)| apply(is_active));
    } else {
        settle(is_active, |is_wanted| selected().for_each(|op| _ = set(op, is_wanted)));
    }
}

/// Brings the first `bits` bits of the cache up to date, after its memory was replaced.
pub(crate) fn rebuild_all(bits: usize) {
    (0..bits).map(ContextSet::only).for_each(rebuild);
}

/// Applies a state, again and again until it has not changed meanwhile.
fn settle<T: Copy + PartialEq>(state: impl Fn() -> T, apply: impl Fn(T)) {
    loop {
        let applied = state();
        apply(applied);
        if state() == applied {
            return;
        }
    }
}

/// Resumes the suspended contexts in a forked child, which lacks the thread that would have done so.
/// The child has `bits` bits in use, and stops sharing its parent's memory.
pub(crate) fn forked(bits: usize) {
    if CONTROL.forked() {
        rebuild_all(bits);
    }
    for index in suspended().indices() {
        set_suspended(ContextSet::only(index), false);
    }
}
