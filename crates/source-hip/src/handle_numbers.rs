//! Gives HIP's handles numbers that are never reused, although their addresses are.

use rocprof_os::{HandleMap, transparently};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Numbers handles from 1, in the order in which they are first seen.
pub(crate) struct HandleNumbers {
    by_handle: HandleMap<AtomicU32, 1024>,
    last: AtomicU32,
}

impl HandleNumbers {
    pub(crate) const fn new() -> Self {
        Self { by_handle: HandleMap::new(), last: AtomicU32::new(0) }
    }

    #[inline(always)]
    pub(crate) fn find(&self, handle: u64) -> Option<u32> {
        Some(self.by_handle.get(handle)?.load(Relaxed)).filter(|&number| number != 0)
    }

    pub(crate) fn next(&self) -> u32 {
        self.last.fetch_add(1, Relaxed).wrapping_add(1)
    }

    #[cold]
    pub(crate) fn add(&self, handle: u64) -> u32 {
        let add = || {
            let (place, number) = (self.by_handle.insert(handle), self.next());
            place.compare_exchange(0, number, Relaxed, Relaxed).err().unwrap_or(number)
        };
        transparently(add).unwrap_or(0)
    }

    /// Forgets a handle, since the runtime will use its address again.
    pub(crate) fn remove(&self, handle: u64) {
        if let Some(number) = self.by_handle.get(handle) {
            number.store(0, Relaxed);
        }
    }
}
