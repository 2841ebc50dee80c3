//! A map from a runtime's handles that needs no lock.
//!
//! Entries are never removed. The runtime reuses addresses, so it grows only to the most handles
//! that were alive at once.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

struct Node<T> {
    handle: u64,
    value: T,
    next: *const Node<T>,
}

/// Maps handles to values that start as their default and are never removed.
pub struct HandleMap<T, const BUCKETS: usize>([AtomicPtr<Node<T>>; BUCKETS]);

impl<T: Default + Sync, const BUCKETS: usize> HandleMap<T, BUCKETS> {
    /// Returns an empty map.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(std::ptr::null_mut()) }; BUCKETS])
    }

    #[inline(always)]
    fn bucket(&self, handle: u64) -> &AtomicPtr<Node<T>> {
        // Signals are 128 bytes apart.
        &self.0[(handle >> 7) as usize % BUCKETS]
    }

    #[inline(always)]
    fn search(&self, mut next: *const Node<T>, handle: u64) -> Option<&T> {
        // SAFETY: a linked node is complete, and is never changed or freed.
        while let Some(node) = unsafe { next.as_ref() } {
            if node.handle == handle {
                return Some(&node.value);
            }
            next = node.next;
        }
        None
    }

    /// Returns the value of `handle`, if it has been inserted.
    #[inline(always)]
    pub fn get(&self, handle: u64) -> Option<&T> {
        self.search(self.bucket(handle).load(Acquire), handle)
    }

    /// Returns the value of `handle`, after inserting the default if there was none.
    #[cold]
    pub fn insert(&self, handle: u64) -> &T {
        let bucket = self.bucket(handle);
        loop {
            let first = bucket.load(Acquire);
            if let Some(value) = self.search(first, handle) {
                return value;
            }
            let node = Box::into_raw(Box::new(Node { handle, value: T::default(), next: first }));
            if bucket.compare_exchange(first, node, AcqRel, Acquire).is_err() {
                // SAFETY: the node was never linked.
                drop(unsafe { Box::from_raw(node) });
            }
        }
    }
}
