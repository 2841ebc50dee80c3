//! Converts a GPU's ticks to nanoseconds without calling the runtime.
//!
//! ROCr converts along a straight line, which it fits anew with a system call 16 times a second.
//! We copy that line by converting two ticks, and the drain copies it again before it gets old. So
//! a thread of the program that records kernels makes no system call.

use crate::agents::Agent;
use crate::calls::real;
use crate::interval::Interval;
use crate::runtime::Runtime;
use hsa_sys::*;
use rocprof_core::clock;
use rocprof_os::lock;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A line is fitted at most this far ahead, and is used for at most this long after that.
const HORIZON_NANOS: f64 = 50e6;
/// A young line's slope is uncertain, so its horizon is at most this share of its length.
const HORIZON_SHARE: u64 = 8;

pub(crate) struct GpuClock {
    pub(super) agent: hsa_agent_t,
    line: Mutex<ClockLine>,
    /// Whether the line was asked for since the drain last fitted it.
    is_used: AtomicBool,
}

/// The conversion of the ticks from `first` to `last` to nanoseconds. The default covers no tick.
#[derive(Clone, Copy, Default)]
pub(super) struct ClockLine {
    first: u64,
    last: u64,
    anchor_tick: u64,
    anchor_nanos: u64,
    nanos_per_tick: f64,
}

impl ClockLine {
    #[inline(always)]
    pub(super) fn covers(&self, ticks: Interval) -> bool {
        self.first <= ticks.start && ticks.end <= self.last
    }

    #[inline(always)]
    pub(super) fn nanos(&self, tick: u64) -> u64 {
        let elapsed = tick.wrapping_sub(self.anchor_tick) as i64 as f64 * self.nanos_per_tick;
        self.anchor_nanos.wrapping_add_signed(elapsed as i64)
    }

    fn through([first, first_nanos]: [u64; 2], [anchor_tick, anchor_nanos]: [u64; 2]) -> Self {
        let ticks = (anchor_tick - first).max(1);
        let nanos_per_tick = anchor_nanos.saturating_sub(first_nanos) as f64 / ticks as f64;
        let line = Self { first, last: anchor_tick, anchor_tick, anchor_nanos, nanos_per_tick };
        Self { last: anchor_tick.saturating_add(line.horizon_ticks()), ..line }
    }

    fn horizon_ticks(&self) -> u64 {
        let longest = (HORIZON_NANOS / self.nanos_per_tick) as u64;
        longest.min((self.anchor_tick - self.first) / HORIZON_SHARE)
    }
}

impl GpuClock {
    /// Returns a GPU's clock. Another kind of agent runs no kernel that we time, and gets the clock
    /// of the first GPU.
    pub(crate) fn of(runtime: &Runtime, agent: &Agent) -> &'static Self {
        let new =
            |gpu: &Agent| Self { agent: gpu.handle, line: Mutex::default(), is_used: false.into() };
        let clocks: &Vec<Self> = runtime.state(|| runtime.agents.gpus().map(new).collect());
        clocks.iter().find(|clock| clock.agent.handle == agent.handle.handle).unwrap_or(&clocks[0])
    }

    /// Returns a line that covers those ticks, or `None` if the runtime has shut down.
    #[inline(never)]
    pub(super) fn line_for(&self, runtime: &Runtime, ticks: Interval) -> Option<ClockLine> {
        if !self.is_used.load(Relaxed) {
            self.is_used.store(true, Relaxed);
        }
        let line = *lock(&self.line);
        if line.covers(ticks) {
            return Some(line);
        }
        let first = if line.first == 0 { ticks.start } else { line.first.min(ticks.start) };
        self.fit(runtime, first, ticks.end.max(line.anchor_tick))
    }

    /// Fits the line a little ahead of the present, if it is in use and getting old.
    pub(crate) fn refresh(&self, runtime: &Runtime) {
        let (line, now) = (*lock(&self.line), clock::boottime().0);
        let age = now.wrapping_sub(line.anchor_nanos) as i64 as f64;
        if line.nanos_per_tick > 0.0
            && age > -HORIZON_NANOS / 2.0
            && self.is_used.swap(false, Relaxed)
        {
            let present =
                line.anchor_tick.saturating_add_signed((age / line.nanos_per_tick) as i64);
            let ahead = present.saturating_add(line.horizon_ticks());
            self.fit(runtime, line.first, ahead.max(line.anchor_tick));
        }
    }

    #[cold]
    fn fit(&self, runtime: &Runtime, first: u64, anchor: u64) -> Option<ClockLine> {
        let point = |tick| {
            let mut timestamp = 0;
            // SAFETY: the runtime checks the agent, and `timestamp` is valid for writing.
            let status = unsafe {
                real::hsa_amd_profiling_convert_tick_to_system_domain(
                    self.agent,
                    tick,
                    &mut timestamp,
                )
            };
            (status == HSA_STATUS_SUCCESS).then(|| [tick, runtime.to_nanos(timestamp)])
        };
        // The later tick goes first, since it is the one that can make ROCr fit its line anew.
        let anchor = point(anchor)?;
        let line = ClockLine::through(point(first)?, anchor);
        // Faulty firmware has written ticks far in the future. Their line would never be renewed.
        if line.anchor_nanos < clock::boottime().0 + 2 * HORIZON_NANOS as u64 {
            *lock(&self.line) = line;
        }
        Some(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_reaches_an_eighth_of_its_length_ahead_and_at_most_the_horizon() {
        let young = ClockLine::through([1000, 5000], [1800, 37_000]);
        assert_eq!([1000, 1400, 1900].map(|tick| young.nanos(tick)), [5000, 21_000, 41_000]);
        assert!(
            young.covers(Interval { start: 1000, end: 1900 })
                && !young.covers(Interval { start: 1000, end: 1901 })
                && !young.covers(Interval { start: 999, end: 1000 })
        );

        let old = ClockLine::through([1, 40], [1_000_000_001, 40_000_000_040]);
        assert_eq!(old.nanos(old.last) - old.anchor_nanos, HORIZON_NANOS as u64);

        let point = ClockLine::through([7, 70], [7, 70]);
        assert!(
            point.covers(Interval { start: 7, end: 7 })
                && !point.covers(Interval { start: 7, end: 8 })
                && point.nanos(7) == 70
        );
    }
}
