//! Why a record was not delivered.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The numbers are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    RingFull = 0,
    Reentered = 1,
    NoRoom = 2,
    /// Only traces of format versions 1 and 2 have this cause.
    SizeCap = 3,
    WriteFailed = 4,
    Damaged = 5,
    NotCounted = 6,
    BacklogFull = 7,
    Unwritten = 8,
    OnlyInTotals = 9,
    Untimed = 10,
    Unseen = 11,
}

impl Loss {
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

/// Counts of dropped records, indexed by [`Loss`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses(pub [u64; COUNTERS]);

impl Losses {
    /// Reads stored counts. Older traces have fewer of them.
    pub fn from_words(words: &[u64]) -> Self {
        Self(std::array::from_fn(|index| words.get(index).copied().unwrap_or(0)))
    }

    pub fn add(&mut self, loss: Loss, records: u64) {
        self.0[loss as usize] = self.of(loss).saturating_add(records);
    }

    pub fn of(&self, loss: Loss) -> u64 {
        self.0[loss as usize]
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |sum, &count| sum.saturating_add(count))
    }

    /// Returns how many records were not delivered at all. One that only lacks its times is
    /// delivered, and AMD's sample clients abort if they are told of a drop.
    pub fn undelivered(&self) -> u64 {
        self.total() - self.of(Loss::Untimed)
    }

    pub fn combine(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| combine(self.0[index], other.0[index])))
    }
}

/// [`Losses`] that any thread, and any signal handler, may add to.
#[derive(Default)]
#[repr(transparent)]
pub struct LossCounters([AtomicU64; COUNTERS]);

impl LossCounters {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; COUNTERS])
    }

    pub fn add(&self, loss: Loss, records: u64) {
        self.0[loss as usize].fetch_add(records, Relaxed);
    }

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
