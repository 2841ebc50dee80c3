//! The calling thread's ID, whether it is one of the library's internal threads, and whether it has
//! outlived the main thread.

use crate::fast_local;
use std::cell::Cell;

fast_local!(fn is_own_thread() -> &Cell<bool>);

/// Returns the kernel's ID of the calling thread.
pub fn gettid() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Returns whether the main thread has called `pthread_exit`. The process then lives only until
/// its other threads have exited, so a thread of ours must not outstay them.
pub fn has_main_thread_exited() -> bool {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    String::from_utf8_lossy(&status).contains("\nState:\tZ")
}

/// Returns whether this library started the calling thread.
#[inline]
pub fn is_internal_thread() -> bool {
    is_own_thread().get()
}

/// Marks the calling thread as internal, or as one of the program's.
pub fn set_internal_thread(is_internal_thread: bool) {
    is_own_thread().set(is_internal_thread);
}
