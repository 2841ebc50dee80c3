//! Gives the core its rings and slots from the live file.

use rocprof_core::os::say;
use rocprof_core::{RingId, SharedMemory};
use rocprof_trace::LiveFile;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

pub(crate) struct LiveMemory(pub(crate) LiveFile);

/// The core goes on with anonymous memory.
pub(crate) fn or_warn<T>(result: io::Result<T>) -> Option<T> {
    static SAID: AtomicBool = AtomicBool::new(false);
    if let Err(error) = &result
        && !SAID.swap(true, Relaxed)
    {
        say(format_args!("no room for the live file: {error}; a crash would lose the last 100 ms"));
    }
    result.ok()
}

impl SharedMemory for LiveMemory {
    fn ring(&self, words: usize) -> Option<(RingId, &'static [AtomicU64])> {
        or_warn(self.0.add_ring(words)).map(|(number, words)| (RingId(number), words))
    }

    fn slots(&self, words: usize) -> Option<&'static [AtomicU64]> {
        or_warn(self.0.add_slots(words))
    }
}
