//! The calling thread's ID, and whether it is one of the library's internal threads.

use crate::fast_local;
use std::cell::Cell;

fast_local!(fn is_own_thread() -> &Cell<bool>);

/// Returns the kernel's ID of the calling thread.
pub fn gettid() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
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
