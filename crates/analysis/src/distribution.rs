//! Estimates the quantiles of durations with a histogram, without keeping the durations.
//!
//! A duration's bucket is the top bits of its `f32`: the exponent, and as much of the fraction as
//! the resolution takes. So buckets are equally wide relative to what they hold.

use crate::answers::Times;
use rocprof_trace::Durations;

/// Up to this many durations are kept as they are.
const EXACT: usize = 32;
/// The number of spare buckets that are added at each end when the histogram grows.
const SPARE_BUCKETS: u32 = 8;
const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// How many low bits of an `f32` a bucket ignores.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Resolution(u32);

impl Default for Resolution {
    /// Returns the resolution that has 64 buckets between a duration and its double.
    fn default() -> Self {
        Self(FRACTION_BITS - 6)
    }
}

impl Resolution {
    pub(crate) fn halved(self) -> Self {
        Self(self.0 + 1)
    }

    /// Returns how far a quantile can be from the true one, as a fraction of it.
    pub(crate) fn error(self) -> f64 {
        match self.0.checked_sub(FRACTION_BITS) {
            None => 0.5 / f64::from(1u32 << (FRACTION_BITS - self.0)),
            Some(exponent_bits) => (2f64.powi(1 << exponent_bits) - 1.0) / 2.0,
        }
    }

    #[inline(always)]
    fn bucket(self, nanos: u64) -> u32 {
        (nanos.clamp(1, i64::MAX as u64) as i64 as f32).to_bits() >> self.0
    }

    fn middle(self, bucket: u32) -> u64 {
        let [low, high] = [bucket, bucket + 1].map(|edge| f32::from_bits(edge << self.0));
        f64::midpoint(low.into(), high.into()).round() as u64
    }
}

#[derive(Clone, Default)]
pub(crate) struct Distribution {
    totals: Durations,
    min: u64,
    /// Whether some durations were added only as totals, which leaves the minimum and the quantiles
    /// unknown.
    is_partial: bool,
    resolution: Resolution,
    /// The durations themselves, until there are more than [`EXACT`].
    few: Vec<u64>,
    first_bucket: u32,
    buckets: Vec<u64>,
}

impl Distribution {
    pub(crate) fn new(resolution: Resolution) -> Self {
        Self { resolution, ..Self::default() }
    }

    pub(crate) fn count(&self) -> u64 {
        self.totals.count
    }

    pub(crate) fn sum(&self) -> u64 {
        self.totals.sum
    }

    /// Adds a duration, and returns by how many buckets the histogram has grown.
    #[inline(always)]
    pub(crate) fn add(&mut self, nanos: u64) -> usize {
        self.min = if self.totals.count == 0 { nanos } else { self.min.min(nanos) };
        self.totals.merge(Durations::of(nanos));
        let index = self.resolution.bucket(nanos).wrapping_sub(self.first_bucket);
        match self.buckets.get_mut(index as usize) {
            Some(count) => *count += 1,
            None => return self.add_outside_buckets(nanos),
        }
        0
    }

    pub(crate) fn add_totals(&mut self, totals: Durations) {
        self.totals.merge(totals);
        self.is_partial = true;
    }

    /// Adds the durations of another, whose resolution must not be coarser. Returns by how many
    /// buckets the histogram has grown.
    pub(crate) fn merge(&mut self, other: &Self) -> usize {
        if other.is_partial {
            self.add_totals(other.totals);
            return 0;
        } else if other.buckets.is_empty() {
            return other.few.iter().map(|&nanos| self.add(nanos)).sum();
        }
        self.min = if self.totals.count == 0 { other.min } else { self.min.min(other.min) };
        self.totals.merge(other.totals);
        let (resolution, before) = (self.resolution, self.buckets.len());
        let reach = self.first_bucket..self.first_bucket + before as u32;
        if [self.min, self.totals.max].iter().any(|&end| !reach.contains(&resolution.bucket(end))) {
            self.spread_over(resolution, SPARE_BUCKETS);
        }
        for nanos in std::mem::take(&mut self.few) {
            self.buckets[(resolution.bucket(nanos) - self.first_bucket) as usize] += 1;
        }
        let shift = resolution.0 - other.resolution.0;
        for (bucket, count) in (other.first_bucket..).zip(&other.buckets).filter(|pair| *pair.1 > 0)
        {
            self.buckets[((bucket >> shift) - self.first_bucket) as usize] += count;
        }
        self.buckets.len().saturating_sub(before)
    }

    /// Returns the number and the sum of the durations that exceed a limit, within the resolution.
    pub(crate) fn above(&self, limit: u64) -> (u64, u64) {
        let middles = (self.first_bucket..).map(|bucket| self.resolution.middle(bucket));
        let all = self
            .buckets
            .iter()
            .copied()
            .zip(middles)
            .chain(self.few.iter().map(|&nanos| (1, nanos)));
        all.filter(|&(_, nanos)| nanos > limit).fold((0, 0), |(counts, sum), (count, nanos)| {
            (counts + count, sum.saturating_add(nanos.saturating_mul(count)))
        })
    }

