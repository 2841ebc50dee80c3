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

fast_local!(fn is_guarded() -> &Cell<bool>);

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// Turns a panic into the end of tracing. It costs nothing while there is none.
#[inline(always)]
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).map_err(give_up).ok()
}

#[cold]
#[inline(never)]
fn give_up(_panic: Box<dyn std::any::Any + Send>) {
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

/// Whether a panic has ended tracing.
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
    let outer = is_guarded().replace(true);
    let result = catch_panic(work);
    is_guarded().set(outer);
    // SAFETY: as above.
    unsafe {
        *libc::__errno_location() = errno;
        pthread_setcancelstate(cancel_state, &mut cancel_state);
    }
    result
}

/// Whether this is a thread of ours, or one that is inside [`transparently`]. It may then hold our locks.
pub fn is_inside_library() -> bool {
    is_guarded().get() || crate::is_internal_thread()
}

/// Ignores poison: the panic has ended tracing, and the program's own work must go on.
///
/// The locks are std's because each is one futex word. parking_lot's share a global table,
/// which a forked child could inherit locked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
