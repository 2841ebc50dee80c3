//! Counts the time for which the program's threads waited for the profiler, so that a summary can
//! report it.

use crate::definition::Waited;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Says what a thread waited for. The numbers are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The thread waited for the drain to make room in its ring.
    FullRing = 0,
    /// The thread waited for files or rings to be made.
    SetUp = 1,
    /// The thread waited for a flush that it had asked for.
    Flush = 2,
    /// The thread waited for storage while the process exited.
    Exit = 3,
}

impl Wait {
    /// Every cause, in the order of their numbers.
    pub const ALL: [Self; 4] = [Self::FullRing, Self::SetUp, Self::Flush, Self::Exit];

    /// Returns the words that follow a duration in the summary.
    pub const fn cause(self) -> &'static str {
        match self {
            Self::FullRing => "for room in a full ring",
            Self::SetUp => "for files and rings to be made",
            Self::Flush => "in flushes",
            Self::Exit => "for storage at exit",
        }
    }
}

/// Holds the waits of one cause, summed over threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WaitTotal {
    /// The number of waits.
    pub count: u64,
    /// The sum of their durations.
    pub nanos: u64,
    /// The duration of the longest.
    pub longest_nanos: u64,
}

/// Holds a total for each [`Wait`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waits([WaitTotal; Wait::ALL.len()]);

impl Waits {
    /// Reads the words of [`WaitCounters`].
    pub fn from_words(words: &[u64]) -> Self {
        let mut waits = Self::default();
        for (total, &[count, nanos, longest_nanos]) in waits.0.iter_mut().zip(words.as_chunks().0) {
            *total = WaitTotal { count, nanos, longest_nanos };
        }
        waits
    }

    /// Returns the total of one cause.
    pub fn of(&self, wait: Wait) -> WaitTotal {
        self.0[wait as usize]
    }

    /// Adds the waits of another process.
    pub fn add(&mut self, other: &Self) {
        for (total, other) in self.0.iter_mut().zip(other.0) {
            total.count = total.count.saturating_add(other.count);
            total.nanos = total.nanos.saturating_add(other.nanos);
            total.longest_nanos = total.longest_nanos.max(other.longest_nanos);
        }
    }

    /// Takes a stored total, unless a later one is known already or its cause is unknown.
    pub fn update(&mut self, Waited { cause, count, nanos, longest_nanos }: Waited) {
        if let Some(total) = self.0.get_mut(cause as usize).filter(|total| total.count <= count) {
            *total = WaitTotal { count, nanos, longest_nanos };
        }
    }

    /// Returns a definition for each cause that has had a wait.
    pub fn definitions(self) -> impl Iterator<Item = Waited> {
        let waited = (0..).zip(self.0).filter(|(_, total)| total.count > 0);
        waited.map(|(cause, WaitTotal { count, nanos, longest_nanos })| Waited {
            cause,
            count,
            nanos,
            longest_nanos,
        })
    }
}

/// Holds [`Waits`] that any thread, and any signal handler, may add to.
#[derive(Default)]
#[repr(transparent)]
pub struct WaitCounters([[AtomicU64; 3]; Wait::ALL.len()]);

impl WaitCounters {
    /// Counts one wait.
    pub fn add(&self, wait: Wait, time: Duration) {
        let [count, nanos, longest_nanos] = &self.0[wait as usize];
        nanos.fetch_add(time.as_nanos() as u64, Relaxed);
        longest_nanos.fetch_max(time.as_nanos() as u64, Relaxed);
        count.fetch_add(1, Relaxed);
    }

    /// Starts all totals again from zero.
    pub fn clear(&self) {
        self.0.iter().flatten().for_each(|word| word.store(0, Relaxed));
    }

    /// Returns the present totals.
    pub fn load(&self) -> Waits {
        let words = self.0.each_ref().map(|total| total.each_ref().map(|word| word.load(Relaxed)));
        Waits::from_words(words.as_flattened())
    }
}
