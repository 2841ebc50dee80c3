//! The fast path, which nearly every event takes.
//!
//! Whatever would need a call is ruled out first: attaching, a filtered thread, the slow clock, a
//! full stack or ring, a new block of IDs, a new text. So the code saves no register and needs no
//! frame. Each step here is done whole or not at all. At a `None` the source starts again with
//! [`Thread::with`], which can do everything.

use super::{Event, IDS_PER_BLOCK, RangeRef, StackKind, Thread, attach, innermost_id};
use crate::slot::Slot;
use crate::{clock, wakeup};
use rocprof_record::layout::{ANCESTOR, ARGS, END, HEADER, ID, ORIGIN, START};
use rocprof_record::{CorrelationId, TextId, Ticks};
use std::ffi::c_char;

/// Gives access to a thread that is visible to every context, and whose clock is the TSC.
///
/// Each method does what the [`Thread`] method of its name does, for an event that some context
/// wants. It returns `None`, with nothing changed, if the slow path is needed.
pub struct FastPath<'a> {
    thread: &'a mut Thread,
    has_published: bool,
}

impl Thread {
    /// Runs `work` if the calling thread can take the fast path. When `work` returns `None`, it
    /// must have changed nothing.
    #[inline(always)]
    pub fn if_fast_path<R>(work: impl FnOnce(&mut FastPath) -> Option<R>) -> Option<R> {
        let (result, has_published) = attach::with_fast_path(
            #[inline(always)]
            |thread| {
                let mut fast_path = FastPath { thread, has_published: false };
                Some((work(&mut fast_path)?, fast_path.has_published))
            },
        )?;
        if has_published {
            wakeup::wake_if_parked();
        }
        Some(result)
    }
}

impl std::ops::Deref for FastPath<'_> {
    type Target = Thread;

    #[inline(always)]
    fn deref(&self) -> &Thread {
        self.thread
    }
}

// None of these methods may make a call, or the fast path would need a stack frame.
impl FastPath<'_> {
    /// Reads the TSC.
    #[inline(always)]
    pub fn now(&self) -> Ticks {
        clock::tsc()
    }

    /// Returns the next correlation ID without using it up, or `None` if the slow path is needed.
    #[inline(always)]
    fn next_id<const N: usize>(&self, event: &Event<N>) -> Option<CorrelationId> {
        let id = self.thread.last_id + 1;
        (!event.contexts.is_empty() && !id.is_multiple_of(IDS_PER_BLOCK))
            .then_some(CorrelationId(id))
    }

    // The next two store each word as soon as it is known. Gathering them first would take more
    // registers than a function may use without saving them.

    /// Records an event of no duration, and returns its ID.
    #[inline(always)]
    pub fn instant<const N: usize>(&mut self, event: Event<N>) -> Option<CorrelationId> {
        let id = self.next_id(&event)?;
        let Thread { output, stacks, last_id, tid, .. } = &mut *self.thread;
        let mut record = output.reserve(ARGS + N)?;
        *last_id = id.0;
        (0..N).for_each(|index| record.set(ARGS + index, event.args[index]));
        record.set(HEADER, event.header().0);
        record.set(ORIGIN, tid.0.into());
        record.set(ID, id.0);
        let now = clock::tsc();
        record.set(START, now.0);
        record.set(END, now.0);
        record.set(ANCESTOR, innermost_id(stacks, StackKind::Scopes).0);
        record.commit(ARGS + N);
        self.has_published = true;
        Some(id)
    }

    /// Opens a record on a stack, and returns its slot.
    #[inline(always)]
    pub fn begin<const N: usize>(
        &mut self,
        kind: StackKind,
        event: Event<N>,
    ) -> Option<&'static Slot> {
        self.begin_under(None, kind, event)
    }

    /// Opens a record under `ancestor`, or with `None` under the innermost open record.
    #[inline(always)]
    pub fn begin_under<const N: usize>(
        &mut self,
        ancestor: Option<CorrelationId>,
        kind: StackKind,
        event: Event<N>,
    ) -> Option<&'static Slot> {
        let (slot, id) = (self.stack(kind).above_top()?, self.next_id(&event)?);
        let thread = &mut *self.thread;
        thread.last_id = id.0;
        (0..N).for_each(|index| slot.set_arg(index, event.args[index]));
        slot.set(ORIGIN, thread.tid.0.into());
        slot.set(ID, id.0);
        slot.set(ANCESTOR, ancestor.unwrap_or_else(|| innermost_id(&thread.stacks, kind)).0);
        slot.set(START, clock::tsc().0);
        slot.open(event.header());
        thread.stacks[kind as usize].rise_to(slot);
        Some(slot)
    }

    /// Closes the innermost record of a stack. The record must have exactly `N` arguments.
    #[inline(always)]
    pub fn end<const N: usize>(&mut self, kind: StackKind, end: Ticks) -> Option<()> {
        if !self.thread.try_end::<N>(kind, end) {
            return None;
        }
        self.has_published = true;
        Some(())
    }

    #[inline(always)]
    pub(crate) fn end_with<const N: usize>(
        &mut self,
        kind: StackKind,
        args: &[u64; N],
    ) -> Option<()> {
        let (end, stack) = (self.now(), &mut self.thread.stacks[kind as usize]);
        if !self.thread.output.try_emit_slot_with(stack.top(), end.0, args) {
            return None;
        }
        // SAFETY: a free slot has no contexts, so it was not emitted.
        unsafe { stack.pop() };
        self.has_published = true;
        Some(())
    }

    /// Makes another thread's range apply here, wherever this thread has none of its own.
    #[inline(always)]
    pub fn inherit_range(&mut self, range: RangeRef) {
        self.thread.inherit_range(range);
    }

    /// Returns the ID of a message that this thread has recently interned at the same address.
    ///
    /// # Safety
    /// `message` is a C string.
    #[inline(always)]
    pub unsafe fn intern_message(&self, message: *const c_char) -> Option<TextId> {
        // SAFETY: the caller's promise.
        unsafe { self.thread.texts.find_recent(message) }
    }
}
