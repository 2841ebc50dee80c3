//! Bounded waits, for steps that run clients' code, which may come back to it or never return.

use super::Timeout;
use crate::{PerProcess, gettid};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(5);
const FREE: u32 = 0;

/// A lock that its holder may take again.
#[derive(Default)]
pub struct ReentrantLock(PerProcess<AtomicU32>);

pub struct ReentrantGuard {
    /// Set if this turn is the one that must free it.
    holder: Option<&'static AtomicU32>,
    /// This thread had the turn already.
    pub is_nested: bool,
}

impl ReentrantLock {
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    /// `None` if another thread has kept it for too long: it may be waiting for this one.
    pub fn take(&self) -> Option<ReentrantGuard> {
        let (holder, tid) = (self.0.get(), gettid());
        if holder.load(SeqCst) == tid {
            return Some(ReentrantGuard { holder: None, is_nested: true });
        }
        let is_taken =
            wait_until(TIMEOUT, || holder.compare_exchange(FREE, tid, SeqCst, SeqCst).is_ok());
        is_taken.then(|| ReentrantGuard { holder: Some(holder), is_nested: false })
    }
}

impl Drop for ReentrantGuard {
    fn drop(&mut self) {
        self.holder.inspect(|holder| holder.store(FREE, SeqCst));
    }
}

/// Polls, for waits that are rare and mostly short. Returns false if the patience ran out.
/// Time for which the process was stopped does not count.
pub fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let mut timeout = Timeout::new(timeout);
    while !is_done() {
        let Some(longest) = timeout.next_sleep() else { return false };
        std::thread::sleep((timeout.elapsed() / 8).max(Duration::from_micros(50)).min(longest));
    }
    true
}
