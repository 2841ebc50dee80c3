//! Events are timed in ticks of a fast clock. This module converts them to `CLOCK_BOOTTIME`.

/// Holds a reading of the process's fast clock, whose rate is known only from [`Anchor`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);

/// Holds a reading of `CLOCK_BOOTTIME`, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nanos(pub u64);

/// Holds readings of both clocks at the same moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Anchor {
    /// The fast clock's reading.
    pub ticks: Ticks,
    /// The reading of `CLOCK_BOOTTIME`.
    pub nanos: Nanos,
}

impl Anchor {
    fn nanos_per_tick_to(self, later: Self) -> f64 {
        (later.nanos.0 - self.nanos.0) as f64 / (later.ticks.0 - self.ticks.0) as f64
    }
}

/// Converts ticks to nanoseconds, along straight lines between anchors and at the mean rate outside
/// them. More ticks never give fewer nanoseconds.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// The anchors, which increase strictly in both clocks.
    anchors: Vec<Anchor>,
}

impl Timeline {
    /// Returns whether it is time for another anchor. The intervals double up to a limit, so a tick
    /// is never far outside the anchors.
    pub fn is_anchor_due(&self, now: Nanos) -> bool {
        /// The kernel's adjustments of its clock do not show between two anchors that are this
        /// close.
        const LONGEST_GAP_NANOS: u64 = 100_000_000;

        let (Some(first), Some(last)) = (self.first(), self.last()) else { return true };
        let trusted = (last.nanos.0 - first.nanos.0).min(LONGEST_GAP_NANOS);
        now.0.saturating_sub(last.nanos.0) > trusted
    }

    /// Adds an anchor, unless it is not after the last one in both clocks.
    pub fn push(&mut self, anchor: Anchor) {
        if self.last().is_none_or(|last| last.ticks < anchor.ticks && last.nanos < anchor.nanos) {
            self.anchors.push(anchor);
        }
    }

    /// Makes the timeline go on at its mean rate until that moment, unless it ends later.
    pub fn extend_to(&mut self, nanos: Nanos) {
        if let [_, .., last] = self.anchors[..] {
            let ticks = nanos.0.saturating_sub(last.nanos.0) as f64 / self.nanos_per_tick();
            self.push(Anchor { ticks: Ticks(last.ticks.0.saturating_add(ticks as u64)), nanos });
        }
    }

    /// Returns the earliest anchor.
    pub fn first(&self) -> Option<Anchor> {
        self.anchors.first().copied()
    }

    /// Returns the latest anchor.
    pub fn last(&self) -> Option<Anchor> {
        self.anchors.last().copied()
    }

    /// Makes the timeline convert to a clock that is ahead by that much.
    pub fn advance(&mut self, nanos: u64) {
        let room = self.last().map_or(0, |last| u64::MAX - last.nanos.0);
        for anchor in &mut self.anchors {
            anchor.nanos.0 += nanos.min(room);
        }
    }

    /// Keeps about `limit` anchors, evenly spread, and both ends.
    pub fn sample(&mut self, limit: usize) {
        let (count, mut index) = (self.anchors.len(), 0usize..);
        let step = count.div_ceil(limit.max(1));
        self.anchors.retain(|_| index.next().is_some_and(|i| i % step == 0 || i + 1 == count));
        self.anchors.shrink_to_fit();
    }

    /// Bounds the memory of a long run: past `limit`, the older half loses every other anchor.
    pub fn thin(&mut self, limit: usize) {
        if self.anchors.len() > limit {
            let mut index = 0usize..;
            self.anchors.retain(|_| index.next().is_some_and(|i| i % 2 == 0 || i >= limit / 2));
        }
    }

    /// Returns the mean rate from the first anchor to the last.
    pub fn nanos_per_tick(&self) -> f64 {
        match self.anchors[..] {
            [first, .., last] => first.nanos_per_tick_to(last),
            _ => 1.0,
        }
    }

