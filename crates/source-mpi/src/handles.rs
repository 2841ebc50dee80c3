//! Maps from MPI's handles, and the counters in their entries. Neither takes a lock.

use rocprof_os::{HandleMap, transparently};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Maps handles to entries. MPI reuses its handles, and an entry is reused with its handle.
pub(crate) struct Handles<T, const BUCKETS: usize>(HandleMap<T, BUCKETS>);

impl<T: Default + Sync, const BUCKETS: usize> Handles<T, BUCKETS> {
    pub(crate) const fn new() -> Self {
        Self(HandleMap::new())
    }

    /// Spreads handles over the buckets, whether they are addresses or consecutive numbers.
    #[inline(always)]
    fn key(handle: u64) -> u64 {
        handle.wrapping_mul(0x61c8_8647).rotate_right(12)
    }

    #[inline(always)]
    pub(crate) fn get(&self, handle: u64) -> Option<&T> {
        self.0.get(Self::key(handle))
    }

    /// Returns the entry of a handle, which starts as the default.
    #[inline(always)]
    pub(crate) fn entry(&self, handle: u64) -> Option<&T> {
        self.get(handle).or_else(|| self.insert(handle))
    }

    #[cold]
    #[inline(never)]
    fn insert(&self, handle: u64) -> Option<&T> {
        transparently(|| self.0.insert(Self::key(handle)))
    }
}

/// Whether the program has promised that its MPI calls never overlap.
static ARE_CALLS_SERIAL: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_calls_serial(are_serial: bool) {
    ARE_CALLS_SERIAL.store(are_serial, Relaxed);
}

/// Adds one to a counter, and returns the sum. It spares most programs a locked instruction.
#[inline(always)]
pub(crate) fn count(counter: &AtomicU64) -> u64 {
    if ARE_CALLS_SERIAL.load(Relaxed) {
        let next = counter.load(Relaxed) + 1;
        counter.store(next, Relaxed);
        next
    } else {
        counter.fetch_add(1, Relaxed) + 1
    }
}
