//! A slot holds a record while it is open.
//!
//! Slots lie in the live file, so that a reader can tell what a killed or hung process was doing.

use rocprof_record::layout::{ARGS, END, HEADER, ID, MAX_ARGS, SLOT_WORDS, START};
use rocprof_record::{CorrelationId, Header, Ticks};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// Holds a record from its beginning to its end. Only the record's owner writes to it.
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

    /// Marks the slot as in use. It comes last, since the slot reads as free until then.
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

    /// Returns `N` words from `first` on. Only the slot's owner may call it.
    ///
    /// It uses plain loads, which the compiler can merge into wide ones.
    #[inline(always)]
    pub(crate) fn read<const N: usize>(&self, first: usize) -> [u64; N] {
        // SAFETY: the words are in the slot, and only the owner, who is reading, writes them.
        unsafe { self.0[first..][..N].as_ptr().cast::<[u64; N]>().read() }
    }

    /// Returns every argument that a slot can hold. Those past the record's own are stale.
    pub fn args(&self) -> [u64; MAX_ARGS] {
        std::array::from_fn(|index| self.arg(index))
    }

    pub(crate) fn words(&self) -> [u64; SLOT_WORDS] {
        std::array::from_fn(|word| self.get(word))
    }

    /// Returns the record's header, which is zero in a free slot.
    #[inline(always)]
    pub fn header(&self) -> Header {
        Header(self.get(HEADER))
    }

    /// Returns whether the slot holds no record.
    #[inline(always)]
    pub fn is_free(&self) -> bool {
        self.get(HEADER) == 0
    }

    /// Returns the record's correlation ID.
    #[inline(always)]
    pub fn id(&self) -> CorrelationId {
        CorrelationId(self.get(ID))
    }

    /// Returns the time at which the record began.
    #[inline(always)]
    pub fn start(&self) -> Ticks {
        Ticks(self.get(START))
    }

    /// Returns one of the record's arguments.
    #[inline(always)]
    pub fn arg(&self, index: usize) -> u64 {
        self.get(ARGS + index)
    }

    /// Changes one of the record's arguments.
    #[inline(always)]
    pub fn set_arg(&self, index: usize, value: u64) {
        self.set(ARGS + index, value);
    }

    /// Returns a value that the source keeps with the open record, and that is not stored.
    ///
    /// It shares the last argument's word, so a record that fills the slot cannot have one.
    #[inline(always)]
    pub fn source_data(&self) -> u64 {
        self.get(SLOT_WORDS - 1)
    }

    /// Sets the value that [`Slot::source_data`] returns.
    #[inline(always)]
    pub fn set_source_data(&self, note: u64) {
        self.set(SLOT_WORDS - 1, note);
    }

    /// Changes the variant in the record's header.
    #[inline(always)]
    pub fn set_variant(&self, variant: u8) {
        self.set(HEADER, self.header().with_variant(variant).0);
    }

    /// Copies the slot from another thread. Returns `None` if it is free, or changed meanwhile.
    pub(crate) fn snapshot(&self) -> Option<[u64; SLOT_WORDS]> {
        let before = (self.0[HEADER].load(Acquire), self.get(ID));
        let words = self.words();
        fence(Acquire);
        let is_stable =
            [(words[HEADER], words[ID]), (self.get(HEADER), self.get(ID))] == [before; 2];
        (before.0 != 0 && is_stable).then_some(words)
    }
}
