//! Where a ring's words and positions are. The tests put loom's types in their place.

use crate::Position;
use std::ops::Range;

#[cfg(test)]
pub(crate) use crate::model::Word;
#[cfg(test)]
use loom::sync::atomic::AtomicU64;
#[cfg(not(test))]
use std::sync::atomic::AtomicU64;

/// The number of words before the halves. Each position has a pair of cache lines to itself.
pub const CONTROL_WORDS: usize = 32;
pub(crate) const PUBLISHED_WORD: usize = 0;
pub(crate) const RELEASED_WORD: usize = 16;

#[cfg(not(test))]
#[repr(transparent)]
pub(crate) struct Word(std::cell::UnsafeCell<u64>);

// SAFETY: the two positions give each word to one side at a time.
#[cfg(not(test))]
unsafe impl Sync for Word {}

#[cfg(not(test))]
impl Word {
    /// # Safety
    /// Nobody else may be using the word.
    #[inline(always)]
    pub(crate) unsafe fn set(&self, value: u64) {
        // SAFETY: the caller's promise.
        unsafe { *self.0.get() = value }
    }
}

/// The storage of one ring.
#[derive(Clone, Copy)]
pub struct Memory {
    pub(crate) published: &'static AtomicU64,
    pub(crate) released: &'static AtomicU64,
    pub(crate) words: &'static [Word],
}

impl Memory {
    /// Lays a ring out in `memory`: [`CONTROL_WORDS`] words, and then two equal halves.
    ///
    /// # Safety
    /// The words must be zero, and serve one [`crate::split`] and nothing else.
    #[cfg(not(test))]
    pub unsafe fn new(memory: &'static [AtomicU64]) -> Self {
        let (control, halves) = memory.split_at(CONTROL_WORDS);
        assert!(!halves.is_empty() && halves.len().is_multiple_of(2));
        Self {
            published: &control[PUBLISHED_WORD],
            released: &control[RELEASED_WORD],
            // SAFETY: both types are a `u64` in an `UnsafeCell`.
            words: unsafe { std::slice::from_raw_parts(halves.as_ptr().cast(), halves.len()) },
        }
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout { half_words: self.half_words() }
    }

    pub(crate) fn half_words(&self) -> usize {
        self.words.len() / 2
    }

    pub(crate) fn index(&self, position: Position) -> usize {
        self.layout().index(position)
    }
}

/// The arithmetic from positions to indices.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) half_words: usize,
}

impl Layout {
    fn index(self, position: Position) -> usize {
        (position % (2 * self.half_words as u64)) as usize
    }

    /// Returns the indices from `start` to `end` or to the end of its half, whichever comes first.
    pub(crate) fn run(self, start: Position, end: Position) -> Option<Range<usize>> {
        let first = self.index(start);
        let left_in_half = self.half_words - first % self.half_words;
        let words = end.saturating_sub(start).min(left_in_half as u64) as usize;
        (words > 0).then_some(first..first + words)
    }
}
