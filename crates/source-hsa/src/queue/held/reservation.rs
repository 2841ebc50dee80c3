//! The slots that the calling thread has reserved, and has yet to ring for.

use super::IRREGULAR_PRODUCERS;
use crate::queue::Queue;
use crate::runtime::Runtime;
use hsa_sys::hsa_signal_t;
use rocprof_os::fast_local;
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Default)]
pub(super) struct Reservation {
    doorbell: Cell<u64>,
    next: Cell<u64>,
    end: Cell<u64>,
    /// The thread is in a graph launch that reads its last packet back from the ring.
    is_read_back: Cell<bool>,
    /// The thread has rung for the slot `next`, and we have put that off.
    is_deferred: Cell<bool>,
}

fast_local!(pub(super) fn own_reservation() -> &Reservation);

impl Reservation {
    #[inline(always)]
    pub(super) fn set(&self, queue: &Queue, slots: Range<u64>) {
        self.doorbell.set(queue.doorbell.handle);
        self.next.set(slots.start);
        self.end.set(slots.end);
    }

    /// Ends what is left of the last reservation, before the thread makes another.
    #[inline(always)]
    pub(super) fn finish(&self) {
        if self.next.get() != self.end.get() {
            self.finish_rest();
        }
    }

    #[cold]
    #[inline(never)]
    fn finish_rest(&self) {
        let queue = Queue::with_doorbell(hsa_signal_t { handle: self.doorbell.get() });
        let first = self.next.replace(self.end.get());
        match (queue, self.is_deferred.take()) {
            (Some(queue), true) => queue.submit_deferred(first),
            (Some(queue), false) => queue.hold.producers.store(IRREGULAR_PRODUCERS, Relaxed),
            (None, _) => {}
        }
    }

    /// Removes and returns those of its slots on `queue` that come before `end`.
    #[inline(always)]
    pub(super) fn take_until(&self, queue: &Queue, end: u64) -> Range<u64> {
        let (first, end) = (self.next.get(), end.min(self.end.get()));
        if self.doorbell.get() != queue.doorbell.handle || first >= end || self.is_deferred.get() {
            return 0..0;
        }
        self.next.set(end);
        first..end
    }

    /// Returns whether the program may read that slot's packet back after it has rung.
    #[inline(always)]
    pub(super) fn is_read_back(&self, index: u64) -> bool {
        self.is_read_back.get() && index + 1 == self.end.get()
    }

    /// Keeps the last slot until the thread's next reservation or wait, or the launch's end.
    pub(super) fn defer(&self, index: u64) {
        self.next.set(index);
        self.is_deferred.set(true);
    }

    /// Runs a client's callbacks, which may make reservations of their own.
    pub(super) fn suspend_during<R>(&self, work: impl FnOnce() -> R) -> R {
        let outer = Self::default();
        self.swap(&outer);
        let result = work();
        self.finish();
        self.swap(&outer);
        result
    }

    fn swap(&self, other: &Self) {
        self.doorbell.swap(&other.doorbell);
        self.next.swap(&other.next);
        self.end.swap(&other.end);
        self.is_read_back.swap(&other.is_read_back);
        self.is_deferred.swap(&other.is_deferred);
    }
}

/// Lets the GPU have the packet that this thread's graph launch has rung for last, if we kept it.
#[inline(always)]
pub(crate) fn submit_deferred_packet() {
    if own_reservation().is_deferred.get() {
        own_reservation().finish_rest();
    }
}

/// Marks the calling thread as being in `hipGraphLaunch`, for as long as it lives.
///
/// After ROCm 7.2, HIP reads a graph's last packet back from the ring once it has rung, and takes a
/// signal there for its own. It may then leave out the barrier that a later wait needs. So a last
/// packet with no signal gets ours only when HIP has moved on.
pub struct GraphLaunch {
    was_read_back: bool,
}

impl GraphLaunch {
    #[inline]
    pub fn begin() -> Self {
        let is_read_back = Runtime::current().is_some_and(|runtime| runtime.is_newer_than_7_2);
        Self { was_read_back: own_reservation().is_read_back.replace(is_read_back) }
    }
}

impl Drop for GraphLaunch {
    #[inline]
    fn drop(&mut self) {
        submit_deferred_packet();
        own_reservation().is_read_back.set(self.was_read_back);
    }
}
