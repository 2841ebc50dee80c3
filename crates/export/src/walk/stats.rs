//! The statistics of durations that rocprof and rocprofv3 give for each name.

use crate::walk::entry::Entry;
use rocprof_record::{Kind, TextId};
use rocprof_trace::Texts;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A program may never repeat a marker's text.
const MAX_MESSAGES: usize = 200_000;
const OTHER_NAMES: &str = "(other names)";

/// In nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Moments {
    pub(crate) count: u64,
    pub(crate) sum: u64,
    pub(crate) squares: u128,
    pub(crate) min: u64,
    pub(crate) max: u64,
}

impl Default for Moments {
    fn default() -> Self {
        Self { count: 0, sum: 0, squares: 0, min: u64::MAX, max: 0 }
    }
}

impl Moments {
    fn of(duration: u64) -> Self {
        let squares = u128::from(duration).pow(2);
        Self { count: 1, sum: duration, squares, min: duration, max: duration }
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sum = self.sum.saturating_add(other.sum);
        self.squares = self.squares.saturating_add(other.squares);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
    }

    pub(crate) fn mean(&self) -> f64 {
        self.sum as f64 / self.count as f64
    }

    /// Of a sample. The integers cancel exactly, where floats would lose the digits that matter.
    pub(crate) fn variance(&self) -> f64 {
        if self.count < 2 {
            return 0.0;
        }
        let (square, count) = (u128::from(self.sum).pow(2), u128::from(self.count));
        let whole = self.squares.saturating_sub(square / count) as f64;
        (whole - (square % count) as f64 / count as f64).max(0.0) / (count - 1) as f64
    }

    pub(crate) fn percent_of(&self, total: u64) -> f64 {
        if total == 0 { 0.0 } else { self.sum as f64 * 100.0 / total as f64 }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Own(String),
    /// Texts may be long and many, so they are fetched only as they are written.
    Message(u64),
}

/// Of one kind.
#[derive(Default)]
pub(crate) struct KindStats {
    pub(crate) total: Moments,
    rows: FxHashMap<TextId, (Name, Moments)>,
}

impl KindStats {
    /// The largest total first.
    pub(crate) fn rows(self, texts: &Texts) -> impl Iterator<Item = (Cow<'_, str>, Moments)> {
        // Kernels can have one name and different symbols.
        let mut merged: BTreeMap<Name, Moments> = BTreeMap::new();
        for (name, moments) in self.rows.into_values() {
            merged.entry(name).or_default().merge(moments);
        }
        let mut rows: Vec<(Name, Moments)> = merged.into_iter().collect();
        rows.sort_by_key(|(_, moments)| Reverse(moments.sum));
        rows.into_iter().map(|(name, moments)| match name {
            Name::Own(name) => (name.into(), moments),
            Name::Message(id) => (texts.find(TextId(id)).unwrap_or(OTHER_NAMES.into()), moments),
        })
    }
}

#[derive(Default)]
pub(crate) struct Stats([KindStats; Kind::ALL.len()]);

impl Stats {
    /// `name` is not asked for a marker. What is unfinished has no duration to count.
    pub(crate) fn add(&mut self, entry: &Entry, name: impl FnOnce() -> String) {
        if entry.event.is_unfinished() {
            return;
        }
        let (table, moments) = (&mut self.0[entry.kind() as usize], Moments::of(entry.duration()));
        table.total.merge(moments);
        let (mut id, is_message) = (entry.name_id(), entry.kind() == Kind::Marker);
        if is_message && table.rows.len() >= MAX_MESSAGES && !table.rows.contains_key(&id) {
            id = TextId::NONE;
        }
        let name = || if is_message { Name::Message(id.0) } else { Name::Own(name()) };
        table.rows.entry(id).or_insert_with(|| (name(), Moments::default())).1.merge(moments);
    }

    /// Those that have rows.
    pub(crate) fn tables(self) -> impl Iterator<Item = (Kind, KindStats)> {
        Kind::ALL.into_iter().zip(self.0).filter(|(_, table)| table.total.count > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spread_of_long_durations_keeps_its_digits() {
        let mut moments = Moments::default();
        for tail in [1, 2, 4] {
            moments.merge(Moments::of(3_600_000_000_000 + tail));
        }
        assert!((moments.variance() - 7.0 / 3.0).abs() < 1e-9, "{}", moments.variance());
        assert_eq!(Moments::of(5).variance(), 0.0);
    }
}
