//! Blocks signals while the library holds a lock or writes on a thread of the program's.

use std::mem::zeroed;

/// Restores the thread's mask, less the signals that our own writes raised.
struct Blocked {
    mask: libc::sigset_t,
    pending: libc::sigset_t,
}

/// Runs `work` with the thread's signals blocked. A write to a closed pipe or past the file size
/// limit then fails, and does not kill the process.
pub fn without_signals<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the sets are plain data, valid for the calls.
    let _blocked = unsafe {
        let (mut all, mut blocked): (libc::sigset_t, Blocked) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut blocked.mask);
        libc::sigpending(&mut blocked.pending);
        blocked
    };
    work()
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the sets and the time are plain data, valid for the calls.
        unsafe {
            let mut ours = zeroed();
            for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
                if libc::sigismember(&self.pending, signal) == 0 {
                    libc::sigaddset(&mut ours, signal);
                }
            }
            while libc::sigtimedwait(&ours, std::ptr::null_mut(), &zeroed()) > 0 {}
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, std::ptr::null_mut());
        }
    }
}
