//! A thread's ring, which starts small and grows if the thread is busy.
//!
//! Most threads record little, and a team may have hundreds of them. A ring cannot be resized, so
//! its producer moves on to a larger one, and the drain finishes the smaller one first.

use super::Process;
use super::packing::Offers;
use crate::sink::RingId;
use rocprof_ring::{CONTROL_WORDS, Consumer, Memory, Position, Producer};
use std::sync::{Mutex, OnceLock};

/// The sizes that come before the full one. Each leaves space in its last page for headers.
const SMALL_BYTES: [usize; 2] = [7 << 10, 63 << 10];
const SIZES: usize = SMALL_BYTES.len() + 1;

/// Holds the reading ends of one thread's rings, by size.
pub(crate) struct Rings {
    pub(crate) id: RingId,
    /// The parts of the newest ring that the thread has packed itself.
    pub(crate) offers: Offers,
    consumers: [OnceLock<Mutex<Consumer>>; SIZES],
}

impl Rings {
    /// Makes the smallest ring. It uses no `malloc`.
    pub(super) fn new(process: &Process) -> Option<(Producer, Self)> {
        let (offers, consumers) = Default::default();
        let rings = Self { id: process.storage.new_ring_id(), offers, consumers };
        Some((rings.add(process, 0, SMALL_BYTES[0], 0)?, rings))
    }

    /// Makes the next larger ring that can hold an entry of `words`. Returns its writing end, which
    /// replaces `current`.
    pub(super) fn grow(
        &self,
        process: &Process,
        current: &Producer,
        words: usize,
    ) -> Option<Producer> {
        let full = process.setup.ring_bytes;
        let small = SMALL_BYTES.into_iter().enumerate().filter(|&(_, bytes)| bytes <= full / 2);
        let least_half_words = words.max(current.half_words() + 1);
        let mut sizes = small.chain([(SIZES - 1, full)]);
        let (index, bytes) = sizes.find(|&(_, bytes)| bytes / 8 / 2 >= least_half_words)?;
        self.add(process, index, bytes, current.position())
    }

    fn add(
        &self,
        process: &Process,
        index: usize,
        bytes: usize,
        after: Position,
    ) -> Option<Producer> {
        let words = process.storage.ring(self.id, CONTROL_WORDS + bytes / 8, index == 0)?;
        // SAFETY: the words are new, zeroed and never freed.
        let (producer, consumer) = rocprof_ring::split_after(unsafe { Memory::new(words) }, after);
        self.consumers[index].set(Mutex::new(consumer)).ok()?;
        Some(producer)
    }

    /// Returns the rings in the order in which they were written. All but the last are complete.
    pub(crate) fn consumers(&self) -> impl Iterator<Item = &Mutex<Consumer>> {
        // The newest is found first. One that is added later must wait for the next sweep, since
        // the ring before it may get more records after it has been read.
        let count = self.consumers.iter().rposition(|ring| ring.get().is_some());
        self.consumers[..count.map_or(0, |newest| newest + 1)].iter().filter_map(OnceLock::get)
    }
}
