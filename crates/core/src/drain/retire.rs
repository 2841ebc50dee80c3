//! Retirement by balance.
//!
//! A call's record says how much asynchronous work it started, and each record of that work pays
//! one back. Work alone sums below zero, so the sum is zero only when the call and all its work
//! have been seen, in whatever order. No record can follow, and nothing counts references.

use crate::is_selected;
use rocprof_os::PerProcess;
use rocprof_os::lock;
use rocprof_record::{ContextSet, CorrelationId, Op, Record};
use rustc_hash::FxHashMap;
use std::sync::Mutex;

/// The shares of records that a full ring refused.
static DROPPED: PerProcess<Mutex<Vec<(CorrelationId, i32, ContextSet)>>> = PerProcess::new();

pub(crate) fn settle_dropped(record: Record) {
    if record.balance() != 0 && is_selected(Op::RETIREMENT) {
        lock(DROPPED.get()).push((record.id(), record.balance(), record.header().contexts()));
    }
}

pub(super) fn take_dropped() -> Vec<(CorrelationId, i32, ContextSet)> {
    DROPPED.peek().map(|dropped| std::mem::take(&mut *lock(dropped))).unwrap_or_default()
}

/// The IDs that have been seen and have not retired, with the contexts of their records.
#[derive(Default)]
pub(super) struct Balances(FxHashMap<CorrelationId, (i64, ContextSet)>);

impl Balances {
    /// If `id` retires, returns the contexts of all its records.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        id: CorrelationId,
        share: i32,
        contexts: ContextSet,
    ) -> Option<ContextSet> {
        // An ID with no share has no other record.
        if share == 0 {
            return Some(contexts);
        }
        let (balance, earlier) = self.0.remove(&id).unwrap_or_default();
        let entry = (balance + i64::from(share), earlier | contexts);
        if entry.0 != 0 {
            self.0.insert(id, entry);
        }
        (entry.0 == 0).then_some(entry.1)
    }

    pub(super) fn unsettled(&self, contexts: ContextSet) -> impl Iterator<Item = CorrelationId> {
        self.0.iter().filter(move |(_, entry)| entry.1.intersects(contexts)).map(|(&id, _)| id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_retires_at_its_last_record_in_any_order() {
        for shares in [[2, -1, -1], [-1, 2, -1], [-1, -1, 2]] {
            let mut balances = Balances::default();
            let contexts = |share: i32| ContextSet(share.unsigned_abs());
            assert_eq!(
                shares.map(|share| balances.add(CorrelationId(7), share, contexts(share))),
                [None, None, Some(ContextSet(3))]
            );
            assert_eq!(balances.unsettled(ContextSet::ALL).count(), 0);
        }
    }
}
