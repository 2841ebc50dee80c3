//! A lock with a bounded wait, for steps that run clients' code. That code may come back to the
//! same step, or never return.

use crate::per_process::PerProcess;
use crate::this_thread::gettid;
use crate::timeout::wait_until;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const FREE: u32 = 0;

/// A lock that its holder may take again.
#[derive(Default)]
pub struct ReentrantLock(PerProcess<AtomicU32>);

/// Holds a [`ReentrantLock`] until it is dropped.
pub struct ReentrantGuard {
    /// The lock's state, if this guard is the outermost and so must free it.
    holder: Option<&'static AtomicU32>,
    /// Whether this thread held the lock already.
    pub is_nested: bool,
}

impl ReentrantLock {
    /// Returns a lock that is free. It is also free in a forked child.
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    /// Takes the lock. Returns `None` if another thread keeps it for 5 s, since that one may be
    /// waiting for this one.
    pub fn take(&self) -> Option<ReentrantGuard> {
        let (holder, tid) = (self.0.get(), gettid());
        if holder.load(SeqCst) == tid {
            return Some(ReentrantGuard { holder: None, is_nested: true });
        }
        let is_taken =
            wait_until(LOCK_TIMEOUT, || holder.compare_exchange(FREE, tid, SeqCst, SeqCst).is_ok());
        is_taken.then(|| ReentrantGuard { holder: Some(holder), is_nested: false })
    }
}

impl Drop for ReentrantGuard {
    fn drop(&mut self) {
        if let Some(holder) = self.holder {
            holder.store(FREE, SeqCst);
        }
    }
}
