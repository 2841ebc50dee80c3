//! A ring of 64-bit words in two halves, for one producer and one consumer.
//!
//! The producer fills one half while the consumer empties the other. Neither side allocates,
//! waits or makes a system call; a full ring is the caller's problem. A commit is one release
//! store, and the consumer may read the committed part of the active half at any time, so
//! emptying the ring never needs the producer's help.
//!
//! An entry never straddles two halves. What is left of a half is filled with zeros, so an
//! entry must not begin with a zero word.
//!
//! All shared state is inside the [`Memory`], which may be a file mapping: [`Image`] reads what a
//! dead process left there.

#![deny(missing_docs)]

mod cache;
mod image;
mod memory;
#[cfg(test)]
mod model;

pub use cache::{prepare_to_write, prepare_to_write_all};
pub use image::Image;
pub use memory::{CONTROL_WORDS, Memory};

use memory::Word;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A count of words since the ring was made. It never wraps.
pub type Position = u64;

const PREFETCH_BYTES: usize = 512;

/// Makes the two ends of a ring.
pub fn split(memory: Memory) -> (Producer, Consumer) {
    split_after(memory, 0)
}

/// Makes the two ends of a ring that takes over from another. Its positions begin at or after
/// `position`, so that one number says how far the two have been read.
pub fn split_after(memory: Memory, position: Position) -> (Producer, Consumer) {
    let start = position.next_multiple_of(memory.words.len() as u64);
    // In this order, an image that is taken in between has no records.
    memory.released.store(start, Release);
    memory.published.store(start, Release);
    let half = &memory.words[..memory.half_words()];
    let producer = Producer { cursor: half.as_ptr(), half_end: half.as_ptr_range().end, memory };
    (producer, Consumer { read: start, memory })
}

/// The writing end.
pub struct Producer {
    /// The next word to write, in the active half or at its end.
    cursor: *const Word,
    half_end: *const Word,
    memory: Memory,
}

// SAFETY: the pointers are into `'static` memory, and only this value writes through them.
unsafe impl Send for Producer {}

/// The consumer still holds the half that the producer needs next.
#[derive(Debug, PartialEq, Eq)]
pub struct Full;

impl Producer {
    /// Returns whether the active half has space for that many more words.
    #[inline(always)]
    pub fn fits(&self, words: usize) -> bool {
        self.cursor.wrapping_add(words) <= self.half_end
    }

    /// Reserves `words` in the active half. `None` calls for [`Producer::switch_halves`].
    #[inline(always)]
    pub fn reserve(&mut self, words: usize) -> Option<Reservation<'_>> {
        self.fits(words).then_some(Reservation { start: self.cursor, producer: self, words })
    }

    /// Closes the active half and moves to the other.
    pub fn switch_halves(&mut self) -> Result<(), Full> {
        let half_words = self.memory.half_words();
        let unused = (self.half_end.addr() - self.cursor.addr()) / size_of::<Word>();
        let next_half = self.position() + unused as u64;
        if self.memory.released.load(Acquire) + (half_words as u64) < next_half {
            return Err(Full);
        }
        let mut padding = Reservation { start: self.cursor, producer: self, words: unused };
        for index in 0..unused {
            padding.set(index, 0);
        }
        padding.commit(unused);

        let half = &self.memory.words[self.memory.index(next_half)..][..half_words];
        self.cursor = half.as_ptr();
        self.half_end = half.as_ptr_range().end;
        Ok(())
    }

    /// Returns the length of the longest entry that the ring can hold.
    pub fn half_words(&self) -> usize {
        self.memory.half_words()
    }

    /// Returns the position of the cursor. Only this side writes the word.
    #[inline(always)]
    pub fn position(&self) -> Position {
        self.memory.published.load(Relaxed)
    }

    /// Returns the position up to which the consumer has released the ring.
    pub fn released(&self) -> Position {
        self.memory.released.load(Relaxed)
    }

    /// Returns the published words from `start` on, as far as their half goes, or `None` if there
    /// are none. `start` is where an entry begins, and is not before [`Producer::released`].
    pub fn published_from(&self, start: Position) -> Option<Batch<'_>> {
        let words = self.memory.layout().run(start, self.position())?;
        Some(Batch { end: start + words.len() as u64, words: &self.memory.words[words] })
    }

    /// Returns whether a whole half or more awaits the consumer.
    pub fn consumer_is_late(&self) -> bool {
        self.position() - self.released() >= self.memory.half_words() as u64
    }
}

/// Words that the producer may fill. Dropping it publishes nothing.
pub struct Reservation<'a> {
    start: *const Word,
    producer: &'a mut Producer,
    words: usize,
}

impl Reservation<'_> {
    /// Writes one word of the entry. It panics if `index` is outside the reservation.
    #[inline(always)]
    pub fn set(&mut self, index: usize, value: u64) {
        assert!(index < self.words);
        // SAFETY: the reserved words are in the active half and unpublished, so only we use them.
        unsafe { (*self.start.add(index)).set(value) }
    }

    /// Publishes the first `words` of the reservation.
    #[inline(always)]
    pub fn commit(self, words: usize) {
        assert!(words <= self.words);
        let producer = self.producer;
        cache::prepare_to_write_ahead::<PREFETCH_BYTES, _>(self.start);
        producer.cursor = self.start.wrapping_add(words);
        producer.memory.published.store(producer.position() + words as u64, Release);
    }
}

/// The reading end.
pub struct Consumer {
    /// The position up to which words have been handed out, though perhaps not yet released.
    read: Position,
    memory: Memory,
}

impl Consumer {
    /// Returns the end of what can be read now.
    pub fn published(&self) -> Position {
        self.memory.published.load(Acquire)
    }

    /// Returns the end of what has been read.
    pub fn position(&self) -> Position {
        self.read
    }

    /// Returns the next words before `end`, as far as their half goes, or `None` once `end` is
    /// reached.
    pub fn read(&mut self, end: Position) -> Option<Batch<'_>> {
        let words = self.memory.layout().run(self.read, end.min(self.published()))?;
        self.read += words.len() as u64;
        Some(Batch { words: &self.memory.words[words], end: self.read })
    }

    /// Lets the producer overwrite all that has been read.
    pub fn release(&mut self) {
        let mut position = self.memory.released.load(Relaxed);
        while let Some(words) = self.memory.layout().run(position, self.read) {
            position += words.len() as u64;
            cache::evict(&self.memory.words[words]);
        }
        self.release_unread();
    }

    /// Does the same as [`Consumer::release`], for words that another core has not had to fetch.
    /// They stay in the producer's cache.
    pub fn release_unread(&mut self) {
        self.memory.released.store(self.read, Release);
    }
}

/// Holds whole entries, perhaps followed by zeros.
pub struct Batch<'a> {
    words: &'a [Word],
    /// The position just after the batch.
    pub end: Position,
}

#[cfg(not(test))]
impl<'a> Batch<'a> {
    /// Returns the words of the batch.
    pub fn words(&self) -> &'a [u64] {
        // SAFETY: a `Word` is a `u64`. To overwrite these takes both a `release` by the consumer
        // and a reservation by the producer, and this batch borrows one of the two.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.words.len()) }
    }
}
