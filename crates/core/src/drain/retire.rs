//! Decides when a correlation ID retires, which tells clients that no more records will have it.
//!
//! A call takes one reference to its ID for each kernel or copy that it launches, and its record
//! carries that count as a positive *balance*. The record of each piece of work has a balance of
//! -1. Work alone sums below zero, so the sum is zero only when the call and all its work have been
//! seen, in whatever order. Only the drain adds them up, so threads share no counter.

use crate::exact_set::ExactSet;
use rocprof_record::CorrelationId;
use rustc_hash::FxHashMap;

/// Holds the IDs that have been seen and have not retired, with the contexts of their records.
#[derive(Default)]
pub(super) struct Balances(FxHashMap<CorrelationId, (i64, ExactSet)>);

impl Balances {
    /// Adds a record's balance. If `id` retires, returns the contexts of all its records.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        id: CorrelationId,
        change: i32,
        contexts: ExactSet,
    ) -> Option<ExactSet> {
        // A record whose balance is zero is the only one of its ID.
        if change == 0 {
            return Some(contexts);
        }
        let (balance, earlier) = self.0.remove(&id).unwrap_or_default();
        let entry = (balance + i64::from(change), earlier | contexts);
        if entry.0 != 0 {
            self.0.insert(id, entry);
        }
        (entry.0 == 0).then_some(entry.1)
    }

    pub(super) fn unsettled(&self, contexts: ExactSet) -> impl Iterator<Item = CorrelationId> {
        self.0.iter().filter(move |(_, entry)| !(entry.1 & contexts).is_empty()).map(|(&id, _)| id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_retires_at_its_last_record_in_any_order() {
        for changes in [[2, -1, -1], [-1, 2, -1], [-1, -1, 2]] {
            let mut balances = Balances::default();
            let contexts = |change: i32| ExactSet::only(40 * change.unsigned_abs() as usize);
            assert_eq!(
                changes.map(|change| balances.add(CorrelationId(7), change, contexts(change))),
                [None, None, Some(contexts(1) | contexts(2))]
            );
            assert_eq!(balances.unsettled(contexts(1) | contexts(2)).count(), 0);
        }
    }
}
