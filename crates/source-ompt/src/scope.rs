//! The thread's stack of OpenMP scopes.
//!
//! Inside a traced scope every scope goes on the stack, traced or not, so that an end always
//! finds its own beginning. Outside, an untraced scope costs two loads.

use crate::task;
use rocprof_core::{Event, FastPath, Slot, StackKind::Scopes, Thread, interest};
use rocprof_os::fast_local;
use rocprof_record::{ContextSet, Op, Ticks};
use std::cell::Cell;

// How many scopes are on the stack, besides the initial task.
fast_local!(fn open_scopes() -> &Cell<u32>);

pub(crate) fn forked() {
    open_scopes().set(0);
}

#[inline(always)]
pub(crate) fn is_inside() -> bool {
    open_scopes().get() != 0
}

/// Whether a scope for these contexts must go on the stack.
#[inline(always)]
pub(crate) fn is_needed(contexts: ContextSet) -> bool {
    !contexts.is_empty() || is_inside()
}

#[inline(always)]
pub(crate) fn instant<const N: usize>(op: Op, variant: u8, args: [u64; N]) {
    // The arguments come one by one, in registers, so that the caller needs no stack frame.
    #[inline(never)]
    extern "C" fn the_long_way<const N: usize>(
        op: u16,
        variant: u8,
        a: u64,
        b: u64,
        c: u64,
        contexts: u32,
    ) {
        let args: [u64; N] = std::array::from_fn(|index| [a, b, c][index]);
        Thread::with(ContextSet(contexts), |thread, contexts| {
            thread.instant(Event::new(Op(op), contexts, args).variant(variant))
        });
    }

    const { assert!(N <= 3) };
    let contexts = interest(op);
    let event = Event::new(op, contexts, args).variant(variant);
    if !contexts.is_empty() && Thread::if_fast_path(|thread| thread.instant(event)).is_none() {
        let arg = |index| args.get(index).copied().unwrap_or(0);
        the_long_way::<N>(op.0, variant, arg(0), arg(1), arg(2), contexts.0);
    }
}

/// A free slot if there is no scope.
#[inline(always)]
pub(crate) fn top(thread: &Thread) -> &'static Slot {
    thread.stack(Scopes).top()
}

#[inline(always)]
pub(crate) fn top_is(thread: &Thread, op: Op) -> bool {
    top(thread).header().op() == op
}

#[inline(always)]
pub(crate) fn open<const N: usize>(thread: &mut Thread, event: Event<N>) -> Option<&'static Slot> {
    opened(thread.begin(Scopes, event))
}

#[inline(always)]
pub(crate) fn try_open<const N: usize>(
    thread: &mut FastPath,
    event: Event<N>,
) -> Option<&'static Slot> {
    opened(thread.begin(Scopes, event))
}

/// For a scope that was put on the stack directly.
#[inline(always)]
pub(crate) fn opened(scope: Option<&'static Slot>) -> Option<&'static Slot> {
    scope.inspect(|_| open_scopes().update(|count| count.wrapping_add(1)))
}

/// Ends the innermost scope, which has `N` arguments.
#[inline(always)]
pub(crate) fn close<const N: usize>(thread: &mut Thread, end: Ticks) {
    open_scopes().update(|count| count.wrapping_sub(1));
    thread.end::<N>(Scopes, end);
}

/// Ends the innermost scope if it is an `op`, which has `N` arguments.
#[inline(always)]
pub(crate) fn try_close<const N: usize>(thread: &mut FastPath, op: Op, end: Ticks) -> Option<()> {
    top_is(thread, op).then_some(())?;
    thread.end::<N>(Scopes, end).inspect(|()| open_scopes().update(|count| count.wrapping_sub(1)))
}

/// Ends the scopes inside the outermost `depth`. They are those whose end never came.
#[cold]
#[inline(never)]
pub(crate) fn close_above(thread: &mut Thread, depth: usize, end: Ticks) {
    while thread.stack(Scopes).depth() > depth {
        if top_is(thread, Op::OMP_TASK) {
            task::restore_range(thread, top(thread));
        }
        if !top_is(thread, Op::OMP_INITIAL_TASK) {
            open_scopes().update(|count| count.wrapping_sub(1));
        }
        thread.end_any(Scopes, end);
    }
}

#[inline(always)]
pub(crate) fn is_task(op: Op) -> bool {
    matches!(op, Op::OMP_TASK | Op::OMP_IMPLICIT_TASK | Op::OMP_INITIAL_TASK)
}

/// The innermost scope whose operation matches, and how many are around it.
#[inline(always)]
pub(crate) fn innermost(
    thread: &Thread,
    matches: impl Fn(Op) -> bool,
) -> Option<(usize, &'static Slot)> {
    thread.stack(Scopes).open().iter().enumerate().rfind(|(_, scope)| matches(scope.header().op()))
}
