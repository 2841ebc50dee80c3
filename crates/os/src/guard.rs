//! Keeps our failures and side effects away from the program.

use crate::fast_local;
use std::cell::Cell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

const PTHREAD_CANCEL_DISABLE: c_int = 1;

static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
static ON_PANIC: OnceLock<fn()> = OnceLock::new();

fast_local!(fn is_in_library_call() -> &Cell<bool>);

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// Runs `work`, and turns a panic into `None` and the end of tracing. It costs nothing while there
/// is no panic.
#[inline(always)]
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).map_err(handle_panic).ok()
}

#[cold]
#[inline(never)]
fn handle_panic(_panic: Box<dyn std::any::Any + Send>) {
    HAS_PANICKED.store(true, Relaxed);
    if let Some(stop_tracing) = ON_PANIC.get() {
        stop_tracing();
    }
}

/// Sets the function that ends tracing after a panic, and calls it if there has been one.
pub fn on_panic(stop_tracing: fn()) {
    let _ = ON_PANIC.set(stop_tracing);
    if has_panicked() {
        stop_tracing();
    }
}

/// Returns whether a panic has ended tracing.
pub fn has_panicked() -> bool {
    HAS_PANICKED.load(Relaxed)
}

/// Runs work that calls into libc on a thread of the program's: `errno` stays as it was, the
/// thread is not cancelled in the middle, and a panic ends tracing instead of the process.
pub fn transparently<R>(work: impl FnOnce() -> R) -> Option<R> {
    let mut cancel_state = 0;
    // SAFETY: both calls concern only this thread.
    let errno = unsafe {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel_state);
        *libc::__errno_location()
    };
    let outer = is_in_library_call().replace(true);
    let result = catch_panic(work);
    is_in_library_call().set(outer);
    // SAFETY: as above.
    unsafe {
        *libc::__errno_location() = errno;
        pthread_setcancelstate(cancel_state, &mut cancel_state);
    }
    result
}

/// Returns whether the calling thread is internal, or is inside [`transparently`]. It may then hold
/// the library's locks.
pub fn is_inside_library() -> bool {
    is_in_library_call().get() || crate::this_thread::is_internal_thread()
}

/// Locks a mutex, and ignores poison: the panic has ended tracing, and the program's own work must
/// go on.
///
/// The locks are std's because each is one futex word. parking_lot's share a global table, which a
/// forked child could inherit locked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
