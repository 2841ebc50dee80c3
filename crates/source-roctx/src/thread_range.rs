//! Push and pop. Only traced ranges are on the thread's stack; the others are just counted.

use crate::{Message, chosen, note_unmatched};
use rocprof_core::{
    CallbackEvent, FastPath, SharedPayload, StackKind, Thread, clock, has_callbacks, interest,
};
use rocprof_os::fast_local;
use rocprof_record::{ContextSet, Op};
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;

struct Nesting {
    depth: Cell<u32>,
    /// The depth inside the innermost traced range, or zero. Each slot's note has its own.
    traced_depth: Cell<u32>,
}

fast_local!(fn range_nesting() -> &Nesting);

/// Opens a range on this thread. Returns how many were open before.
#[inline(always)]
pub fn push(message: Message) -> c_int {
    let contexts = interest(Op::RANGE);
    if !contexts.is_empty() {
        let push =
            if has_callbacks(Op::RANGE, contexts) { push_with_callbacks } else { push_traced };
        return push(message, contexts.0);
    }
    let nesting = range_nesting();
    nesting.depth.replace(nesting.depth.get().wrapping_add(1)) as c_int
}

#[inline(never)]
extern "C-unwind" fn push_traced(message: Message, contexts: u32) -> c_int {
    let fast_path = |thread: &mut FastPath| {
        let event = message.known_event(Op::RANGE, thread, ContextSet(contexts))?;
        let (range, nesting) = (thread.begin(StackKind::Ranges, event)?, range_nesting());
        let outer = nesting.depth.get();
        let depth = outer.wrapping_add(1);
        range.set_source_data(depth.into());
        nesting.depth.set(depth);
        nesting.traced_depth.set(depth);
        Some(outer as c_int)
    };
    Thread::if_fast_path(fast_path).unwrap_or_else(|| push_the_long_way(message, contexts))
}

#[inline(never)]
extern "C-unwind" fn push_the_long_way(message: Message, contexts: u32) -> c_int {
    let nesting = range_nesting();
    let depth = nesting.depth.get().wrapping_add(1);
    nesting.depth.set(depth);
    Thread::with(ContextSet(contexts), |thread, contexts| {
        let event = message.event(Op::RANGE, thread, contexts)?;
        thread.begin(StackKind::Ranges, event)?.set_source_data(depth.into());
        nesting.traced_depth.set(depth);
        Some(())
    });
    depth.wrapping_sub(1) as c_int
}

#[inline(never)]
extern "C-unwind" fn push_with_callbacks(message: Message, contexts: u32) -> c_int {
    let nesting = range_nesting();
    let depth = nesting.depth.get().wrapping_add(1);
    nesting.depth.set(depth);
    chosen::pushing(message, depth);
    let outer = nesting.traced_depth.get();
    let mut payload = message.payload();
    // SAFETY: it is the payload of a range, and outlives the callbacks.
    let shared = unsafe { SharedPayload::new(&raw mut payload) };
    let shown = (shared, Some(message.kept_text()));
    let describe = move |thread: &mut Thread, keeping| {
        // Before the callbacks, which may push and pop too.
        nesting.traced_depth.set(depth);
        (message.heard_event(Op::RANGE, thread, keeping), depth.into())
    };
    if CallbackEvent::open(Op::RANGE, StackKind::Ranges, ContextSet(contexts), shown, describe)
        .is_none()
    {
        nesting.traced_depth.set(outer);
        chosen::popped(depth.wrapping_sub(1));
    }
    depth.wrapping_sub(1) as c_int
}

/// Closes this thread's innermost range. Returns how many are left, or -1 if there was none.
#[inline(always)]
pub fn pop() -> c_int {
    let nesting = range_nesting();
    let depth = nesting.depth.get();
    if depth <= nesting.traced_depth.get() {
        let is_heard = has_callbacks(Op::RANGE, ContextSet::ALL) && depth != 0;
        return if is_heard { pop_with_callbacks(depth - 1) } else { pop_traced() };
    }
    nesting.depth.set(depth - 1);
    (depth - 1) as c_int
}

#[inline(never)]
extern "C-unwind" fn pop_traced() -> c_int {
    let fast_path = |thread: &mut FastPath| {
        let (now, nesting) = (thread.now(), range_nesting());
        let outer = thread.stack(StackKind::Ranges).under_top()?.source_data() as u32;
        let left = (outer < nesting.depth.get()).then(|| nesting.depth.get() - 1)?;
        thread.end::<1>(StackKind::Ranges, now)?;
        nesting.traced_depth.set(outer);
        nesting.depth.set(left);
        Some(left as c_int)
    };
    Thread::if_fast_path(fast_path).unwrap_or_else(|| pop_the_long_way())
}

#[inline(never)]
extern "C-unwind" fn pop_the_long_way() -> c_int {
    static SAID: AtomicBool = AtomicBool::new(false);
    let nesting = range_nesting();
    let Some(left) = nesting.depth.get().checked_sub(1) else {
        note_unmatched(&SAID, Op::RANGE, "roctxRangePop was called with no range open");
        return -1;
    };
    Thread::with_own(|thread| {
        thread.end::<1>(StackKind::Ranges, clock::now());
        follow_pop(thread, left);
    });
    nesting.depth.set(left);
    left as c_int
}

#[inline(never)]
extern "C-unwind" fn pop_with_callbacks(left: u32) -> c_int {
    let resume = |thread: &mut Thread| CallbackEvent::resume(Op::RANGE, thread, StackKind::Ranges);
    if let Some((callbacks, text)) = Thread::with_own(resume) {
        let mut payload = Message(text).payload();
        // SAFETY: it is the payload of a range, and outlives the callbacks.
        let shared = unsafe { SharedPayload::new(&raw mut payload) };
        callbacks.close::<1>(StackKind::Ranges, shared, move |thread| follow_pop(thread, left));
    }
    chosen::popped(left);
    range_nesting().depth.set(left);
    left as c_int
}

#[inline(always)]
fn follow_pop(thread: &mut Thread, left: u32) {
    let mut traced_depth = thread.stack(StackKind::Ranges).top().source_data() as u32;
    if traced_depth > left {
        traced_depth = end_popped_ranges(thread, left);
    }
    range_nesting().traced_depth.set(traced_depth);
}

/// A signal handler that pops a range in the middle of a record leaves it on the stack.
/// Returns the depth inside the innermost range that stays.
#[cold]
#[inline(never)]
fn end_popped_ranges(thread: &mut Thread, left: u32) -> u32 {
    loop {
        let top = thread.stack(StackKind::Ranges).top();
        if top.source_data() as u32 <= left || top.is_free() {
            return top.source_data() as u32;
        }
        thread.end_any(StackKind::Ranges, clock::now());
    }
}
