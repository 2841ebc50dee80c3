//! Hands out rings and slots: from shared memory while it lasts, else from anonymous pages.

use crate::os::{lock, warn_of_no_memory};
use crate::{RingId, SharedMemory, Slot};
use rocprof_record::layout::{HEADER, SLOT_WORDS};
use rocprof_record::{ContextSet, Header};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

pub(crate) struct Storage {
    shared: Option<&'static dyn SharedMemory>,
    /// These count down, to stay clear of the shared memory's.
    next_anonymous_ring: AtomicU32,
    slots: Mutex<Vec<&'static [Slot]>>,
}

impl Storage {
    pub(crate) fn new(shared: Option<&'static dyn SharedMemory>) -> Self {
        // Room up front spares a thread's first event, which may be in a signal handler, a malloc.
        let slots = Mutex::new(Vec::with_capacity(1024));
        Self { shared, next_anonymous_ring: AtomicU32::new(u32::MAX - 1), slots }
    }

    pub(crate) fn ring(&self, words: usize) -> Option<(RingId, &'static [AtomicU64])> {
        self.shared.and_then(|shared| shared.ring(words)).or_else(|| {
            Some((RingId(self.next_anonymous_ring.fetch_sub(1, Relaxed)), anonymous(words)?))
        })
    }

    pub(crate) fn slots(&self, count: usize) -> Option<&'static [Slot]> {
        let words = count * SLOT_WORDS;
        let memory =
            self.shared.and_then(|shared| shared.slots(words)).or_else(|| anonymous(words))?;
        // SAFETY: a slot is just that many words.
        let slots = unsafe { std::slice::from_raw_parts(memory.as_ptr().cast(), count) };
        lock(&self.slots).push(slots);
        Some(slots)
    }

    pub(crate) fn has_gpu_work(&self, contexts: ContextSet) -> bool {
        let mut headers = lock(&self.slots).clone().into_iter().flatten().map(Slot::header);
        headers.any(|header| header.op().runs_on_gpu() && header.contexts().intersects(contexts))
    }

    /// The records that are in slots now, one after another.
    pub(crate) fn open_records(&self) -> Vec<u64> {
        let mut open = Vec::new();
        for words in lock(&self.slots).iter().copied().flatten().filter_map(Slot::snapshot) {
            open.extend(&words[..Header(words[HEADER]).words()]);
        }
        open
    }
}

/// Zeroed, page-aligned and never freed.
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
