//! Hands out rings and slots: from shared memory while it lasts, else from anonymous pages.

use crate::os::{lock, warn_of_no_memory};
use crate::{RingId, SharedMemory};
use rocprof_record::layout::{ARGS, END, HEADER, ID, MAX_ARGS, SLOT_WORDS, START};
use rocprof_record::{ContextSet, CorrelationId, Header, Ticks};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// Holds a record from its beginning to its end, where a reader can find it if there is no end.
#[repr(transparent)]
pub struct Slot([AtomicU64; SLOT_WORDS]);

impl Slot {
    #[inline(always)]
    pub(crate) fn get(&self, word: usize) -> u64 {
        self.0[word].load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn set(&self, word: usize, value: u64) {
        self.0[word].store(value, Relaxed);
    }

    /// The header goes in last: until then the slot reads as free.
    #[inline(always)]
    pub(crate) fn open(&self, header: Header) {
        self.0[HEADER].store(header.0, Release);
    }

    #[inline(always)]
    pub(crate) fn fill(&self, fixed: [u64; ARGS], args: &[u64]) {
        // The end is never written, so it stays zero.
        (HEADER + 1..END).for_each(|word| self.set(word, fixed[word]));
        args.iter().enumerate().for_each(|(index, &arg)| self.set(ARGS + index, arg));
        self.open(Header(fixed[HEADER]));
    }

    #[inline(always)]
    pub(crate) fn clear(&self) {
        self.0[HEADER].store(0, Release);
    }

    /// Only for the slot's owner. Plain loads can be merged into wide ones; atomic ones cannot.
    #[inline(always)]
    pub(crate) fn read<const N: usize>(&self, first: usize) -> [u64; N] {
        // SAFETY: the words are in the slot, and only the owner, who is reading, writes them.
        unsafe { self.0[first..][..N].as_ptr().cast::<[u64; N]>().read() }
    }

    pub fn args(&self) -> [u64; MAX_ARGS] {
        std::array::from_fn(|index| self.arg(index))
    }

    pub(crate) fn words(&self) -> [u64; SLOT_WORDS] {
        std::array::from_fn(|word| self.get(word))
    }

    #[inline(always)]
    pub fn header(&self) -> Header {
        Header(self.get(HEADER))
    }

    #[inline(always)]
    pub fn is_free(&self) -> bool {
        self.get(HEADER) == 0
    }

    #[inline(always)]
    pub fn id(&self) -> CorrelationId {
        CorrelationId(self.get(ID))
    }

    #[inline(always)]
    pub fn start(&self) -> Ticks {
        Ticks(self.get(START))
    }

    #[inline(always)]
    pub fn arg(&self, index: usize) -> u64 {
        self.get(ARGS + index)
    }

    #[inline(always)]
    pub fn set_arg(&self, index: usize, value: u64) {
        self.set(ARGS + index, value);
    }

    /// A word for the source's own use, unless the record's arguments fill the slot.
    #[inline(always)]
    pub fn note(&self) -> u64 {
        self.get(SLOT_WORDS - 1)
    }

    #[inline(always)]
    pub fn set_note(&self, note: u64) {
        self.set(SLOT_WORDS - 1, note);
    }

    #[inline(always)]
    pub fn set_variant(&self, variant: u8) {
        self.set(HEADER, self.header().with_variant(variant).0);
    }

    /// From another thread. `None` if the slot is free, or changed while it was being read.
    fn snapshot(&self) -> Option<[u64; SLOT_WORDS]> {
        let before = (self.0[HEADER].load(Acquire), self.get(ID));
        let words = self.words();
        fence(Acquire);
        let is_stable =
            [(words[HEADER], words[ID]), (self.get(HEADER), self.get(ID))] == [before; 2];
        (before.0 != 0 && is_stable).then_some(words)
    }
}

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
