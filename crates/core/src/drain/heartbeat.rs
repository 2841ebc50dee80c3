//! Leaves a recent reading of the clocks in the shared memory, so that a reader can tell until when
//! a killed process ran, and so how long its open records had lasted.

use crate::clock;
use crate::sink::SharedMemory;
use crate::wakeup::DRAIN;
use std::time::{Duration, Instant};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
/// An idle process wakes this seldom.
const LONGEST_INTERVAL: Duration = Duration::from_millis(100);
/// Between those limits, the interval is this fraction of the time for which nothing has happened.
const FRACTION_OF_IDLE_TIME: u32 = 32;

pub(super) struct Heartbeat {
    memory: Option<&'static dyn SharedMemory>,
    last: Instant,
}

impl Heartbeat {
    pub(super) fn new(memory: Option<&'static dyn SharedMemory>) -> Self {
        Self { memory, last: Instant::now() }
    }

    pub(super) fn beat_if_due(&mut self, now: Instant) {
        if let Some(memory) = self.memory
            && now.duration_since(self.last) >= SHORTEST_INTERVAL
        {
            memory.note_heartbeat(clock::anchor());
            self.last = now;
        }
    }

    /// Sleeps until the drain is woken, and goes on beating meanwhile.
    pub(super) fn park(&mut self) {
        let start = Instant::now();
        let interval =
            || (start.elapsed() / FRACTION_OF_IDLE_TIME).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        while !DRAIN.wakeup().wait_for_notification(self.memory.map(|_| interval())) {
            self.beat_if_due(Instant::now());
        }
    }
}
