//! The stacks of records that are open on a thread.

use super::{OpenRecordData, Thread, ThreadShared, innermost_id};
use crate::loss::lose;
use crate::slot::Slot;
use rocprof_os::{transparently, without_signals};
use rocprof_record::layout::ARGS;
use rocprof_record::{ContextSet, CorrelationId, Loss};

/// Bounds the memory of a program that pushes and never pops.
const MAX_DEPTH: usize = 16384;

/// Names a thread's stacks. These kinds of record do not nest in each other, so each has a stack of
/// its own.
#[derive(Clone, Copy)]
pub enum StackKind {
    /// Calls of a runtime's functions.
    Calls,
    /// Ranges that the program has pushed.
    Ranges,
    /// Constructs that a runtime reports by a begin and an end, such as parallel regions.
    Scopes,
    /// Scopes that are the ancestors only of each other.
    DetachedScopes,
}

impl StackKind {
    pub(super) const ALL: [Self; 4] =
        [Self::Calls, Self::Ranges, Self::Scopes, Self::DetachedScopes];
}

impl Thread {
    /// Returns the thread's latest ID, and that of its innermost open record. One or the other
    /// changes whenever the thread begins or ends a record.
    #[inline(always)]
    pub fn progress(&self) -> [CorrelationId; 2] {
        [CorrelationId(self.last_id), innermost_id(&self.stacks, StackKind::Calls)]
    }
}

/// Holds a thread's open records of one kind.
pub struct Stack {
    /// The slots. The first stays free, as the top of an empty stack.
    slots: &'static [Slot],
    /// The innermost record, which is one of `slots`.
    top: *const Slot,
    last: *const Slot,
    /// The records' client data, by depth. It is empty until a context needs it.
    client_data: Vec<OpenRecordData>,
}

impl Stack {
    pub(super) fn new(kind: StackKind, slots: &'static [Slot]) -> Self {
        // A stack of ranges starts out as if it were full, so that `grow` sees the first push.
        let last = if let StackKind::Ranges = kind { &slots[0] } else { &slots[slots.len() - 1] };
        Self { slots, top: slots.as_ptr(), last, client_data: Vec::new() }
    }

    /// Returns the innermost record, or a slot of all zeros if the stack is empty.
    #[inline(always)]
    pub fn top(&self) -> &'static Slot {
        // SAFETY: it points at one of `slots`.
        unsafe { &*self.top }
    }

    /// Returns what would be on top after a pop, or `None` unless some context wants the top.
    #[inline(always)]
    pub fn under_top(&self) -> Option<&'static Slot> {
        // SAFETY: the first slot has no contexts, so the top is a later one.
        (!self.top().header().contexts().is_empty()).then(|| unsafe { &*self.top.sub(1) })
    }

    /// Returns the number of open records.
    #[inline(always)]
    pub fn depth(&self) -> usize {
        (self.top.addr() - self.slots.as_ptr().addr()) / size_of::<Slot>()
    }

    /// Returns the open records, outermost first.
    #[inline(always)]
    pub fn open(&self) -> &'static [Slot] {
        // SAFETY: the top is one of `slots`.
        unsafe { self.slots.get_unchecked(1..self.depth() + 1) }
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.top == self.last
    }

    /// Returns the slot that the next record takes, unless the stack is full.
    #[inline(always)]
    pub(super) fn above_top(&self) -> Option<&'static Slot> {
        // SAFETY: the top is not the last of `slots`.
        (!self.is_full()).then(|| unsafe { &*self.top.add(1) })
    }

    /// Makes `slot`, which is from [`Stack::above_top`], the top.
    #[inline(always)]
    pub(super) fn rise_to(&mut self, slot: &'static Slot) {
        self.top = self.slots.as_ptr().with_addr(std::ptr::from_ref(slot).addr());
    }

    /// Returns the next slot, which becomes the top.
    ///
    /// # Safety
    /// The stack is not full.
    #[inline(always)]
    pub(super) unsafe fn push(&mut self) -> &'static Slot {
        // SAFETY: the caller's promise.
        self.top = unsafe { self.top.add(1) };
        self.top()
    }

    /// Frees the top.
    ///
    /// # Safety
    /// The top is not free.
    #[inline(always)]
    pub(crate) unsafe fn pop(&mut self) {
        let top = self.top;
        self.top().clear();
        // SAFETY: the first slot is free, so this is a later one.
        self.top = unsafe { top.sub(1) };
    }

    /// Moves the records to more slots. Returns false, with the new record counted as dropped, if
    /// the stack stays full.
    #[cold]
    #[inline(never)]
    pub(super) fn grow(
        &mut self,
        kind: StackKind,
        shared: &ThreadShared,
        contexts: ContextSet,
    ) -> bool {
        if self.depth() == 0 {
            shared.publish_ranges(&self.slots[1..]);
            self.last = &self.slots[self.slots.len() - 1];
            return true;
        }
        let count =
            Some((4 * self.slots.len()).min(MAX_DEPTH)).filter(|&count| count > self.slots.len());
        let slots = count.and_then(|count| {
            transparently(|| without_signals(|| shared.process.storage.slots(count)))?
        });
        let Some(slots) = slots else {
            lose(contexts, Loss::NoRoom);
            return false;
        };
        for (old, new) in self.slots.iter().zip(slots) {
            new.fill(old.read(0), &old.words()[ARGS..]);
        }
        if let StackKind::Ranges = kind {
            shared.publish_ranges(&slots[1..]);
        }
        self.slots.iter().for_each(Slot::clear);
        let top = slots.as_ptr().wrapping_add(self.depth());
        (self.slots, self.top, self.last) = (slots, top, &slots[slots.len() - 1]);
        true
    }

    #[inline(always)]
    pub(crate) fn data_at(&mut self, depth: usize) -> &mut OpenRecordData {
        #[cold]
        #[inline(never)]
        fn grow(client_data: &mut Vec<OpenRecordData>, length: usize) {
            client_data.resize_with(length, OpenRecordData::on_stack);
        }

        if self.client_data.len() <= depth {
            grow(&mut self.client_data, depth + 1);
        }
        // SAFETY: it is long enough now.
        unsafe { self.client_data.get_unchecked_mut(depth) }
    }

    #[inline(always)]
    pub(crate) fn top_data(&self) -> Option<&OpenRecordData> {
        self.client_data.get(self.depth())
    }
}
