//! Hands out rings and slots: from shared memory while it lasts, else from anonymous pages.

use crate::clock;
use crate::sink::{NewPacker, RingId, SharedMemory, Store};
use crate::slot::Slot;
use rocprof_os::{lock, warn_of_no_memory};
use rocprof_record::layout::{HEADER, SLOT_WORDS};
use rocprof_record::{ContextSet, Header, Nanos, Wait, WaitCounters};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub(crate) struct Storage {
    pub(crate) shared: Option<&'static dyn SharedMemory>,
    pub(crate) new_packer: Option<NewPacker>,
    waits: Option<&'static WaitCounters>,
    next_ring: AtomicU32,
    slots: Mutex<Vec<&'static [Slot]>>,
}

impl Storage {
    pub(crate) fn new(store: Option<&Store>) -> Self {
        Self {
            shared: store.and_then(|store| store.memory),
            new_packer: store.and_then(|store| store.new_packer),
            waits: store.and_then(|store| store.waits),
            next_ring: AtomicU32::new(0),
            // This capacity spares a thread's first event an allocation. That event may be in a
            // signal handler.
            slots: Mutex::new(Vec::with_capacity(1024)),
        }
    }

    /// Counts a wait of the calling thread, if it is one of the program's.
    pub(crate) fn count_wait(&self, wait: Wait, time: Duration) {
        if let Some(waits) = self.waits
            && !rocprof_os::is_internal_thread()
        {
            waits.add(wait, time);
        }
    }

    /// Counts a wait that began at `start` and ends now.
    pub(crate) fn count_wait_since(&self, wait: Wait, start: Nanos) {
        self.count_wait(wait, Duration::from_nanos(clock::boottime().0.saturating_sub(start.0)));
    }

    pub(crate) fn new_ring_id(&self) -> RingId {
        RingId(self.next_ring.fetch_add(1, Relaxed))
    }

    pub(crate) fn ring(
        &self,
        ring: RingId,
        words: usize,
        is_first: bool,
    ) -> Option<&'static [AtomicU64]> {
        self.allocate(words, |shared| shared.ring(ring, words, is_first))
    }

    pub(crate) fn slots(&self, count: usize) -> Option<&'static [Slot]> {
        let words = count * SLOT_WORDS;
        let memory = self.allocate(words, |shared| shared.slots(words))?;
        // SAFETY: a slot is just that many words.
        let slots = unsafe { std::slice::from_raw_parts(memory.as_ptr().cast(), count) };
        lock(&self.slots).push(slots);
        Some(slots)
    }

    fn allocate(
        &self,
        words: usize,
        from: impl FnOnce(&'static dyn SharedMemory) -> Option<&'static [AtomicU64]>,
    ) -> Option<&'static [AtomicU64]> {
        let start = clock::boottime();
        let memory = self.shared.and_then(from).or_else(|| anonymous(words));
        self.count_wait_since(Wait::SetUp, start);
        memory
    }

    /// Returns whether any of `contexts` has a kernel or a copy in flight.
    pub(crate) fn has_gpu_work(&self, contexts: ContextSet) -> bool {
        let mut headers = lock(&self.slots).clone().into_iter().flatten().map(Slot::header);
        headers.any(|header| header.op().runs_on_gpu() && header.contexts().intersects(contexts))
    }

    /// Returns the records that are in slots now, one after another.
    pub(crate) fn open_records(&self) -> Vec<u64> {
        let mut open = Vec::new();
        for words in lock(&self.slots).iter().copied().flatten().filter_map(Slot::snapshot) {
            open.extend(&words[..Header(words[HEADER]).words()]);
        }
        open
    }
}

/// Maps zeroed pages that are never freed.
pub(crate) fn anonymous(words: usize) -> Option<&'static [AtomicU64]> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping overlaps nothing, and zero is a valid word.
    unsafe {
        let pages = libc::mmap(std::ptr::null_mut(), words * 8, access, flags, -1, 0);
        if pages == libc::MAP_FAILED {
            warn_of_no_memory();
            return None;
        }
        Some(std::slice::from_raw_parts(pages.cast(), words))
    }
}
