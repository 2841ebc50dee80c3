//! Holds the memory that a process records into: its live file, its backlog and its counts of
//! losses and waits.

use rocprof_core::{RingId, SharedMemory};
use rocprof_os::{warn, warn_of_no_memory};
use rocprof_record::{Anchor, LossCounters, WaitCounters};
use rocprof_trace::{Backlog, LiveFile, Metadata};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Holds that memory. Making it touches no storage, so the program can record while storage does
/// not answer.
pub(crate) struct Output {
    pub(crate) metadata: Metadata,
    live: io::Result<&'static LiveFile>,
    pub(crate) backlog: Backlog,
    pub(crate) losses: &'static LossCounters,
    pub(crate) waits: &'static WaitCounters,
}

impl Output {
    /// Returns the output for a live file. Without one, everything is in private memory.
    pub(crate) fn new(metadata: Metadata, live: io::Result<LiveFile>, backlog_bytes: u64) -> Self {
        let live = live.map(|live| &*Box::leak(Box::new(live)));
        let file = live.as_ref().ok().copied();
        let losses = file.map_or_else(|| &*Box::leak(Box::default()), LiveFile::losses);
        let waits = file.map_or_else(|| &*Box::leak(Box::default()), LiveFile::waits);
        Self { metadata, live, backlog: Backlog::new(file, backlog_bytes, losses), losses, waits }
    }

    pub(crate) fn live(&self) -> Option<&'static LiveFile> {
        self.live.as_ref().ok().copied()
    }

    pub(crate) fn warn_if_not_live(&self) {
        if let Err(error) = &self.live {
            warn_of(error, false);
        }
    }

    /// Adds a segment to the live file. After a failure, the core goes on with private memory.
    fn add<T>(&self, add: impl FnOnce(&LiveFile) -> io::Result<T>) -> Option<T> {
        let live = self.live()?;
        add(live).inspect_err(|error| warn_of(error, live.is_beside_trace())).ok()
    }
}

/// Warns of a failure of the live file. A fault that also hits the trace file is reported only for
/// that file. Reaching the share of shared memory is no fault, and the reader reports it if it has
/// cost records.
fn warn_of(error: &io::Error, is_beside_trace: bool) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    match error.kind() {
        ErrorKind::OutOfMemory => warn_of_no_memory(),
        ErrorKind::FileTooLarge | ErrorKind::NotFound | ErrorKind::QuotaExceeded => {}
        ErrorKind::StorageFull if is_beside_trace => {}
        _ if HAS_WARNED.swap(true, Relaxed) => {}
        _ => warn(format_args!(
            "no room for the live file: {error}; a crash would lose the last 100 ms"
        )),
    }
}

impl SharedMemory for Output {
    fn ring(&self, ring: RingId, words: usize, is_first: bool) -> Option<&'static [AtomicU64]> {
        self.add(|live| live.add_ring(ring.0, words, is_first))
    }

    fn slots(&self, words: usize) -> Option<&'static [AtomicU64]> {
        self.add(|live| live.add_slots(words))
    }

    fn note_heartbeat(&self, now: Anchor) {
        if let Some(live) = self.live() {
            live.note_heartbeat(now);
        }
    }
}
