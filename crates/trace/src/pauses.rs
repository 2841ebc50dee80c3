//! Keeps the times in which a process was not traced, in bounded memory.

use crate::Process;
use rocprof_record::Nanos;
use rocprof_record::definition::Pause;

/// At this many pauses, those that are closest to each other are joined.
const MAX_PAUSES: usize = 1 << 13;
/// The end of a pause that has not ended.
const OPEN: u64 = u64::MAX;

/// Holds the start and the end of each pause, in order and with no overlap.
#[derive(Default)]
pub(crate) struct Pauses(Vec<[u64; 2]>);

impl Pauses {
    pub(crate) fn add(&mut self, Pause { start: Nanos(start), end: Nanos(end) }: Pause) {
        let mut pause = [start, if end == 0 { OPEN } else { end.max(start) }];
        while let Some([start, end]) = self.0.pop_if(|last| last[1] >= pause[0]) {
            pause = [pause[0].min(start), if end == OPEN { pause[1] } else { pause[1].max(end) }];
        }
        self.0.push(pause);
        if self.0.len() >= MAX_PAUSES {
            self.join_closest();
        }
    }

    /// Joins at least half of the pauses to the one before. The time between the two then counts
    /// as paused, which hides a conclusion but never leads to a false one.
    fn join_closest(&mut self) {
        let mut distances: Vec<_> = self.0.windows(2).map(|two| two[1][0] - two[0][1]).collect();
        let median = *distances.select_nth_unstable(MAX_PAUSES / 2).1;
        self.0.dedup_by(|next, kept| {
            let is_close = next[0] - kept[1] <= median;
            if is_close {
                kept[1] = next[1];
            }
            is_close
        });
    }
}

impl Process {
    /// Returns the start and the end of each time in which some or all threads were not traced, in
    /// order, on the clock of [`Event::times`](crate::Event::times).
    pub fn pauses(&self) -> impl Iterator<Item = [Nanos; 2]> {
        let shift = |moment: u64| Nanos(moment.saturating_add(self.catalog.clock_offset));
        self.catalog.pauses.0.iter().map(move |pause| pause.map(shift))
    }

    /// Returns when the library was loaded, on the same clock, if the trace says so.
    pub fn loaded(&self) -> Option<Nanos> {
        let since = self.catalog.collection?.since.0;
        (since > 0).then(|| Nanos(since.saturating_add(self.catalog.clock_offset)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(stored: impl IntoIterator<Item = [u64; 2]>) -> Vec<[u64; 2]> {
        let mut pauses = Pauses::default();
        for [start, end] in stored {
            pauses.add(Pause { start: Nanos(start), end: Nanos(end) });
        }
        pauses.0
    }

    #[test]
    fn a_pause_that_has_ended_replaces_the_open_one() {
        let stored = [[10, 0], [10, 20], [30, 0], [25, 40], [50, 0]];
        assert_eq!(pauses(stored), [[10, 20], [25, 40], [50, OPEN]]);
    }

    #[test]
    fn of_too_many_pauses_the_closest_are_joined_and_none_is_lost() {
        let count = 4 * MAX_PAUSES as u64;
        let start = |index: u64| 1 + index * 10 + index / 8 * 1000;
        let kept = pauses((0..count).map(|index| [start(index), start(index) + 5]));
        assert!(kept.len() < MAX_PAUSES && kept.iter().all(|[start, end]| end - start < 80));
        let is_kept = |at| kept[kept.partition_point(|pause| pause[1] < at + 5)][0] <= at;
        assert!((0..count).map(start).all(is_kept));
    }
}
