//! A large table that takes no address space until it is first written to.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// Holds a value that starts as all zeros, and is allocated on first use. It takes no lock, and is
/// never freed.
pub struct LazyZeroed<T>(AtomicPtr<T>);

impl<T: Sync> LazyZeroed<T> {
    /// Returns one that has yet to allocate.
    ///
    /// # Safety
    /// `T` has a size, and all zeros is a valid one.
    pub const unsafe fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// Returns the value if it has been made.
    #[inline(always)]
    pub fn peek(&self) -> Option<&T> {
        // SAFETY: the pointer is null, or to a value that is never freed.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Returns the value, or `None` if there is no memory for it.
    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        self.peek().or_else(|| self.make())
    }

    #[cold]
    fn make(&self) -> Option<&T> {
        // SAFETY: the promise made to `new`. The loser of a race frees a value that nobody has seen.
        unsafe {
            let new = alloc_zeroed(Layout::new::<T>());
            let is_lost = self.0.compare_exchange(null_mut(), new.cast(), AcqRel, Acquire).is_err();
            if is_lost && !new.is_null() {
                dealloc(new, Layout::new::<T>());
            }
        }
        self.peek()
    }
}
