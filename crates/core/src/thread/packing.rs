//! Lets busy threads pack their own records, so that this work grows with their number.
//!
//! Packing is most of what the drain does. A thread that packs a part of its ring leaves the result
//! as an *offer*, which is stored in place of those words. An offer is only a shortcut: the records
//! stay in the ring until they are stored, and the drain may still pack them itself. So making one
//! takes no lock that anybody waits for, and a thread may die or be interrupted at any point.

use crate::sink::{NewPacker, Packed, Packer, RingId};
use rocprof_ring::{Position, Producer};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// A thread of a team packs this many times for each half of its ring.
const ROUNDS_PER_HALF: usize = 4;
/// The drain comes when half of a half has gathered, and may be late.
const MAX_OFFERS: usize = ROUNDS_PER_HALF;

/// Every barrier reads this counter, so it has a cache line to itself.
#[repr(align(128))]
struct Round(AtomicU32);

/// Counts the times that a thread has called on its team to pack.
static ROUND: Round = Round(AtomicU32::new(0));

/// Says which of a process's threads pack their own records. The drain decides that.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Duty {
    /// Whether threads pack when they leave a barrier.
    pub(crate) at_barriers: AtomicBool,
    /// Whether the drain leaves the rings to fill, and each thread then empties its own.
    pub(crate) when_full: AtomicBool,
    /// How often a thread has found its ring full since the drain last looked.
    pub(crate) full_rings: AtomicU32,
}

/// Holds a packed part of a ring.
#[derive(Default)]
struct Offer {
    words: Range<Position>,
    packed: Option<Packed>,
}

/// Holds one thread's offers. Both sides only try these locks.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Offers {
    places: [Mutex<Offer>; MAX_OFFERS],
    are_made: AtomicBool,
}

impl Offers {
    /// Returns whether the ring's thread has ever packed, and so is able to.
    pub(crate) fn are_made(&self) -> bool {
        self.are_made.load(Relaxed)
    }

    /// Calls `take` with the offer that begins at `start` and with its end, if there is one.
    pub(crate) fn with<R>(
        &self,
        start: Position,
        take: impl FnOnce(&Packed, Position) -> R,
    ) -> Option<R> {
        let mut offers = self.places.iter().filter_map(|offer| offer.try_lock().ok());
        let offer = offers.find(|offer| offer.words.start == start && !offer.words.is_empty())?;
        Some(take(offer.packed.as_ref()?, offer.words.end))
    }
}

/// Holds what a thread needs in order to make offers.
#[derive(Default)]
pub(super) struct OwnPacking {
    /// The position from which this thread calls on its team to pack.
    due_at: Position,
    /// The last value of [`ROUND`] that this thread has acted on.
    round: u32,
    packer: Option<Box<dyn Packer>>,
    /// The words of each offer, which the thread must know even while the drain has locked it.
    offered: [Range<Position>; MAX_OFFERS],
}

impl OwnPacking {
    /// Returns whether [`OwnPacking::join_round`] has anything to do.
    #[inline(always)]
    pub(super) fn is_due(&self, producer: &Producer) -> bool {
        producer.position() >= self.due_at || ROUND.0.load(Relaxed) != self.round
    }

    /// Joins the round that another thread has begun, or else begins one if `may_begin`.
    pub(super) fn join_round(&mut self, producer: &Producer, may_begin: bool) {
        let next = self.round.wrapping_add(may_begin.into());
        self.round = match ROUND.0.load(Relaxed) {
            round if round != self.round || !may_begin => round,
            round => ROUND.0.compare_exchange(round, next, Relaxed, Relaxed).err().unwrap_or(next),
        };
        self.due_at = producer.position() + (producer.half_words() / ROUNDS_PER_HALF) as u64;
    }

    /// Offers what the ring has after the offers that still wait, as far as there are places.
    pub(super) fn offer(
        &mut self,
        producer: &Producer,
        (ring, offers): (RingId, &Offers),
        new_packer: NewPacker,
    ) {
        offers.are_made.store(true, Relaxed);
        // An offer is of no use once the drain has passed its start.
        let (mut start, mut is_waiting) = (producer.released(), [false; MAX_OFFERS]);
        let begins_at = |start, words: &Range<Position>| words.start == start && !words.is_empty();
        while let Some(index) = self.offered.iter().position(|words| begins_at(start, words)) {
            (start, is_waiting[index]) = (self.offered[index].end, true);
        }
        for index in (0..MAX_OFFERS).filter(|&index| !is_waiting[index]) {
            let Some(batch) = producer.published_from(start) else { break };
            let Ok(mut offer) = offers.places[index].try_lock() else { continue };
            let packer = self.packer.get_or_insert_with(new_packer);
            offer.packed = Some(packer.pack(ring, batch.words(), batch.end, offer.packed.take()));
            (offer.words, self.offered[index]) = (start..batch.end, start..batch.end);
            start = batch.end;
        }
    }
}
