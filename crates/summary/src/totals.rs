//! Counts and durations by operation and site, in bounded memory.

use rocprof_record::{Op, Record, Schema};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    /// The operation and its variant.
    tag: u64,
    /// The record's name or code address; zero if it has none, or there are too many.
    pub(crate) site: u64,
}

impl Key {
    pub(crate) fn op(self) -> Op {
        Op((self.tag >> 8) as u16)
    }

    pub(crate) fn variant(self) -> u8 {
        self.tag as u8
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Total {
    pub(crate) count: u64,
    pub(crate) sum: u64,
    pub(crate) max: u64,
}

impl Total {
    #[inline(always)]
    pub(crate) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sum = self.sum.saturating_add(other.sum);
        self.max = self.max.max(other.max);
    }

    pub(crate) fn scaled(self, factor: f64) -> Self {
        let scale = |duration: u64| (duration as f64 * factor).round() as u64;
        Self { count: self.count, sum: scale(self.sum), max: scale(self.max) }
    }
}

/// Durations stay in the records' own units until the end, when the clock's rate is best known.
pub struct Totals {
    totals: FxHashMap<Key, Total>,
    max_sites: usize,
    unfinished: u64,
}

impl Totals {
    pub fn new(max_sites: usize) -> Self {
        Self { totals: FxHashMap::default(), max_sites, unfinished: 0 }
    }

    /// Returns true the first time that it sees the record's site.
    #[inline(always)]
    pub fn add(&mut self, record: &Record, schema: &Schema) -> bool {
        let Some(duration) = record.end().checked_sub(record.start()).filter(|_| record.end() != 0)
        else {
            self.unfinished += 1;
            return false;
        };
        let tag = u64::from(record.op().0) << 8 | u64::from(record.header().variant());
        let (key, one) =
            (Key { tag, site: record.arg(0) }, Total { count: 1, sum: duration, max: duration });
        match self.totals.get_mut(&key) {
            Some(total) => {
                total.merge(one);
                false
            }
            None => self.add_new(key, one, schema),
        }
    }

    #[cold]
    fn add_new(&mut self, key: Key, one: Total, schema: &Schema) -> bool {
        let has_site = schema.get(key.op()).is_some_and(|operation| operation.site().is_some());
        let is_kept = has_site && self.totals.len() < self.max_sites;
        self.totals
            .entry(if is_kept { key } else { Key { site: 0, ..key } })
            .or_default()
            .merge(one);
        is_kept
    }

    pub(crate) fn unfinished(&self) -> u64 {
        self.unfinished
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Key, Total)> {
        self.totals.iter().map(|(&key, &total)| (key, total))
    }
}
