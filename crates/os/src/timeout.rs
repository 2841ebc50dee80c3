//! A timeout that does not count the time for which the process was stopped.
//!
//! The monotonic clock runs on during `SIGSTOP`, at a debugger's breakpoint and in a frozen cgroup,
//! but the thread that is being waited for does not. No clock tells that time apart. So the waiter
//! checks often, and a long gap between two of its checks counts as a short one.

use std::time::{Duration, Instant};

/// The longest that a waiter should sleep between two checks.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// The most that is counted between two checks.
const LONGEST_GAP: Duration = Duration::from_millis(100);

/// A limit on the time spent waiting. It must be checked at least every 100 ms, or it runs slow.
#[derive(Clone, Copy, Debug)]
pub struct Timeout {
    limit: Duration,
    counted: Duration,
    last_check: Instant,
}

impl Timeout {
    /// Starts counting now.
    pub fn new(limit: Duration) -> Self {
        Self { limit, counted: Duration::ZERO, last_check: Instant::now() }
    }

    /// Starts again from zero, as when the awaited thread has made progress.
    pub fn restart(&mut self) {
        *self = Self::new(self.limit);
    }

    /// Returns the time that has been counted so far.
    pub fn elapsed(&mut self) -> Duration {
        self.count_until(Instant::now())
    }

    /// Returns whether the limit has been reached.
    pub fn has_expired(&mut self) -> bool {
        self.elapsed() >= self.limit
    }

    /// Returns how long to block before the next check, or `None` if the limit has been reached.
    pub fn next_sleep(&mut self) -> Option<Duration> {
        let left = self.limit.saturating_sub(self.elapsed());
        (!left.is_zero()).then(|| left.min(LONGEST_SLEEP))
    }

    fn count_until(&mut self, now: Instant) -> Duration {
        let gap = now.duration_since(std::mem::replace(&mut self.last_check, now));
        self.counted += gap.min(LONGEST_GAP);
        self.counted
    }
}

/// Polls `is_done`, for waits that are rare and mostly short. Returns false if the timeout expires.
/// Time for which the process was stopped does not count.
pub fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let mut timeout = Timeout::new(timeout);
    while !is_done() {
        let Some(longest) = timeout.next_sleep() else { return false };
        std::thread::sleep((timeout.elapsed() / 8).max(Duration::from_micros(50)).min(longest));
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sleeps_count_in_full_and_a_stop_of_an_hour_counts_as_one_gap() {
        let mut timeout = Timeout::new(Duration::from_secs(1));
        let mut pass = |time| timeout.count_until(timeout.last_check + time);
        assert_eq!(pass(LONGEST_SLEEP), LONGEST_SLEEP);
        assert_eq!(pass(Duration::from_secs(3600)), LONGEST_SLEEP + LONGEST_GAP);
        assert_eq!(timeout.next_sleep(), Some(LONGEST_SLEEP));
        for _ in 0..17 {
            timeout.count_until(timeout.last_check + LONGEST_SLEEP);
        }
        assert!(timeout.has_expired() && timeout.next_sleep().is_none());
    }
}
