//! Lets one thread sleep until another notifies it. Notifying is safe in a signal handler.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

const IDLE: u32 = 0;
const NOTIFIED: u32 = Wakeup::NOTIFIED;
const SLEEPING: u32 = 2;

/// A futex for one sleeper, which remembers a notification until the next wait.
#[derive(Default)]
#[repr(transparent)]
pub struct Wakeup(AtomicU32);

impl Wakeup {
    /// The value that another process stores in a shared word before it wakes the futex.
    pub const NOTIFIED: u32 = 1;

    /// Uses a word that may be in memory which another process shares.
    #[inline(always)]
    pub fn on(word: &AtomicU32) -> &Self {
        // SAFETY: the type is only such a word, and any value of it is harmless.
        unsafe { &*std::ptr::from_ref(word).cast() }
    }

    /// Returns one that has not been notified.
    pub const fn new() -> Self {
        Self(AtomicU32::new(IDLE))
    }

    /// Wakes the sleeper. It makes a system call only if that thread is asleep.
    pub fn notify(&self) {
        if self.0.swap(NOTIFIED, SeqCst) == SLEEPING {
            self.futex(libc::FUTEX_WAKE, 1, None);
        }
    }

    /// Sleeps until a notification or the limit. It returns at once if there has been a
    /// notification since the last wait, and may return early.
    pub fn wait(&self, limit: Option<Duration>) {
        self.wait_for_notification(limit);
    }

    /// Does the same as [`Wakeup::wait`], and returns whether there was a notification.
    pub fn wait_for_notification(&self, limit: Option<Duration>) -> bool {
        if self.0.compare_exchange(IDLE, SLEEPING, SeqCst, SeqCst).is_ok() {
            self.futex(libc::FUTEX_WAIT, SLEEPING, limit);
        }
        self.0.swap(IDLE, SeqCst) == NOTIFIED
    }

    fn futex(&self, operation: i32, value: u32, limit: Option<Duration>) {
        let limit = limit.map(|limit| libc::timespec {
            tv_sec: limit.as_secs() as _,
            tv_nsec: limit.subsec_nanos().into(),
        });
        let limit = limit.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the word and the time limit outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, value, limit) };
    }
}
