//! The locks and threads that buffers use. The tests put loom's in their place.

#[cfg(test)]
pub(super) use {
    super::model::spawn, loom::sync::Condvar, loom::sync::Mutex, loom::sync::MutexGuard,
};
#[cfg(not(test))]
pub(super) use {
    rocprof_os::spawn_for_client as spawn, std::sync::Condvar, std::sync::Mutex,
    std::sync::MutexGuard,
};

use rocprof_os::Timeout;
use std::sync::PoisonError;
use std::time::Duration;

/// Ignores poison, as [`rocprof_os::lock`] does.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits while `holds` is true. Returns the guard, and false if the timeout expired.
pub(super) fn wait_while<'a, T>(
    change: &Condvar,
    mut guard: MutexGuard<'a, T>,
    timeout: Duration,
    holds: impl Fn(&T) -> bool,
) -> (MutexGuard<'a, T>, bool) {
    let mut timeout = Timeout::new(timeout);
    while holds(&guard) {
        let Some(sleep) = timeout.next_sleep() else { return (guard, false) };
        guard = change.wait_timeout(guard, sleep).unwrap_or_else(PoisonError::into_inner).0;
    }
    (guard, true)
}
