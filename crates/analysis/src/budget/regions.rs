//! Measures the time in which a process had a parallel region on any thread, and the serial time
//! between those regions.

use super::collected::Collected;
use super::scaled;
use crate::rows::RowId;
use crate::scan::extent::Extent;
use rustc_hash::FxHashMap;

/// At this many stretches, close ones are merged. That blurs only where a process's GPU work begins
/// and ends among them, by at most a 4,000th of the run.
const MAX_STRETCHES: usize = 1 << 15;

/// One region, or several with the time between them.
#[derive(Clone, Copy)]
struct Stretch {
    start: u64,
    end: u64,
    parallel: u64,
    not_collected: u64,
    /// The row of its first region.
    row: RowId,
}

#[derive(Default)]
pub(crate) struct Regions {
    stretches: Vec<Stretch>,
    /// The serial time inside the stretches, by the region that came after it.
    serial_before: FxHashMap<RowId, u64>,
}

/// The times in and outside parallel regions. The rest was not collected.
#[derive(Default)]
pub(super) struct HostTime {
    pub(super) parallel: u64,
    pub(super) serial: u64,
}

impl Regions {
    #[inline]
    pub(crate) fn add(&mut self, row: RowId, times: [u64; 2], collected: &Collected) {
        let [start, end] = times.map(|moment| collected.clip(moment));
        let not_collected = collected.paused(start, end);
        let parallel = end - start - not_collected;
        self.stretches.push(Stretch { start, end, parallel, not_collected, row });
        if self.stretches.len() >= MAX_STRETCHES {
            self.merge_close(collected);
        }
    }

    /// Sorts the stretches and joins those that overlap, as nested regions and those of several
    /// threads do. Returns the extent of all.
    pub(super) fn merge_overlapping(&mut self, collected: &Collected) -> Option<Extent> {
        self.stretches.sort_by_key(|stretch| stretch.start);
        self.stretches.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
                kept.not_collected = collected.paused(kept.start, kept.end);
                let most = kept.end - kept.start - kept.not_collected;
                kept.parallel = kept.parallel.saturating_add(next.parallel).min(most);
            }
            overlaps
        });
        Some(Extent { start: self.stretches.first()?.start, end: self.stretches.last()?.end })
    }

    #[cold]
    fn merge_close(&mut self, collected: &Collected) {
        let Some(all) = self.merge_overlapping(collected) else { return };
        let longest = (all.end - all.start).div_ceil(MAX_STRETCHES as u64 / 8);
        self.stretches.dedup_by(|next, kept| {
            let is_close = next.end - kept.start <= longest;
            if is_close {
                let serial_until = collected.empty_until(kept.end, kept.end, next.start);
                let serial = self.serial_before.entry(next.row).or_default();
                *serial = serial.saturating_add(serial_until - kept.end);
                kept.not_collected += next.start - serial_until + next.not_collected;
                (kept.end, kept.parallel) = (next.end, kept.parallel + next.parallel);
            }
            is_close
        });
    }

    /// Splits the time between two moments. Call [`Regions::merge_overlapping`] first.
    pub(super) fn split(&self, from: u64, to: u64, collected: &Collected) -> HostTime {
        let (mut time, mut reached) = (HostTime::default(), from);
        for stretch in &self.stretches {
            let (start, end) = (stretch.start.max(from), stretch.end.min(to));
            if start <= end {
                let part = |nanos| scaled(nanos, end - start, stretch.end - stretch.start);
                time.serial += collected.empty_until(reached, reached, start) - reached;
                time.serial += end - start - part(stretch.parallel) - part(stretch.not_collected);
                time.parallel += part(stretch.parallel);
                reached = end;
            }
        }
        time.serial += collected.empty_until(reached, reached, to).saturating_sub(reached);
        time
    }

    /// Returns the serial time between the regions, by the region that came after it.
    pub(super) fn serial_before(mut self, collected: &Collected) -> FxHashMap<RowId, u64> {
        for two in self.stretches.windows(2) {
            let (start, end) = (two[0].end, two[1].start);
            let serial = self.serial_before.entry(two[1].row).or_default();
            *serial = serial.saturating_add(collected.empty_until(start, start, end) - start);
        }
        self.serial_before
    }
}
