//! Decides how long the drain sleeps between sweeps.

use std::time::{Duration, Instant};

/// A published record reaches the sink within this time, plus that of a sweep.
const LONGEST_PERIOD: Duration = Duration::from_millis(50);
const SHORTEST_PERIOD: Duration = Duration::from_micros(10);

pub(super) struct Pace {
    period: Duration,
    last_sweep: Instant,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self { period: SHORTEST_PERIOD, last_sweep: now }
    }

    /// Returns the sleep that aims the next sweep at a `load` of one. The pace rises at once, and
    /// falls by steps, since a lull is often short.
    pub(super) fn next_sleep(&mut self, began: Instant, ended: Instant, load: f64) -> Duration {
        let gathering = began.duration_since(std::mem::replace(&mut self.last_sweep, began));
        let ideal =
            Duration::try_from_secs_f64(gathering.as_secs_f64() / load).unwrap_or(Duration::MAX);
        self.period = ideal.min(self.period * 2).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        self.period.saturating_sub(ended.duration_since(began))
    }

    pub(super) fn is_slowest(&self) -> bool {
        self.period == LONGEST_PERIOD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_settles_where_the_load_is_one_and_grows_when_idle() {
        let mut now = Instant::now();
        let mut pace = Pace::new(now);
        let mut sleep = SHORTEST_PERIOD;
        for _ in 0..20 {
            now += sleep;
            sleep = pace.next_sleep(now, now, sleep.as_secs_f64() / 1e-3);
        }
        assert!(sleep.abs_diff(Duration::from_millis(1)) < Duration::from_micros(1), "{sleep:?}");

        for _ in 0..6 {
            assert!(!pace.is_slowest());
            now += pace.next_sleep(now, now, 0.0);
        }
        assert!(pace.is_slowest());
    }
}
