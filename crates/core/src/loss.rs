//! Accounts for the records that are dropped before they reach the drain.
//!
//! Every record is either delivered or counted here, for each context that wanted it.

use crate::interest::is_selected;
use rocprof_os::{PerProcess, lock};
use rocprof_record::{ContextSet, CorrelationId, Loss, LossCounters, Losses, Op, Record};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

static BY_BIT: [ContextLosses; ContextSet::BITS] = [const { ContextLosses::new() }; _];
static DROPPED_BALANCES: PerProcess<Mutex<Vec<DroppedBalance>>> = PerProcess::new();

struct ContextLosses {
    private: LossCounters,
    /// The counters in the live file, which replace `private` once that file exists.
    shared: AtomicPtr<LossCounters>,
}

impl ContextLosses {
    const fn new() -> Self {
        Self { private: LossCounters::new(), shared: AtomicPtr::new(null_mut()) }
    }

    fn shared(&self) -> Option<&'static LossCounters> {
        // SAFETY: the pointer is null or comes from a `'static` reference.
        unsafe { self.shared.load(Acquire).as_ref() }
    }
}

/// Counts one record as dropped for each of `contexts`.
#[cold]
pub fn lose(contexts: ContextSet, loss: Loss) {
    for losses in contexts.indices().map(|index| &BY_BIT[index]) {
        losses.shared().unwrap_or(&losses.private).add(loss, 1);
    }
}

pub(crate) fn of_bit(bit: ContextSet) -> Losses {
    let losses = &BY_BIT[bit.0.ilog2() as usize];
    let shared = losses.shared().map(LossCounters::load).unwrap_or_default();
    losses.private.load().combine(shared, u64::saturating_add)
}

/// Returns how many records the contexts have lost before the drain, all together.
pub(crate) fn undelivered(contexts: ContextSet) -> u64 {
    contexts.indices().map(|index| of_bit(ContextSet::only(index)).undelivered()).sum()
}

pub(crate) fn count_in(bit: ContextSet, counters: &'static LossCounters) {
    let losses = &BY_BIT[bit.0.ilog2() as usize];
    losses.shared.store(std::ptr::from_ref(counters).cast_mut(), Release);
    losses.private.move_into(counters);
}

/// Holds what retirement needs to know of a record that a full ring refused.
pub(crate) struct DroppedBalance {
    pub(crate) id: CorrelationId,
    pub(crate) balance: i32,
    pub(crate) contexts: ContextSet,
}

/// Keeps a dropped record's balance for the drain, or its ID would never retire.
pub(crate) fn keep_balance(record: Record) {
    if record.balance() != 0 && is_selected(Op::RETIREMENT) {
        let (id, balance, contexts) = (record.id(), record.balance(), record.header().contexts());
        lock(DROPPED_BALANCES.get()).push(DroppedBalance { id, balance, contexts });
    }
}

pub(crate) fn take_balances() -> Vec<DroppedBalance> {
    DROPPED_BALANCES.peek().map(|dropped| std::mem::take(&mut *lock(dropped))).unwrap_or_default()
}

/// Starts a forked child's counts at zero, for the first `bits` bits.
pub(crate) fn forked(bits: usize) {
    for losses in &BY_BIT[..bits] {
        losses.shared.store(null_mut(), Relaxed);
        losses.private.move_into(&LossCounters::new());
    }
}
