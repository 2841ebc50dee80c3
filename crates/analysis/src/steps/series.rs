//! Keeps the times of one process's steps in bounded memory, and tells the warm-up and the slow
//! steps from the typical ones.

use super::timer::TimedStep;
use crate::answers::sum;
use crate::distribution::Distribution;
use std::cmp::Reverse;

/// The most steps that are listed one by one.
pub(super) const MAX_LISTED: usize = 10_000;
const MAX_WARM_UP: usize = 100;
/// Up to this many slow steps are counted exactly, and more from the histogram.
const MAX_LONGEST: usize = 64;
/// The number of typical steps that a slow one is compared with.
const TYPICAL_STEPS: usize = 8;
/// A slow step exceeds the median by all of these: a quarter of it, this time, and this many times
/// the distance from the lower quartile to the median, which no slow step can widen.
const LEAST_EXTRA_NANOS: u64 = 100_000;
const LEAST_EXTRA_SPREADS: u64 = 6;

#[derive(Default)]
pub(super) struct Series {
    pub(super) count: u64,
    pub(super) listed: Vec<TimedStep>,
    /// The times of the steps that are too late to be warm-up. `longest` has the longest of them.
    later: Distribution,
    longest: Vec<TimedStep>,
    /// No shorter step can be among the longest.
    least_of_longest: u64,
}

/// Holds what a process's steps were like.
pub(super) struct Verdict {
    pub(super) median: u64,
    pub(super) warm_up: Vec<TimedStep>,
    pub(super) steady: Distribution,
    /// The slowest of the steady steps that are slow, slowest first.
    pub(super) slowest: Vec<TimedStep>,
    pub(super) slow: u64,
    pub(super) slow_extra: u64,
}

impl Series {
    #[inline(always)]
    pub(super) fn add(&mut self, step: TimedStep) {
        self.count += 1;
        if self.listed.len() < MAX_LISTED {
            self.listed.push(step);
        }
        if self.count > MAX_WARM_UP as u64 {
            self.later.add(step.nanos());
            if step.nanos() > self.least_of_longest {
                self.add_long(step);
            }
        }
    }

    #[cold]
    fn add_long(&mut self, step: TimedStep) {
        self.longest.push(step);
        if self.longest.len() >= 4 * MAX_LONGEST {
            let by_time = |step: &TimedStep| Reverse(step.nanos());
            let least = self.longest.select_nth_unstable_by_key(MAX_LONGEST, by_time).1;
            self.least_of_longest = least.nanos();
            self.longest.truncate(MAX_LONGEST);
        }
    }

    /// Judges the steps. `may_warm_up` is false if they do not begin with the process's first.
    pub(super) fn verdict(&self, may_warm_up: bool) -> Verdict {
        let first = &self.listed[..self.listed.len().min(MAX_WARM_UP)];
        let with_later = |steps: &[TimedStep]| {
            let mut times = self.later.clone();
            steps.iter().for_each(|step| _ = times.add(step.nanos()));
            times
        };
        let all = with_later(first);
        let [quartile, median] = [25, 50].map(|percent| all.percentile(percent).unwrap_or(0));
        let spreads = (median - quartile).saturating_mul(LEAST_EXTRA_SPREADS);
        let limit = median.saturating_add(spreads.max(median / 4).max(LEAST_EXTRA_NANOS));

        let is_slow = |step: &&TimedStep| step.nanos() > limit;
        let warm_up = first.iter().take_while(|step| may_warm_up && is_slow(step)).count();
        let (warm_up, rest) = first.split_at(warm_up);
        let steady = with_later(rest);
        let mut slowest: Vec<_> =
            rest.iter().chain(&self.longest).filter(is_slow).copied().collect();
        slowest.sort_by_key(|step| (Reverse(step.nanos()), step.number));
        let (slow, slow_nanos) = if self.least_of_longest > limit {
            steady.above(limit)
        } else {
            (slowest.len() as u64, sum(slowest.iter().map(TimedStep::nanos)))
        };
        let has_extra = slow > 0 || !warm_up.is_empty();
        let median = has_extra.then(|| self.exact_median()).flatten().unwrap_or(median);
        let slow_extra = slow_nanos.saturating_sub(slow.saturating_mul(median));
        Verdict { median, warm_up: warm_up.to_vec(), steady, slowest, slow, slow_extra }
    }

    /// Returns the median without the histogram's error, if every step is listed.
    fn exact_median(&self) -> Option<u64> {
        let mut times: Vec<u64> = self.listed.iter().map(TimedStep::nanos).collect();
        let middle = times.len().checked_sub(1).filter(|_| times.len() as u64 == self.count)? / 2;
        Some(*times.select_nth_unstable(middle).1)
    }

    /// Returns a few steady steps whose times are nearest to the median.
    pub(super) fn typical(&self, verdict: &Verdict) -> Vec<TimedStep> {
        let mut steps = self.listed[verdict.warm_up.len()..].to_vec();
        let count = TYPICAL_STEPS.min(steps.len().div_ceil(2));
        if count < steps.len() {
            steps.select_nth_unstable_by_key(count, |step| step.nanos().abs_diff(verdict.median));
        }
        steps.truncate(count);
        steps
    }
}
