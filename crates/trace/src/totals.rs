//! Sums counts and durations by operation and site, in bounded memory.

use crate::{Durations, NameLimit, Tally};
use rocprof_record::{Op, Schema};
use rustc_hash::FxHashMap;

/// Holds the totals of one process. Durations stay in the records' own units until the end, when
/// the clock's rate is best known.
#[derive(Default)]
pub struct Totals {
    /// The durations by operation, variant and site. The site is zero if the operation has none, or
    /// if there are too many.
    totals: FxHashMap<(Op, u8, u64), Durations>,
    limit: NameLimit,
}

impl Totals {
    /// Adds a tally. Returns true if its site is new, and is kept apart from the others.
    #[inline(always)]
    pub fn add(&mut self, tally: Tally, schema: &Schema) -> bool {
        let Some(total) = self.totals.get_mut(&(tally.op, tally.variant, tally.site)) else {
            return self.add_new(tally, schema);
        };
        total.merge(tally.durations);
        false
    }

    #[cold]
    fn add_new(&mut self, tally: Tally, schema: &Schema) -> bool {
        let with_site = schema.get(tally.op).filter(|operation| operation.site().is_some());
        let is_kept = with_site.is_some_and(|operation| self.limit.admits(operation, tally.site));
        let key = (tally.op, tally.variant, if is_kept { tally.site } else { 0 });
        self.totals.entry(key).or_default().merge(tally.durations);
        is_kept
    }

    pub fn iter(&self) -> impl Iterator<Item = Tally> {
        self.totals.iter().map(|(&(op, variant, site), &durations)| Tally {
            op,
            variant,
            site,
            durations,
        })
    }
}
