//! Retirement by balance.
//!
//! A call's record says how much asynchronous work it started, and each record of that work pays
//! one back. Work alone sums below zero, so the sum is zero only when the call and all its work
//! have been seen, in whatever order. No record can follow, and nothing counts references.

use crate::os::lock;
use crate::{PerProcess, is_selected};
use rocprof_record::{CorrelationId, Op, Record};
use rustc_hash::FxHashMap;
use std::sync::Mutex;

/// The shares of records that a full ring refused.
static DROPPED: PerProcess<Mutex<Vec<(CorrelationId, i32)>>> = PerProcess::new();

pub(crate) fn settle_dropped(record: Record) {
    if record.balance() != 0 && is_selected(Op::RETIREMENT) {
        lock(DROPPED.get()).push((record.id(), record.balance()));
    }
}

pub(super) fn take_dropped() -> Vec<(CorrelationId, i32)> {
    DROPPED.peek().map(|dropped| std::mem::take(&mut *lock(dropped))).unwrap_or_default()
}

/// The IDs that have been seen and have not retired.
#[derive(Default)]
pub(super) struct Balances(FxHashMap<CorrelationId, i64>);

impl Balances {
    /// Returns true if `id` retires.
    pub(super) fn add(&mut self, id: CorrelationId, share: i32) -> bool {
        let balance = self.0.remove(&id).unwrap_or(0) + i64::from(share);
        if balance != 0 {
            self.0.insert(id, balance);
        }
        balance == 0
    }

    /// Makes sure that `id` is among [`Balances::take_all`], unless it retires before.
    pub(super) fn expect(&mut self, id: CorrelationId) {
        self.0.entry(id).or_insert(0);
    }

    pub(super) fn take_all(&mut self) -> Vec<CorrelationId> {
        self.0.drain().map(|(id, _)| id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_retires_at_its_last_record_in_any_order() {
        for shares in [[2, -1, -1], [-1, 2, -1], [-1, -1, 2]] {
            let mut balances = Balances::default();
            assert_eq!(
                shares.map(|share| balances.add(CorrelationId(7), share)),
                [false, false, true]
            );
            assert!(balances.take_all().is_empty());
        }
    }
}
