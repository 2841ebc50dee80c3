//! A list that only grows, and so needs no lock: not in a signal handler, nor in a forked child.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// A linked list whose items are never removed or freed.
pub struct List<T>(AtomicPtr<Node<T>>);

struct Node<T> {
    value: T,
    rest: List<T>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> List<T> {
    /// Returns an empty list.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }
}

impl<T: Sync + 'static> List<T> {
    #[inline(always)]
    fn first(&self) -> Option<&'static Node<T>> {
        // SAFETY: a linked node is complete, and is never freed.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Returns the items, oldest first.
    #[inline(always)]
    pub fn iter(&self) -> Items<T> {
        Items(self.first())
    }

    /// Appends an item, and returns it. It walks the whole list.
    pub fn push(&self, value: T) -> &'static T {
        let node: &'static Node<T> = Box::leak(Box::new(Node { value, rest: Self::new() }));
        let pointer = std::ptr::from_ref(node).cast_mut();
        let mut end = self;
        while end.0.compare_exchange(null_mut(), pointer, AcqRel, Acquire).is_err() {
            end = end.first().map_or(end, |last| &last.rest);
        }
        &node.value
    }
}

/// Iterates over a [`List`].
pub struct Items<T: 'static>(Option<&'static Node<T>>);

impl<T> Clone for Items<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<T: Sync> Iterator for Items<T> {
    type Item = &'static T;

    #[inline(always)]
    fn next(&mut self) -> Option<&'static T> {
        let node = self.0?;
        self.0 = node.rest.first();
        Some(&node.value)
    }
}
