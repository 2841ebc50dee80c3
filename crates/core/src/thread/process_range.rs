//! Finds the process's open range, for work that a framework launches from a thread of its own.
//!
//! The process has one if exactly one thread has ranges open: that thread's innermost. The thread
//! that asks reads the others' slots, so a push and a pop do nothing for it.

use super::{RangeRef, StackKind, Thread, ThreadShared};
use crate::slot::Slot;
use rocprof_record::layout::{ARGS, HEADER, ID};
use rocprof_record::{ContextSet, CorrelationId, Header, Op, TextId};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// Shows the slots of one thread's stack of ranges to the other threads.
#[derive(Default)]
pub(super) struct RangeSlots {
    first: AtomicPtr<Slot>,
    count: AtomicUsize,
    older: AtomicPtr<RangeSlots>,
}

/// Lists the stacks on which a range has ever been pushed. None is removed.
#[derive(Default)]
pub(super) struct RangeStacks {
    newest: AtomicPtr<RangeSlots>,
}

impl ThreadShared {
    /// Shows other threads the slots that now hold this thread's ranges, outermost first. They are
    /// at least as many as before.
    pub(super) fn publish_ranges(&self, slots: &'static [Slot]) {
        let own = &self.range_slots;
        own.first.store(slots.as_ptr().cast_mut(), Release);
        if own.count.swap(slots.len(), Release) == 0 {
            let _ = self.process.range_stacks.newest.fetch_update(AcqRel, Acquire, |newest| {
                own.older.store(newest, Release);
                Some(std::ptr::from_ref(own).cast_mut())
            });
        }
    }
}

impl RangeSlots {
    fn slots(&self) -> &'static [Slot] {
        let count = self.count.load(Acquire);
        // SAFETY: a listed stack has slots, and none is ever freed. The pointer is stored before
        // its count, so it has at least as many as the count that was read before it.
        unsafe { std::slice::from_raw_parts(self.first.load(Acquire), count) }
    }
}

impl RangeStacks {
    /// Returns the open ranges of the one thread that has any, outermost first.
    fn open_ranges(&self) -> Option<&'static [Slot]> {
        // SAFETY: a listed stack is part of a thread's state, which is never freed.
        let follow = |link: &AtomicPtr<RangeSlots>| unsafe { link.load(Acquire).as_ref() };
        let all = std::iter::successors(follow(&self.newest), |it: &&RangeSlots| follow(&it.older));
        let mut in_use = all.map(RangeSlots::slots).filter(|slots| !slots[0].is_free());
        let slots = in_use.next().filter(|_| in_use.next().is_none())?;
        Some(&slots[..slots.iter().take_while(|slot| !slot.is_free()).count()])
    }
}

impl Thread {
    /// Returns the range to which the work that this thread launches now belongs: that of
    /// [`Thread::range`], or else the process's open range.
    #[inline(always)]
    pub fn range_of_work(&self) -> RangeRef {
        #[cold]
        #[inline(never)]
        fn of_process(thread: &Thread) -> RangeRef {
            thread.process_range().map_or(RangeRef::NONE, |(range, _)| range)
        }

        if self.may_take_process_range() { of_process(self) } else { self.range() }
    }

    /// Returns whether [`Thread::range_of_work`] has to look at other threads, which takes a call.
    #[inline(always)]
    pub fn may_take_process_range(&self) -> bool {
        // The main thread is not a framework's, and deferred work has the range of its own call.
        !(self.is_main | self.has_deferred_work)
            && self.stack(StackKind::Ranges).top().is_free()
            && self.inherited_range.id == CorrelationId::NONE
            && !self.process().range_stacks.newest.load(Relaxed).is_null()
    }

    /// Returns this thread's open ranges or else the process's, outermost first. Another thread may
    /// change the process's meanwhile.
    pub fn open_ranges_of_work(&self) -> &'static [Slot] {
        self.process_ranges().unwrap_or(self.stack(StackKind::Ranges).open())
    }

    /// Returns the process's open range and the contexts that record it, if it applies here.
    pub(super) fn process_range(&self) -> Option<(RangeRef, ContextSet)> {
        // A range that ends meanwhile gives way to the one around it.
        let words = self.process_ranges()?.iter().rev().find_map(Slot::snapshot)?;
        let range = RangeRef::from_words([words[ID], words[ARGS]]);
        (range.text != TextId::NONE).then_some((range, Header(words[HEADER]).contexts()))
    }

    fn process_ranges(&self) -> Option<&'static [Slot]> {
        // A worker has its region's range, even if that is none and another worker has pushed one.
        let mut scopes = self.stack(StackKind::Scopes).open().iter();
        let applies = self.may_take_process_range()
            && !scopes.any(|scope| scope.header().op() == Op::OMP_IMPLICIT_TASK);
        applies.then(|| self.process().range_stacks.open_ranges())?
    }
}
