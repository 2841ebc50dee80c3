//! Every record is either delivered or counted as dropped. This module has the causes and the
//! counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Says why a record was dropped. The numbers are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The thread's ring had no room.
    RingFull = 0,
    /// The thread was in the middle of another record or of a fork, as in a signal handler.
    Reentered = 1,
    /// There was no slot or no memory for the record.
    NoRoom = 2,
    /// The trace had reached its size cap. Only format versions 1 and 2 have this cause.
    SizeCap = 3,
    /// The trace file could not be written.
    WriteFailed = 4,
    /// The record was in a damaged part of the file. Only a reader counts these.
    Damaged = 5,
    /// A kernel has no counter values, though they were asked for.
    NotCounted = 6,
    /// Too much was already waiting for storage.
    BacklogFull = 7,
    /// The process ended while the record waited for storage in private memory.
    Unwritten = 8,
    /// The record came before the part that a capped trace keeps. Only the totals have it.
    OnlyInTotals = 9,
    /// The record was delivered, but the GPU wrote no times for it.
    Untimed = 10,
    /// A kernel reached the GPU before its packet could be traced.
    Unseen = 11,
}

impl Loss {
    /// Every cause, in the order of their numbers.
    pub const ALL: [Self; 12] = [
        Self::RingFull,
        Self::Reentered,
        Self::NoRoom,
        Self::SizeCap,
        Self::WriteFailed,
        Self::Damaged,
        Self::NotCounted,
        Self::BacklogFull,
        Self::Unwritten,
        Self::OnlyInTotals,
        Self::Untimed,
        Self::Unseen,
    ];
}

const COUNTERS: usize = 16;
// The last counter gathers those of a later release.
const _: () = assert!(Loss::ALL.len() < COUNTERS);

/// Holds the counts of dropped records, indexed by [`Loss`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses(pub [u64; COUNTERS]);

impl Losses {
    /// Reads stored counts. An earlier release has stored fewer, and a later one may have stored more.
    pub fn from_words(words: &[u64]) -> Self {
        let mut losses = Self::default();
        for (index, &count) in words.iter().enumerate() {
            let total = &mut losses.0[index.min(COUNTERS - 1)];
            *total = total.saturating_add(count);
        }
        losses
    }

    /// Returns how many records were dropped for causes that only a later release knows.
    pub fn of_unknown_causes(&self) -> u64 {
        Self::from_words(&self.0[Loss::ALL.len()..]).total()
    }

    /// Counts that many more records for a cause.
    pub fn add(&mut self, loss: Loss, records: u64) {
        self.0[loss as usize] = self.of(loss).saturating_add(records);
    }

    /// Returns the count of one cause.
    pub fn of(&self, loss: Loss) -> u64 {
        self.0[loss as usize]
    }

    /// Returns the sum over all causes.
    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |sum, &count| sum.saturating_add(count))
    }

    /// Returns how many records were not delivered at all. One that only lacks its times is
    /// delivered, and AMD's sample clients abort if they are told of a drop.
    pub fn undelivered(&self) -> u64 {
        self.total() - self.of(Loss::Untimed)
    }

    /// Combines two sets of counts, cause by cause.
    pub fn combine(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| combine(self.0[index], other.0[index])))
    }
}

/// Holds [`Losses`] that any thread, and any signal handler, may add to.
#[derive(Default)]
#[repr(transparent)]
pub struct LossCounters([AtomicU64; COUNTERS]);

impl LossCounters {
    /// Returns counters that are all zero.
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; COUNTERS])
    }

    /// Counts that many more records for a cause.
    pub fn add(&self, loss: Loss, records: u64) {
        self.0[loss as usize].fetch_add(records, Relaxed);
    }

    /// Returns the present counts.
    pub fn load(&self) -> Losses {
        Losses(self.0.each_ref().map(|counter| counter.load(Relaxed)))
    }

    /// Adds these counts to `other` and leaves zeros.
    pub fn move_into(&self, other: &Self) {
        for (from, to) in self.0.iter().zip(&other.0) {
            to.fetch_add(from.swap(0, Relaxed), Relaxed);
        }
    }
}