    /// Converts one reading.
    pub fn nanos(&self, ticks: Ticks) -> Nanos {
        self.line_at(ticks).nanos(ticks)
    }

    /// Returns the straight piece that covers `ticks`. It is valid until the next anchor is pushed.
    pub fn line_at(&self, ticks: Ticks) -> ClockLine {
        let next = self.anchors.partition_point(|anchor| anchor.ticks <= ticks);
        let before = next.checked_sub(1).map(|index| self.anchors[index]);
        let after = self.anchors.get(next).copied();
        let rate = match (before, after) {
            (Some(before), Some(after)) => before.nanos_per_tick_to(after),
            _ => self.nanos_per_tick(),
        };
        let first = before.map_or(0, |before| before.ticks.0);
        let length = after.map_or(u64::MAX, |after| after.ticks.0) - first;
        ClockLine { first, length, from: before.or(after).unwrap_or_default(), rate }
    }
}

/// Holds one straight piece of a [`Timeline`], which converts with no search. The default covers
/// nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockLine {
    first: u64,
    length: u64,
    from: Anchor,
    rate: f64,
}

impl ClockLine {
    /// Returns whether the piece is the right one for `ticks`.
    #[inline(always)]
    pub fn covers(&self, ticks: Ticks) -> bool {
        ticks.0.wrapping_sub(self.first) < self.length
    }

    #[inline(always)]
    fn elapsed(&self, ticks: Ticks) -> f64 {
        ticks.0.wrapping_sub(self.from.ticks.0) as i64 as f64 * self.rate
    }

    /// Converts a reading that the piece covers.
    #[inline]
    pub fn nanos(&self, ticks: Ticks) -> Nanos {
        Nanos(self.from.nanos.0.saturating_add_signed(self.elapsed(ticks) as i64))
    }

    /// Converts a reading that this process has made, which cannot overflow as a stored one might.
    #[inline(always)]
    pub fn live_nanos(&self, ticks: Ticks) -> Nanos {
        use std::arch::x86_64::{_mm_cvttsd_si64, _mm_set_sd};
        // SAFETY: every x86-64 processor has the instruction.
        let elapsed = unsafe { _mm_cvttsd_si64(_mm_set_sd(self.elapsed(ticks))) };
        Nanos(self.from.nanos.0.wrapping_add_signed(elapsed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timeline(anchors: impl IntoIterator<Item = (u64, u64)>) -> Timeline {
        let mut timeline = Timeline::default();
        for (ticks, nanos) in anchors {
            timeline.push(Anchor { ticks: Ticks(ticks), nanos: Nanos(nanos) });
        }
        timeline
    }

    #[test]
    fn conversion_follows_a_change_of_rate() {
        let timeline = timeline([(1000, 5000), (2000, 5500), (3000, 7000)]);
        let nanos = [0, 1000, 1500, 2500, 3000, 4000].map(|ticks| timeline.nanos(Ticks(ticks)).0);
        assert_eq!(nanos, [4000, 5000, 5250, 6250, 7000, 8000]);
    }

    #[test]
    fn conversion_never_runs_backwards() {
        let timeline = timeline([(100, 700), (200, 733), (190, 800), (300, 720), (407, 811)]);
        assert!((0..600).map(|ticks| timeline.nanos(Ticks(ticks))).is_sorted());
    }

    #[test]
    fn thinning_bounds_the_anchors_and_keeps_both_ends() {
        let mut timeline = timeline([]);
        for step in 1..1000 {
            timeline.push(Anchor { ticks: Ticks(step * 30), nanos: Nanos(step * 10) });
            timeline.thin(16);
            assert!(timeline.anchors.len() <= 16);
        }
        assert_eq!(timeline.first().map(|anchor| anchor.ticks), Some(Ticks(30)));
        assert_eq!(timeline.nanos(Ticks(15_000)), Nanos(5000));
    }
}
