//! Gives the core its rings and slots from the live file.

use rocprof_core::os::{say, warn_of_no_memory};
use rocprof_core::{PerProcess, RingId, SharedMemory};
use rocprof_trace::LiveFile;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static LIVE: PerProcess<OnceLock<LiveMemory>> = PerProcess::new();

pub(crate) struct LiveMemory(pub(crate) LiveFile);

impl LiveMemory {
    pub(crate) fn create(trace_file: &Path, nonce: u64) -> io::Result<&'static Self> {
        let file = LiveFile::create(trace_file, nonce)?;
        Ok(LIVE.get().get_or_init(|| Self(file)))
    }

    pub(crate) fn current() -> Option<&'static Self> {
        LIVE.peek()?.get()
    }

    /// The core goes on with anonymous memory.
    fn or_warn<T>(&self, result: io::Result<T>) -> Option<T> {
        result.inspect_err(|error| warn(error, self.0.is_beside_trace())).ok()
    }
}

/// One fault gets one warning, so those that the trace file shares are left to that.
pub(crate) fn warn(error: &io::Error, is_beside_trace: bool) {
    static SAID: AtomicBool = AtomicBool::new(false);
    match error.kind() {
        ErrorKind::OutOfMemory => warn_of_no_memory(),
        ErrorKind::FileTooLarge | ErrorKind::NotFound => {}
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded if is_beside_trace => {}
        _ if SAID.swap(true, Relaxed) => {}
        _ => say(format_args!(
            "no room for the live file: {error}; a crash would lose the last 100 ms"
        )),
    }
}

impl SharedMemory for LiveMemory {
    fn ring(&self, words: usize) -> Option<(RingId, &'static [AtomicU64])> {
        self.or_warn(self.0.add_ring(words)).map(|(number, words)| (RingId(number), words))
    }

    fn slots(&self, words: usize) -> Option<&'static [AtomicU64]> {
        self.or_warn(self.0.add_slots(words))
    }
}
