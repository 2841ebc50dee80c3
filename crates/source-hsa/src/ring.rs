//! A view of an HSA queue's ring, and a way to write packets of our own to it.

use crate::calls::real;
use crate::packet::{COMPLETION_SIGNAL_WORD, Packet};
use hsa_sys::*;
use rocprof_core::prepare_to_write;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU16, AtomicU64};

/// A queue's ring of packets. It is valid until the queue is destroyed.
#[derive(Clone, Copy)]
pub(crate) struct Ring(NonNull<amd_queue_t>);

// SAFETY: a queue is made to be shared between threads.
unsafe impl Send for Ring {}
// SAFETY: as above.
unsafe impl Sync for Ring {}

impl Ring {
    /// # Safety
    /// `queue` is null or a queue of the runtime's, which outlives the use of the result.
    pub(crate) unsafe fn new(queue: *mut hsa_queue_t) -> Option<Self> {
        NonNull::new(queue.cast()).map(Self)
    }

    pub(crate) fn handle(self) -> *mut hsa_queue_t {
        self.0.as_ptr().cast()
    }

    #[inline(always)]
    pub(crate) fn facts(&self) -> &hsa_queue_t {
        // SAFETY: this part of a queue never changes.
        unsafe { &(*self.0.as_ptr()).hsa_queue }
    }

    #[inline(always)]
    pub(crate) fn size(self) -> u64 {
        self.facts().size.into()
    }

    #[inline(always)]
    pub(crate) fn read_index(self) -> u64 {
        // SAFETY: the index is an aligned word that others change atomically.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.0.as_ptr()).read_dispatch_id) }.load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn write_index_word(&self) -> &AtomicU64 {
        // SAFETY: as in `read_index`.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.0.as_ptr()).write_dispatch_id) }
    }

    #[inline(always)]
    pub(crate) fn write_index(self) -> u64 {
        self.write_index_word().load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn occupancy(self) -> u64 {
        let read = self.read_index();
        self.write_index().saturating_sub(read)
    }

    /// Returns how many packets can be added. The runtime needs one slot to be left free.
    #[inline(always)]
    pub(crate) fn room(self) -> u64 {
        (self.size() - 1).saturating_sub(self.occupancy())
    }

    #[inline(always)]
    fn slot(self, index: u64) -> *mut Packet {
        // The size is a power of two.
        self.facts()
            .base_address
            .cast::<Packet>()
            .wrapping_add((index & (self.size() - 1)) as usize)
    }

    #[inline(always)]
    pub(crate) fn header(&self, index: u64) -> &AtomicU16 {
        // SAFETY: the slot is in the ring, and headers are read and written atomically.
        unsafe { AtomicU16::from_ptr(self.slot(index).cast()) }
    }

    /// Returns the packet in a slot, or `None` if its header is not valid. The slot must be less
    /// than a lap ahead of the read index, or the packet may be that of the lap before.
    #[inline(always)]
    pub(crate) fn packet(self, index: u64) -> Option<Packet> {
        // SAFETY: the slot is in the ring, and its producer wrote the header last.
        Packet::is_valid_header(self.header(index).load(Acquire))
            .then(|| unsafe { self.slot(index).read() })
    }

    /// # Safety
    /// The slot has a valid packet, which the GPU cannot fetch yet.
    #[inline(always)]
    pub(crate) unsafe fn set_completion_signal(self, index: u64, signal: hsa_signal_t) {
        // SAFETY: the caller's promise.
        unsafe {
            self.slot(index).cast::<u64>().add(COMPLETION_SIGNAL_WORD).write_volatile(signal.handle)
        };
    }

    /// # Safety
    /// Nobody else writes to the ring meanwhile, and it has [`Ring::room`] for all that is pushed.
    #[inline(always)]
    pub(crate) unsafe fn batch(self) -> Batch {
        // The write index shares a cache line with the ring's address, and the GPU reads it.
        // Nothing needs either until the first packet is ready.
        prepare_to_write(self.0.as_ptr());
        Batch { ring: self, count: 0, first_header: Packet::INVALID_HEADER }
    }
}

/// Packets on their way into a ring, from its only producer.
pub(crate) struct Batch {
    ring: Ring,
    count: u64,
    /// The GPU stops at the first packet until this is in place, so the others need no care.
    first_header: u16,
}

impl Batch {
    #[inline(always)]
    pub(crate) fn push(&mut self, mut packet: Packet) {
        let index = self.ring.write_index() + self.count;
        if packet.is_marker() {
            return packet.call_marker(self.ring.handle(), index);
        }
        if self.count == 0 {
            self.first_header = packet.replace_header(Packet::INVALID_HEADER);
        }
        let (slot, soon) = (self.ring.slot(index), self.ring.slot(index + 4));
        // SAFETY: the batch's maker has seen to the room.
        unsafe { slot.write(packet) };
        self.count += 1;
        prepare_to_write(soon);
    }

    /// Hands the packets to the GPU, and returns their number.
    #[inline(always)]
    pub(crate) fn submit(self) -> u64 {
        let Self { ring, count, first_header } = self;
        if count != 0 {
            let (first, doorbell) = (ring.write_index(), ring.facts().doorbell_signal);
            let (next, header) = (first + count, ring.header(first));
            // SAFETY: the index and the doorbell are this queue's.
            unsafe {
                ring.write_index_word().store(next, Release);
                // The ring may be device memory, where stores combine and pass each other.
                std::arch::x86_64::_mm_sfence();
                header.store(first_header, Release);
                real::hsa_signal_store_screlease(doorbell, next as i64 - 1);
            }
        }
        count
    }
}
