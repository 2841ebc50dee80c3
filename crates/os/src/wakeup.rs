//! Lets one thread sleep until another rings. Ringing is safe in a signal handler.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

const QUIET: u32 = 0;
const RUNG: u32 = 1;
const SLEEPING: u32 = 2;

#[derive(Default)]
pub struct Wakeup(AtomicU32);

impl Wakeup {
    /// Makes a system call only if the other thread is asleep.
    pub fn ring(&self) {
        if self.0.swap(RUNG, SeqCst) == SLEEPING {
            self.futex(libc::FUTEX_WAKE, 1, None);
        }
    }

    /// Returns at once if the bell was rung since the last wait. May return early.
    pub fn wait(&self, limit: Option<Duration>) {
        if self.0.compare_exchange(QUIET, SLEEPING, SeqCst, SeqCst).is_ok() {
            self.futex(libc::FUTEX_WAIT, SLEEPING, limit);
        }
        self.0.swap(QUIET, SeqCst);
    }

    fn futex(&self, operation: i32, value: u32, limit: Option<Duration>) {
        let limit = limit.map(|limit| libc::timespec {
            tv_sec: limit.as_secs() as _,
            tv_nsec: limit.subsec_nanos().into(),
        });
        let limit = limit.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the time limit outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, limit) };
    }
}
