//! Sets of contexts that tell every context apart.
//!
//! A record's header has 32 bits for its contexts. The first 31 contexts have a bit each, and all
//! later ones, the *sharers*, have [`ContextSet::SHARED`] between them. That bit sends an event down
//! the callback path, which notes the sharers that want it beside their client data. So the fast
//! path knows nothing of them, and a process with few contexts pays nothing for the limit.

use rocprof_record::ContextSet;
use std::ops::{BitAnd, BitOr, Sub};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

/// The index of the first sharer. The index before it, that of the shared bit, has no context.
pub(crate) const FIRST_SHARER: usize = ContextSet::BITS;
/// Every context's index is below this.
pub const CONTEXT_INDICES: usize = FIRST_SHARER + u64::BITS as usize;
/// The number of contexts that a process can have.
pub const MAX_CONTEXTS: usize = CONTEXT_INDICES - 1;

/// Holds a set of contexts, with one bit for each index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExactSet(u128);

impl ExactSet {
    /// The empty set.
    pub const NONE: Self = Self(0);

    pub(crate) const fn only(index: usize) -> Self {
        Self(1 << index)
    }

    /// Returns the contexts of `set`, with `sharers` in place of its shared bit.
    #[inline(always)]
    pub(crate) fn new(set: ContextSet, sharers: u64) -> Self {
        let sharers = if set.intersects(ContextSet::SHARED) { sharers } else { 0 };
        Self(u128::from((set - ContextSet::SHARED).0) | u128::from(sharers) << FIRST_SHARER)
    }

    /// Returns the sharers in the set, with the first as bit 0.
    #[inline(always)]
    pub(crate) fn sharers(self) -> u64 {
        (self.0 >> FIRST_SHARER) as u64
    }

    /// Returns the set as a record's header has it.
    #[inline(always)]
    pub fn as_set(self) -> ContextSet {
        let shared = if self.sharers() == 0 { ContextSet::NONE } else { ContextSet::SHARED };
        ContextSet(self.0 as u32) | shared
    }

    /// Returns whether the set has no context.
    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    /// Returns whether the set has the context with that index.
    #[inline(always)]
    pub fn contains(self, index: usize) -> bool {
        self.0 >> index & 1 != 0
    }

    /// Returns the indices of the contexts, lowest first.
    pub(crate) fn indices(self) -> impl Iterator<Item = usize> {
        ContextSet(self.0 as u32).indices().chain(sharer_indices(self.sharers()))
    }
}

/// Returns the indices of these sharers, lowest first.
pub(crate) fn sharer_indices(sharers: u64) -> impl Iterator<Item = usize> {
    let half = move |shift: usize| {
        ContextSet((sharers >> shift) as u32).indices().map(move |bit| FIRST_SHARER + shift + bit)
    };
    half(0).chain(half(ContextSet::BITS))
}

impl BitAnd for ExactSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for ExactSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for ExactSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// Holds an [`ExactSet`] that threads share. It is atomic for each context, and not as a whole.
#[derive(Default)]
pub struct AtomicExactSet {
    own: AtomicU32,
    sharers: AtomicU64,
}

impl AtomicExactSet {
    /// Returns an empty set.
    pub const fn new() -> Self {
        Self { own: AtomicU32::new(0), sharers: AtomicU64::new(0) }
    }

    #[inline(always)]
    pub(crate) fn load(&self) -> ExactSet {
        let own = ContextSet(self.own.load(SeqCst));
        ExactSet::new(own | ContextSet::SHARED, self.sharers.load(SeqCst))
    }

    /// Adds contexts, and returns those of them that were not in the set.
    pub fn insert(&self, contexts: ExactSet) -> ExactSet {
        let own = ContextSet(self.own.fetch_or(contexts.0 as u32, SeqCst));
        let sharers = self.sharers.fetch_or(contexts.sharers(), SeqCst);
        contexts - ExactSet::new(own | ContextSet::SHARED, sharers)
    }

    pub(crate) fn remove(&self, contexts: ExactSet) {
        self.own.fetch_and(!(contexts.0 as u32), SeqCst);
        self.sharers.fetch_and(!contexts.sharers(), SeqCst);
    }
}
