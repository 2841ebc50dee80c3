//! Decides when the program's threads take a share of the drain's work, by packing their own records.
//!
//! While the drain has a core to itself and keeps up, its work costs the program nothing. So the
//! threads pack in only two cases, which both need several busy threads:
//!
//! - They occupy every core. The drain then runs in place of one of them, for which all its team
//!   waits at the next barrier. It is cheaper for each to pack its own records at the same moment.
//! - They keep finding their rings full. Each then empties its own ring and does not wait.
//!
//! They stop while the sink falls behind. The drain's speed then holds them back, and the thread
//! that writes the file gets a core while they wait.

use crate::sink::{Sink, WhenFull};
use crate::thread::{Duty, Process, ThreadShared};
use rocprof_os::{is_memory_exhausted, lock};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The decision is renewed this often. No ring is left to its thread for twice as long.
pub(super) const INTERVAL: Duration = Duration::from_millis(25);
/// A thread is busy if it records this many words a second, which the drain packs in a thousandth of
/// a second.
const BUSY_RATE: f64 = 4e5;
/// A single delay of the drain fills each ring once, and says nothing about its speed.
const FULL_RINGS_PER_THREAD: usize = 2;

/// Describes the last interval.
#[derive(Clone, Copy)]
struct Demand {
    busy_threads: usize,
    /// The words that all threads recorded in a second.
    rate: f64,
    /// How often a thread found its ring full.
    full_rings: usize,
}

pub(super) struct Share {
    since: Instant,
    /// Each ring's position at that time, by its ID.
    positions: Vec<u64>,
    /// The cores of the job, which are counted when they first matter.
    cores: Option<usize>,
    /// While the drain alone is too slow, the rate that it reached.
    ceiling: Option<f64>,
}

impl Share {
    pub(super) fn new() -> Self {
        Self { since: Instant::now(), positions: Vec::new(), cores: None, ceiling: None }
    }

    /// Renews the decision if the interval is over, and returns whether it was.
    pub(super) fn renew_if_due(&mut self, process: &Process, sink: Option<&dyn Sink>) -> bool {
        let now = Instant::now();
        if now.duration_since(self.since) < INTERVAL {
            return false;
        }
        let length = now.duration_since(std::mem::replace(&mut self.since, now));
        // A thread that would rather lose records than wait is not to be held up by packing either.
        if process.storage.new_packer.is_some() && process.setup.when_full == WhenFull::Wait {
            let demand = (!is_memory_exhausted()).then(|| self.measure(process, length));
            let keeps_up = sink.is_some_and(|sink| !sink.is_falling_behind());
            self.decide(demand.filter(|_| keeps_up), &process.duty);
        }
        true
    }

    fn measure(&mut self, process: &Process, length: Duration) -> Demand {
        let full_rings = process.duty.full_rings.swap(0, Relaxed) as usize;
        let mut demand = Demand { busy_threads: 0, rate: 0.0, full_rings };
        for ThreadShared { rings, .. } in process.threads.iter() {
            let position = rings.consumers().last().map_or(0, |newest| lock(newest).published());
            let index = rings.id.0 as usize;
            self.positions.resize(self.positions.len().max(index + 1), 0);
            let words = position - std::mem::replace(&mut self.positions[index], position);
            let rate = words as f64 / length.as_secs_f64();
            demand.rate += rate;
            demand.busy_threads += usize::from(rate >= BUSY_RATE);
        }
        demand
    }

    fn decide(&mut self, demand: Option<Demand>, duty: &Duty) {
        let demand = demand.filter(|demand| demand.busy_threads > 1);
        self.ceiling = demand.and_then(|Demand { busy_threads, rate, full_rings }| {
            // Threads that empty their own rings always find them full, so only the rate can tell
            // that the drain would keep up again.
            match self.ceiling {
                Some(ceiling) => (rate > ceiling / 2.0).then_some(ceiling),
                None => (full_rings >= FULL_RINGS_PER_THREAD * busy_threads).then_some(rate),
            }
        });
        let mut cores = || *self.cores.get_or_insert_with(|| rocprof_os::allowed_cpus().count());
        let has_no_spare_core = demand.is_some_and(|demand| demand.busy_threads >= cores());
        duty.at_barriers.store(has_no_spare_core || self.ceiling.is_some(), Relaxed);
        duty.when_full.store(self.ceiling.is_some(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_pack_only_while_the_drain_lacks_a_core_or_cannot_keep_up() {
        let (mut share, duty) = (Share { cores: Some(8), ..Share::new() }, Duty::default());
        let mut decide = |busy_threads, rate, full_rings| {
            share.decide(Some(Demand { busy_threads, rate, full_rings }), &duty);
            [&duty.at_barriers, &duty.when_full].map(|flag| flag.load(Relaxed))
        };
        assert_eq!(decide(1, 4e8, 100), [false, false], "a thread that is alone");
        assert_eq!(decide(7, 1e8, 7), [false, false], "a drain that was late once");
        assert_eq!(decide(8, 1e8, 0), [true, false], "a team on every core");
        assert_eq!(decide(4, 4e8, 100), [true, true], "a drain that is too slow");
        assert_eq!(decide(4, 9e8, 100), [true, true], "threads that have become faster");
        assert_eq!(decide(4, 1e8, 100), [false, false], "a load that the drain can take");
    }
}
