//! Keeps the events of some tracks in a bounded number of items.
//!
//! While there is room, every event is an item. After that, time is divided into equal *buckets*,
//! and the events of a track that start in one bucket and are shorter than it become one item. The
//! buckets double in length until the items fit.

use crate::rows::RowId;

/// One event, or several short ones.
#[derive(Clone, Copy)]
pub struct Item {
    pub(super) track: u32,
    /// The name of the longest event.
    pub(super) row: RowId,
    pub start: u64,
    pub end: u64,
    pub count: u64,
    /// The sum of the events' durations.
    pub total: u64,
    longest: u64,
}

impl Item {
    pub(super) fn new(track: u32, row: RowId, start: u64, end: u64) -> Self {
        Self { track, row, start, end, count: 1, total: end - start, longest: end - start }
    }

    /// Returns the number of the item's bucket, or `None` if the item stays apart.
    #[inline(always)]
    fn bucket(&self, shift: Option<u32>) -> Option<u64> {
        shift.filter(|shift| self.longest >> shift == 0).map(|shift| self.start >> shift)
    }

    /// Adds another item if the two share a bucket, and returns whether they do.
    #[inline(always)]
    fn absorb(&mut self, other: &Self, shift: Option<u32>) -> bool {
        let bucket = self.bucket(shift);
        if bucket.is_none() || bucket != other.bucket(shift) || self.track != other.track {
            return false;
        }
        if other.longest > self.longest {
            (self.longest, self.row) = (other.longest, other.row);
        }
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        true
    }
}

pub(super) struct Items {
    pub(super) all: Vec<Item>,
    limit: usize,
    /// The logarithm of a bucket's nanoseconds, once events are merged.
    shift: Option<u32>,
    /// The index of each track's latest item in a bucket. The next short event nearly always joins it.
    latest: Vec<usize>,
}

impl Items {
    pub(super) fn new(limit: usize) -> Self {
        Self { all: Vec::new(), limit, shift: None, latest: Vec::new() }
    }

    #[inline]
    pub(super) fn add(&mut self, item: Item) {
        if item.bucket(self.shift).is_some() {
            let track = item.track as usize;
            self.latest.resize(self.latest.len().max(track + 1), 0);
            if self.all.get_mut(self.latest[track]).is_some_and(|it| it.absorb(&item, self.shift)) {
                return;
            }
            self.latest[track] = self.all.len();
        }
        self.all.push(item);
        if self.all.len() >= 2 * self.limit {
            self.fit(self.limit);
        }
    }

    /// Merges items until there are at most that many, or one for each track.
    pub(super) fn fit(&mut self, limit: usize) {
        self.limit = limit.min(self.limit);
        if self.all.len() > self.limit {
            self.all.sort_unstable_by_key(|item| (item.track, item.start));
            self.merge();
        }
        while self.all.len() > self.limit && self.shift < Some(u64::BITS - 1) {
            self.shift = Some(self.shift.map_or(6, |shift| shift + 1));
            self.merge();
        }
    }

    /// Merges the sorted items of each bucket. A long event may lie between two of them.
    fn merge(&mut self) {
        let (mut kept, mut open) = (0, None::<usize>);
        for index in 0..self.all.len() {
            let item = self.all[index];
            if !open.is_some_and(|open| self.all[open].absorb(&item, self.shift)) {
                open = item.bucket(self.shift).map(|_| kept).or(open);
                self.all[kept] = item;
                kept += 1;
            }
        }
        self.all.truncate(kept);
    }

    /// Returns an item as it is to be drawn. Merged events end with their bucket, so that neighbours
    /// do not seem to overlap.
    pub(super) fn drawn(&self, item: &Item) -> Item {
        let end_of = |shift: u32| ((item.start >> shift) + 1).saturating_mul(1 << shift);
        let end = self.shift.filter(|_| item.count > 1).map_or(item.end, end_of);
        Item { end: item.end.min(end), ..*item }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_keeps_every_event_counted_and_the_long_ones_apart() {
        let (mut items, row) = (Items::new(100), RowId::default());
        for index in 0..100_000 {
            let start = 1000 * index;
            items.add(Item::new(index as u32 % 2, row, start, start + 300));
        }
        items.add(Item::new(0, row, 5, 50_000_005));
        items.fit(100);
        assert!((40..=100).contains(&items.all.len()), "{}", items.all.len());
        assert_eq!(items.all.iter().map(|item| item.count).sum::<u64>(), 100_001);
        assert_eq!(items.all.iter().map(|item| item.total).sum::<u64>(), 80_000_000);
        assert!(
            items.all.iter().any(|item| (item.count, item.start, item.end) == (1, 5, 50_000_005))
        );
    }
}
