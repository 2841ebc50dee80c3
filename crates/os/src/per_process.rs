//! State that a forked child does not inherit.
//!
//! Any lock of the parent's may be held for ever in the child. So the child abandons such state
//! and builds its own.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};

/// How many forks lie between the first process and this one.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Holds a value that each process makes afresh on first use.
pub struct PerProcess<T>(AtomicPtr<(u32, T)>);

impl<T: Default + Sync + 'static> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Default + Sync + 'static> PerProcess<T> {
    /// Returns one whose value has yet to be made.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    #[inline]
    fn current(pointer: *mut (u32, T)) -> Option<&'static T> {
        // SAFETY: a stored pointer comes from a box that is never freed.
        let (generation, value) = unsafe { pointer.as_ref() }?;
        (*generation == GENERATION.load(Relaxed)).then_some(value)
    }

    /// Returns the value, if this process has used it.
    #[inline]
    pub fn peek(&self) -> Option<&'static T> {
        Self::current(self.0.load(Acquire))
    }

    /// Returns this process's value, and makes it if need be.
    #[inline]
    pub fn get(&self) -> &'static T {
        self.peek().unwrap_or_else(|| self.make())
    }

    #[cold]
    fn make(&self) -> &'static T {
        // The loser of a race leaks its value, which is small and empty.
        let fresh = Box::into_raw(Box::new((GENERATION.load(Relaxed), T::default())));
        let _ = self
            .0
            .fetch_update(AcqRel, Acquire, |old| Self::current(old).is_none().then_some(fresh));
        self.get()
    }
}

/// Makes every [`PerProcess`] start afresh. A fork handler calls it in the child.
pub fn abandon_parent_state() {
    GENERATION.fetch_add(1, Relaxed);
}
