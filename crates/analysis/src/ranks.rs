//! Computes how times differ between the ranks of a job.

use crate::answers::{ProcessInfo, Ranks, Spread, sum};
use crate::rows::Rows;

/// Accumulates one time from each rank.
#[derive(Default)]
pub(crate) struct OverRanks {
    seen: u64,
    sum: u128,
    min: u64,
    max: u64,
    max_rank: u32,
}

impl OverRanks {
    pub(crate) fn add(&mut self, rank: u32, nanos: u64) {
        self.min = if self.seen == 0 { nanos } else { self.min.min(nanos) };
        if self.seen == 0 || nanos > self.max {
            (self.max, self.max_rank) = (nanos, rank);
        }
        self.seen += 1;
        self.sum += u128::from(nanos);
    }

    /// Returns the spread over that many ranks. A rank that was not added counts as zero.
    pub(crate) fn spread(&self, ranks: u64) -> Spread {
        Spread {
            min_ns: if self.seen < ranks { 0 } else { self.min },
            mean_ns: (self.sum / u128::from(ranks.max(1))) as u64,
            max_ns: self.max,
            max_rank: self.max_rank,
        }
    }
}

/// Compares the ranks, or returns `None` unless there are several. The processes must be in the
/// order of their ranks.
pub(crate) fn compare(processes: &[ProcessInfo], rows: &Rows, top: usize) -> Option<Ranks> {
    let [mut start, mut end, mut elapsed, mut gpu_busy]: [OverRanks; 4] = Default::default();
    let mut count = 0;
    for same in processes.chunk_by(|one, next| one.rank == next.rank) {
        let Some(rank) = same[0].rank else { continue };
        count += 1;
        let active = || same.iter().filter(|process| process.records > 0);
        let first = active().map(|process| process.start_ns).min().unwrap_or(0);
        let last = active().map(|process| process.end_ns).max().unwrap_or(0);
        start.add(rank, first);
        end.add(rank, last);
        elapsed.add(rank, last.saturating_sub(first));
        gpu_busy.add(rank, sum(same.iter().map(|process| process.gpu_busy_ns)));
    }
    let [start, end, elapsed, gpu_busy] =
        [start, end, elapsed, gpu_busy].map(|of| of.spread(count));
    (count > 1).then(|| Ranks {
        count,
        start,
        end,
        elapsed,
        gpu_busy,
        imbalances: rows.imbalances(top, count),
    })
}
