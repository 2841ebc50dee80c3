//! Accumulates the statistics of durations that rocprof and rocprofv3 give for each name.

use crate::walk::entry::Entry;
use rocprof_record::{Kind, TextId};
use rocprof_trace::{Durations, NameLimit, OTHER_NAMES, Texts};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Holds durations in nanoseconds, with what their minimum and their variance need.
#[derive(Clone, Copy)]
pub(crate) struct Moments {
    pub(crate) totals: Durations,
    pub(crate) squares: u128,
    pub(crate) min: u64,
}

impl Default for Moments {
    fn default() -> Self {
        Self { totals: Durations::default(), squares: 0, min: u64::MAX }
    }
}

impl Moments {
    fn of(duration: u64) -> Self {
        Self {
            totals: Durations::of(duration),
            squares: u128::from(duration).pow(2),
            min: duration,
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.totals.merge(other.totals);
        self.squares = self.squares.saturating_add(other.squares);
        self.min = self.min.min(other.min);
    }

    pub(crate) fn mean(&self) -> f64 {
        self.totals.sum as f64 / self.totals.count as f64
    }

    /// Returns the sample variance. Integers cancel exactly, where floats would lose the digits
    /// that matter.
    pub(crate) fn variance(&self) -> f64 {
        let Durations { count, sum, .. } = self.totals;
        if count < 2 {
            return 0.0;
        }
        let (square, count) = (u128::from(sum).pow(2), u128::from(count));
        let whole = self.squares.saturating_sub(square / count) as f64;
        (whole - (square % count) as f64 / count as f64).max(0.0) / (count - 1) as f64
    }

    pub(crate) fn percent_of(&self, total: u64) -> f64 {
        if total == 0 { 0.0 } else { self.totals.sum as f64 * 100.0 / total as f64 }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Own(String),
    /// The ID of a marker's text, which may be long, and so is fetched only as it is written.
    Message(u64),
}

/// Holds the statistics of one kind.
#[derive(Default)]
pub(crate) struct KindStats {
    pub(crate) total: Moments,
    rows: FxHashMap<TextId, (Name, Moments)>,
}

impl KindStats {
    /// Returns the rows, the largest total first.
    pub(crate) fn rows(self, texts: &Texts) -> impl Iterator<Item = (Cow<'_, str>, Moments)> {
        // Kernels can have one name and different symbols.
        let mut merged: BTreeMap<Name, Moments> = BTreeMap::new();
        for (name, moments) in self.rows.into_values() {
            merged.entry(name).or_default().merge(moments);
        }
        let mut rows: Vec<(Name, Moments)> = merged.into_iter().collect();
        rows.sort_by_key(|(_, moments)| Reverse(moments.totals.sum));
        rows.into_iter().map(|(name, moments)| match name {
            Name::Own(name) => (name.into(), moments),
            Name::Message(id) => (texts.find(TextId(id)).unwrap_or(OTHER_NAMES.into()), moments),
        })
    }
}

/// Holds the statistics of every kind.
#[derive(Default)]
pub(crate) struct Stats {
    kinds: [KindStats; Kind::ALL.len()],
    limit: NameLimit,
}

impl Stats {
    /// Adds an entry, unless it is unfinished and so has no duration. `name` is called for the
    /// first entry of a row, except that of a marker.
    pub(crate) fn add(&mut self, entry: &Entry, name: impl FnOnce() -> String) {
        if entry.event.is_unfinished() {
            return;
        }
        let (table, moments) =
            (&mut self.kinds[entry.kind() as usize], Moments::of(entry.duration()));
        table.total.merge(moments);
        let (id, has_own_name) =
            (entry.name_id(), entry.plan.own_name(&entry.event.record).is_some());
        let is_kept = !has_own_name || self.limit.admits(entry.event.operation, id.0);
        let id = if is_kept { id } else { TextId::NONE };
        let name = || match entry.kind() {
            _ if !is_kept => Name::Own(OTHER_NAMES.to_owned()),
            Kind::Marker => Name::Message(id.0),
            _ => Name::Own(name()),
        };
        table.rows.entry(id).or_insert_with(|| (name(), Moments::default())).1.merge(moments);
    }

    /// Returns the kinds that have rows.
    pub(crate) fn tables(self) -> impl Iterator<Item = (Kind, KindStats)> {
        Kind::ALL.into_iter().zip(self.kinds).filter(|(_, table)| table.total.totals.count > 0)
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
