//! Measures how much of a sample or a span lies in some stretches of one thread's time.

#[derive(Clone, Copy)]
struct Stretch {
    start: u64,
    end: u64,
    /// The time that counts in this stretch and in all earlier ones.
    total: u64,
}

/// Holds stretches that follow each other.
#[derive(Clone, Default)]
pub(crate) struct Stretches(Vec<Stretch>);

impl Stretches {
    /// Returns the union of some stretches, each of which is a start and an end.
    pub(crate) fn of(stretches: &[[u64; 2]]) -> Self {
        let (mut sorted, mut union) = (stretches.to_vec(), Self::default());
        sorted.sort_unstable();
        for [start, end] in sorted {
            let start = start.max(union.0.last().map_or(0, |last| last.end));
            union.push(start, end, end.saturating_sub(start));
        }
        union
    }

    /// Adds a later stretch, of which `nanos` count. They are taken to be spread evenly over it.
    pub(crate) fn push(&mut self, start: u64, end: u64, nanos: u64) {
        if start < end {
            let total = self.0.last().map_or(0, |last| last.total).saturating_add(nanos);
            self.0.push(Stretch { start, end, total });
        }
    }

    /// Returns the time that counts in the whole stretches before a moment, and in the part of the
    /// next.
    fn before(&self, moment: u64) -> (u64, f64) {
        let index = self.0.partition_point(|stretch| stretch.end <= moment);
        let whole = self.0[..index].last().map_or(0, |stretch| stretch.total);
        let part = self.0.get(index).map_or(0.0, |Stretch { start, end, total }| {
            (total - whole) as f64 * moment.saturating_sub(*start) as f64 / (end - start) as f64
        });
        (whole, part)
    }

    /// Returns the share of the time from `start` to `end` that counts. The two may be equal.
    pub(crate) fn share_of(&self, start: u64, end: u64) -> f64 {
        let length = end.saturating_sub(start).max(1);
        let [from, to] = [start, start.saturating_add(length)].map(|moment| self.before(moment));
        (((to.0 - from.0) as f64 + to.1 - from.1) / length as f64).clamp(0.0, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_counts_only_inside_a_stretch_and_overlaps_count_once() {
        let mut stretches = Stretches::of(&[[15, 30], [10, 20], [16, 18]]);
        stretches.push(100, 200, 25);
        let times = [[9, 9], [10, 10], [30, 30], [0, 40], [150, 150], [20, 120]];
        let shares = times.map(|[start, end]| stretches.share_of(start, end));
        assert_eq!(shares, [0.0, 1.0, 0.0, 0.5, 0.25, 0.15]);
    }
}
