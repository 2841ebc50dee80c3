//! Measures the time in which a process had a parallel region on any thread, the time outside those
//! in which it communicated through MPI, and the serial time between them.

use super::collected::Collected;
use super::scaled;
use crate::rows::RowId;
use crate::scan::extent::Extent;
use rustc_hash::FxHashMap;

/// At this many stretches, close ones are merged. That blurs only where a process's GPU work begins
/// and ends among them, by at most a 4,000th of the run.
const MAX_STRETCHES: usize = 1 << 15;

/// One region or MPI call, or several with the time between them.
#[derive(Clone, Copy, Default)]
struct Stretch {
    start: u64,
    end: u64,
    parallel: u64,
    communication: u64,
    not_collected: u64,
    /// The serial time in it that none of its regions follows.
    last_serial: u64,
    /// The row of its first region.
    row: Option<RowId>,
}

#[derive(Default)]
pub(crate) struct Regions {
    stretches: Vec<Stretch>,
    /// When the first region began.
    pub(super) first: Option<u64>,
    /// The serial time inside the stretches, by the region that came after it.
    serial_before: FxHashMap<RowId, u64>,
}

/// The times in and outside parallel regions. The rest was not collected.
#[derive(Default)]
pub(super) struct HostTime {
    pub(super) parallel: u64,
    pub(super) communication: u64,
    pub(super) serial: u64,
}

impl Regions {
    #[inline]
    pub(crate) fn add(&mut self, row: RowId, times: [u64; 2], collected: &Collected) {
        let [start, end] = times.map(|moment| collected.clip(moment));
        let not_collected = collected.paused(start, end);
        let parallel = end - start - not_collected;
        self.first = Some(self.first.map_or(start, |first| first.min(start)));
        let region = Stretch { start, end, parallel, not_collected, ..Stretch::default() };
        self.push(Stretch { row: Some(row), ..region }, collected);
    }

    /// Adds an MPI call that communicates or waits.
    pub(crate) fn add_communication(&mut self, times: [u64; 2], collected: &Collected) {
        let [start, end] = times.map(|moment| collected.clip(moment));
        let not_collected = collected.paused(start, end);
        let communication = end - start - not_collected;
        let call = Stretch { start, end, communication, not_collected, ..Stretch::default() };
        self.push(call, collected);
    }

    #[inline]
    fn push(&mut self, stretch: Stretch, collected: &Collected) {
        self.stretches.push(stretch);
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
                let most = most - kept.parallel;
                kept.communication =
                    kept.communication.saturating_add(next.communication).min(most);
                let most = most - kept.communication;
                kept.last_serial = kept.last_serial.saturating_add(next.last_serial).min(most);
                kept.row = kept.row.or(next.row);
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
                kept.last_serial += serial_until - kept.end;
                if let Some(row) = next.row {
                    let serial = self.serial_before.entry(row).or_default();
                    *serial = serial.saturating_add(std::mem::take(&mut kept.last_serial));
                }
                kept.last_serial += next.last_serial;
                kept.communication += next.communication;
                kept.row = kept.row.or(next.row);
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
                let [parallel, communication] = [stretch.parallel, stretch.communication].map(part);
                time.serial += end - start - parallel - communication - part(stretch.not_collected);
                time.parallel += parallel;
                time.communication += communication;
                reached = end;
            }
        }
        time.serial += collected.empty_until(reached, reached, to).saturating_sub(reached);
        time
    }

    /// Returns the serial time between the regions, by the region that came after it.
    pub(super) fn serial_before(mut self, collected: &Collected) -> FxHashMap<RowId, u64> {
        let mut since_region = 0;
        for two in self.stretches.windows(2).skip_while(|two| two[0].row.is_none()) {
            let (start, end) = (two[0].end, two[1].start);
            since_region += two[0].last_serial + (collected.empty_until(start, start, end) - start);
            if let Some(row) = two[1].row {
                let serial = self.serial_before.entry(row).or_default();
                *serial = serial.saturating_add(std::mem::take(&mut since_region));
            }
        }
        self.serial_before
    }
}
