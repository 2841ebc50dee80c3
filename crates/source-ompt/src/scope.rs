//! The thread's stack of OpenMP scopes.
//!
//! Inside a traced scope every scope goes on the stack, traced or not, so that an end always
//! finds its own beginning. Outside, an untraced scope costs two loads.

use rocprof_core::{Event, FastPath, RangeRef, Slot, StackKind::Scopes, Thread, interest};
use rocprof_os::fast_local;
use rocprof_record::{ContextSet, Op, Ticks};
use std::cell::Cell;

/// The attribute of a task that takes its creator's range along. It is a bit of the task's
/// `ompt_data_t`, and of the source data of its scopes.
pub(crate) const HAS_RANGE: u64 = 1;
/// The spare arguments in which such a task's scope keeps the range that its thread had inherited.
const FORMER_RANGE_ARGS: [usize; 2] = [2, 3];

// How many scopes are on the stack, besides the initial task.
fast_local!(fn open_scopes() -> &Cell<u32>);

pub(crate) fn forked() {
    open_scopes().set(0);
}

#[inline(always)]
pub(crate) fn is_inside() -> bool {
    open_scopes().get() != 0
}

/// Returns whether a started context wants any of `ops`.
#[inline(always)]
pub(crate) fn is_any_traced(ops: &[Op]) -> bool {
    ops.iter().any(|&op| !interest(op).is_empty())
}

/// Returns whether a scope for these contexts must go on the stack.
#[inline(always)]
pub(crate) fn is_needed(contexts: ContextSet) -> bool {
    !contexts.is_empty() || is_inside()
}

#[inline(always)]
pub(crate) fn instant<const N: usize>(op: Op, variant: u8, args: [u64; N]) {
    // The arguments come one by one, in registers, so that the caller needs no stack frame.
    #[inline(never)]
    extern "C" fn slow_path<const N: usize>(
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
        slow_path::<N>(op.0, variant, arg(0), arg(1), arg(2), contexts.0);
    }
}

/// Returns the innermost scope, or a free slot if there is none.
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

/// Counts a scope that has been put on the stack.
#[inline(always)]
pub(crate) fn opened(scope: Option<&'static Slot>) -> Option<&'static Slot> {
    if scope.is_some() {
        open_scopes().update(|count| count.wrapping_add(1));
    }
    scope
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
    if !top_is(thread, op) {
        return None;
    }
    thread.end::<N>(Scopes, end)?;
    open_scopes().update(|count| count.wrapping_sub(1));
    Some(())
}

/// Ends the scopes inside the outermost `depth`, whose own ends never came.
#[cold]
#[inline(never)]
pub(crate) fn close_above(thread: &mut Thread, depth: usize, end: Ticks) {
    while thread.stack(Scopes).depth() > depth {
        if top_is(thread, Op::OMP_TASK) {
            leave_task_range(thread, top(thread));
        }
        if !top_is(thread, Op::OMP_INITIAL_TASK) {
            open_scopes().update(|count| count.wrapping_sub(1));
        }
        thread.end_any(Scopes, end);
    }
}

/// Makes the thread inherit a task's range until that task's scope ends.
pub(crate) fn enter_task_range(thread: &mut Thread, task: &Slot, range: RangeRef) {
    let former = thread.inherit_range(range);
    for (arg, word) in FORMER_RANGE_ARGS.into_iter().zip(former.to_words()) {
        task.set_arg(arg, word);
    }
}

fn leave_task_range(thread: &mut Thread, task: &Slot) {
    if task.source_data() & HAS_RANGE != 0 {
        thread.inherit_range(RangeRef::from_words(FORMER_RANGE_ARGS.map(|arg| task.arg(arg))));
    }
}

#[inline(always)]
pub(crate) fn is_task(op: Op) -> bool {
    matches!(op, Op::OMP_TASK | Op::OMP_IMPLICIT_TASK | Op::OMP_INITIAL_TASK)
}

/// Returns the innermost scope whose operation matches, and how many are around it.
#[inline(always)]
pub(crate) fn innermost(
    thread: &Thread,
    matches: impl Fn(Op) -> bool,
) -> Option<(usize, &'static Slot)> {
    thread.stack(Scopes).open().iter().enumerate().rfind(|(_, scope)| matches(scope.header().op()))
}