    #[cold]
    fn add_outside_buckets(&mut self, nanos: u64) -> usize {
        let before = self.buckets.len();
        if before == 0 && self.few.len() < EXACT {
            self.few.push(nanos);
            return 0;
        }
        self.spread_over(self.resolution, SPARE_BUCKETS);
        for nanos in std::mem::take(&mut self.few).into_iter().chain([nanos]) {
            self.buckets[(self.resolution.bucket(nanos) - self.first_bucket) as usize] += 1;
        }
        self.buckets.len().saturating_sub(before)
    }

    /// Moves the counts to buckets that reach from the shortest duration to the longest.
    fn spread_over(&mut self, resolution: Resolution, spare: u32) {
        let first = resolution.bucket(self.min).saturating_sub(spare);
        let mut buckets =
            vec![0; (resolution.bucket(self.totals.max) + spare - first + 1) as usize];
        for (bucket, &count) in (self.first_bucket..).zip(&self.buckets).filter(|pair| *pair.1 > 0)
        {
            buckets[((bucket >> (resolution.0 - self.resolution.0)) - first) as usize] += count;
        }
        (self.resolution, self.first_bucket, self.buckets) = (resolution, first, buckets);
    }

    /// Changes to a coarser resolution, and returns the new number of buckets.
    pub(crate) fn coarsen(&mut self, resolution: Resolution) -> usize {
        if self.buckets.is_empty() {
            self.resolution = resolution
        } else {
            self.spread_over(resolution, 0)
        }
        self.buckets.len()
    }

    /// Returns the shortest duration that this percentage of all durations do not exceed.
    pub(crate) fn percentile(&self, percent: u64) -> Option<u64> {
        if self.is_partial {
            return None;
        }
        let mut rank = self.totals.count.saturating_mul(percent).div_ceil(100).checked_sub(1)?;
        if self.buckets.is_empty() {
            return Some(*self.few.clone().select_nth_unstable(rank as usize).1);
        }
        let index = self.buckets.iter().position(|&count| {
            let is_here = rank < count;
            rank = rank.saturating_sub(count);
            is_here
        })?;
        Some(
            self.resolution
                .middle(self.first_bucket + index as u32)
                .clamp(self.min, self.totals.max),
        )
    }

    pub(crate) fn times(&self) -> Times {
        Times {
            count: self.totals.count,
            total_ns: self.totals.sum,
            mean_ns: self.totals.sum.checked_div(self.totals.count).unwrap_or(0),
            min_ns: (self.totals.count > 0 && !self.is_partial).then_some(self.min),
            median_ns: self.percentile(50),
            p99_ns: self.percentile(99),
            max_ns: self.totals.max,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::hash::{DefaultHasher, Hasher};

    fn scattered(count: usize, orders: u64) -> Vec<u64> {
        let mut random = DefaultHasher::new();
        let mut next = || {
            random.write_u8(0);
            random.finish()
        };
        (0..count).map(|_| (next() >> (63 - next() % orders)).max(1)).collect()
    }

    #[track_caller]
    fn assert_within(error: f64, distribution: &Distribution, mut durations: Vec<u64>) {
        durations.sort_unstable();
        for percent in 1..=100 {
            let truth = durations[(durations.len() * percent).div_ceil(100) - 1];
            let found = distribution.percentile(percent as u64).unwrap();
            let allowed = if error == 0.0 { 0.0 } else { 1.0 + truth as f64 * (error + 1e-6) };
            assert!(found.abs_diff(truth) as f64 <= allowed, "p{percent}: {found}, not {truth}");
        }
    }

    #[test]
    fn quantiles_are_exact_for_a_few_durations_and_within_the_stated_error_for_many() {
        for (count, orders) in [(1, 30), (EXACT, 30), (EXACT + 1, 30), (9000, 20), (9000, 63)] {
            let (durations, mut distribution) = (scattered(count, orders), Distribution::default());
            for &nanos in durations.iter() {
                distribution.add(nanos);
            }
            let error = if count > EXACT { Resolution::default().error() } else { 0.0 };
            assert_within(error, &distribution, durations);
        }
        assert!(Resolution::default().error() < 0.008);
    }

    #[test]
    fn merged_parts_have_the_times_of_the_whole() {
        for resolution in [Resolution::default(), Resolution::default().halved()] {
            let (mut whole, mut merged) =
                (Distribution::new(resolution), Distribution::new(resolution));
            for (count, orders) in [(5, 10), (20, 40), (900, 20), (3, 50), (900, 30)] {
                let mut part = Distribution::default();
                for nanos in scattered(count, orders) {
                    part.add(nanos);
                    whole.add(nanos);
                }
                merged.merge(&part);
                let facts = |of: &Distribution| {
                    (of.min, of.sum(), Vec::from_iter((1..=100).map(|it| of.percentile(it))))
                };
                assert_eq!(facts(&merged), facts(&whole));
            }
        }
    }

    #[test]
    fn coarser_buckets_are_fewer_and_keep_their_own_error() {
        let (mut durations, mut distribution) = (Vec::new(), Distribution::default());
        let (mut resolution, mut buckets) = (Resolution::default(), usize::MAX);
        for more in scattered(8000, 30).chunks(1000) {
            for &nanos in more.iter() {
                distribution.add(nanos);
            }
            durations.extend(more);
            resolution = resolution.halved();
            let left = distribution.coarsen(resolution);
            assert!(left < std::mem::replace(&mut buckets, left));
            assert_within(resolution.error(), &distribution, durations.clone());
        }
    }
}
