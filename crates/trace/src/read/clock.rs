//! Puts the processes of a run on one clock.
//!
//! Records are in `CLOCK_BOOTTIME`, which is exact within a host and means nothing between hosts.
//! So each boot of a host is moved as a whole, by when `CLOCK_REALTIME` says that it began.

use super::Process;
use rocprof_record::Nanos;
use rustc_hash::FxHashMap;

/// Processes that disagree on their host's boot by less than this saw its real time corrected.
const SAME_BOOT_NANOS: u64 = 1_000_000_000;

impl Process {
    /// Returns how far the shared clock is ahead of the `CLOCK_BOOTTIME` of the process's host.
    pub fn clock_offset(&self) -> u64 {
        self.catalog.clock_offset
    }

    /// Returns when the process's host booted, in nanoseconds of its `CLOCK_REALTIME`.
    pub fn booted(&self) -> Option<i64> {
        self.catalog.booted
    }
}

/// Moves all processes to the shared clock, and returns when the first of them began.
pub(super) fn share_clock(processes: &mut [Process]) -> Nanos {
    let boots_seen =
        processes.iter().map(|process| (&*process.metadata.host, process.catalog.booted));
    let offsets = offsets(boots_seen);
    for (process, offset) in processes.iter_mut().zip(offsets) {
        process.catalog.clock_offset = offset;
        process.catalog.timeline.advance(offset);
    }
    let starts = processes.iter().filter_map(|process| process.catalog.timeline.first());
    starts.map(|anchor| anchor.nanos).min().unwrap_or_default()
}

/// Takes each process's host and boot time, and returns how much later than the earliest each boot
/// was.
fn offsets<'a>(boots_seen: impl Iterator<Item = (&'a str, Option<i64>)>) -> Vec<u64> {
    let mut known: FxHashMap<&str, Vec<i64>> = FxHashMap::default();
    let agreed = |(host, booted): (&'a str, Option<i64>)| {
        let (booted, boots) = (booted?, known.entry(host).or_default());
        let same = boots.iter().copied().find(|boot| boot.abs_diff(booted) < SAME_BOOT_NANOS);
        if same.is_none() {
            boots.push(booted);
        }
        same.or(Some(booted))
    };
    let boots: Vec<Option<i64>> = boots_seen.map(agreed).collect();
    let earliest = boots.iter().flatten().copied().min().unwrap_or(0);
    boots.iter().map(|boot| boot.map_or(0, |boot| boot.abs_diff(earliest))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_boot_of_a_host_moves_as_a_whole() {
        let hour = 3_600_000_000_000;
        let boots_seen = [("a", 900), ("b", 100), ("a", 950), ("b", 80), ("a", hour + 100)];
        let boots_seen = boots_seen.into_iter().map(|(host, boot)| (host, Some(boot)));
        assert_eq!(offsets(boots_seen.chain([("c", None)])), [800, 0, 800, 0, hour as u64, 0]);
    }
}
