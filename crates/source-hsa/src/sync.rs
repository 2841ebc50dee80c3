//! Small helpers for data that the program's threads share with each other and with the drain.

use rocprof_os::{lock, transparently};
use std::sync::{Mutex, MutexGuard, TryLockError};

/// Keeps a field off the cache lines of its neighbours, which another thread writes.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct CachePadded<T>(pub(crate) T);

impl<T> std::ops::Deref for CachePadded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Returns `None` if another thread has the lock. Like [`lock`], it ignores poison.
#[inline(always)]
pub(crate) fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// Takes a lock outside [`transparently`]. Waiting for one is a system call, which may set `errno`.
#[inline(always)]
pub(crate) fn lock_keeping_errno<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    #[cold]
    #[inline(never)]
    fn wait<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        transparently(|| lock(mutex)).unwrap_or_else(|| lock(mutex))
    }

    try_lock(mutex).unwrap_or_else(|| wait(mutex))
}
