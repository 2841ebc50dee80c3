//! What is open on a thread.

use super::ThreadShared;
use super::tags::Tags;
use crate::{Slot, lose};
use rocprof_os::{transparently, without_signals};
use rocprof_record::layout::ARGS;
use rocprof_record::{ContextSet, Loss};

/// Bounds the memory of a program that pushes and never pops.
const MAX_DEPTH: usize = 16384;

/// These do not nest in each other, so each has a stack of its own.
#[derive(Clone, Copy)]
pub enum StackKind {
    Calls,
    Ranges,
    Scopes,
    /// For records that are nobody's ancestor but each other's.
    DetachedScopes,
}

impl StackKind {
    pub(super) const ALL: [Self; 4] =
        [Self::Calls, Self::Ranges, Self::Scopes, Self::DetachedScopes];
}

pub struct Stack {
    /// The first stays free, as the top of an empty stack.
    slots: &'static [Slot],
    /// One of `slots`.
    top: *const Slot,
    last: *const Slot,
    /// By depth; empty until a context needs them.
    tags: Vec<Tags>,
}

impl Stack {
    pub(super) fn new(slots: &'static [Slot]) -> Self {
        Self { slots, top: slots.as_ptr(), last: &slots[slots.len() - 1], tags: Vec::new() }
    }

    /// Of an empty stack, a slot that is all zeros.
    #[inline(always)]
    pub fn top(&self) -> &'static Slot {
        // SAFETY: it points at one of `slots`.
        unsafe { &*self.top }
    }

    /// What would be on top after a pop. `None` unless some context wants the top.
    #[inline(always)]
    pub fn under_top(&self) -> Option<&'static Slot> {
        // SAFETY: the first slot has no contexts, so the top is a later one.
        (!self.top().header().contexts().is_empty()).then(|| unsafe { &*self.top.sub(1) })
    }

    #[inline(always)]
    pub fn depth(&self) -> usize {
        (self.top.addr() - self.slots.as_ptr().addr()) / size_of::<Slot>()
    }

    /// Outermost first.
    #[inline(always)]
    pub fn open(&self) -> &'static [Slot] {
        // SAFETY: the top is one of `slots`.
        unsafe { self.slots.get_unchecked(1..self.depth() + 1) }
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.top == self.last
    }

    /// The slot that the next record takes, unless the stack is full.
    #[inline(always)]
    pub(super) fn above_top(&self) -> Option<&'static Slot> {
        // SAFETY: the top is not the last of `slots`.
        (!self.is_full()).then(|| unsafe { &*self.top.add(1) })
    }

    /// The slot is from [`Stack::above_top`].
    #[inline(always)]
    pub(super) fn rise_to(&mut self, slot: &'static Slot) {
        self.top = self.slots.as_ptr().with_addr(std::ptr::from_ref(slot).addr());
    }

    /// # Safety
    /// The stack is not full.
    #[inline(always)]
    pub(super) unsafe fn push(&mut self) -> &'static Slot {
        // SAFETY: the caller's promise.
        self.top = unsafe { self.top.add(1) };
        self.top()
    }

    /// # Safety
    /// The top is not free.
    #[inline(always)]
    pub(super) unsafe fn pop(&mut self) {
        let top = self.top;
        self.top().clear();
        // SAFETY: the first slot is free, so this is a later one.
        self.top = unsafe { top.sub(1) };
    }

    /// Returns false, with the record counted as dropped, if the stack stays full.
    #[cold]
    #[inline(never)]
    pub(super) fn grow(&mut self, seat: &ThreadShared, contexts: ContextSet) -> bool {
        let count =
            Some((4 * self.slots.len()).min(MAX_DEPTH)).filter(|&count| count > self.slots.len());
        let slots = count.and_then(|count| {
            transparently(|| without_signals(|| seat.process.storage.slots(count)))?
        });
        let Some(slots) = slots else {
            lose(contexts, Loss::NoRoom);
            return false;
        };
        for (old, new) in self.slots.iter().zip(slots) {
            new.fill(old.read(0), &old.words()[ARGS..]);
            old.clear();
        }
        let top = slots.as_ptr().wrapping_add(self.depth());
        (self.slots, self.top, self.last) = (slots, top, &slots[slots.len() - 1]);
        true
    }

    #[inline(always)]
    pub(super) fn tags_at(&mut self, depth: usize) -> &mut Tags {
        #[cold]
        #[inline(never)]
        fn grow(tags: &mut Vec<Tags>, length: usize) {
            tags.resize_with(length, Tags::default);
        }

        if self.tags.len() <= depth {
            grow(&mut self.tags, depth + 1);
        }
        // SAFETY: it is long enough now.
        unsafe { self.tags.get_unchecked_mut(depth) }
    }

    #[inline(always)]
    pub(super) fn top_tags(&self) -> Option<&Tags> {
        self.tags.get(self.depth())
    }
}
