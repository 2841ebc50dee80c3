//! Push and pop. Only traced ranges are on the thread's stack; the others are just counted.

use crate::filter;
use crate::message::Message;
use crate::nesting::range_nesting;
use crate::unmatched::note_unmatched;
use rocprof_core::{
    CallbackEvent, FastPath, SharedPayload, StackKind, Thread, clock, has_callbacks, interest,
};
use rocprof_record::{ContextSet, Op};
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;

/// Opens a range on this thread. Returns how many were open before.
#[inline(always)]
pub fn push(message: Message) -> c_int {
    let contexts = interest(Op::RANGE);
    if !contexts.is_empty() {
        let push =
            if has_callbacks(Op::RANGE, contexts) { push_with_callbacks } else { push_traced };
        return push(message, contexts.0);
    }
    if filter::is_set() {
        return push_untraced_with_filter(message);
    }
    let nesting = range_nesting();
    nesting.depth.replace(nesting.depth.get().wrapping_add(1)) as c_int
}

#[cold]
#[inline(never)]
extern "C-unwind" fn push_untraced_with_filter(message: Message) -> c_int {
    deepen(message).wrapping_sub(1) as c_int
}

/// Counts a new range, shows it to the filter, and returns the depth inside it.
///
/// The fast path does without this: the core turns that path off when there is a filter.
#[inline(always)]
fn deepen(message: Message) -> u32 {
    let nesting = range_nesting();
    let depth = nesting.depth.get().wrapping_add(1);
    nesting.depth.set(depth);
    filter::pushed(message, depth);
    depth
}

#[inline(never)]
extern "C-unwind" fn push_traced(message: Message, contexts: u32) -> c_int {
    let fast_path = |thread: &mut FastPath| {
        let event = message.cached_event(Op::RANGE, thread, ContextSet(contexts))?;
        let (range, nesting) = (thread.begin(StackKind::Ranges, event)?, range_nesting());
        let outer = nesting.depth.get();
        let depth = outer.wrapping_add(1);
        range.set_source_data(depth.into());
        nesting.depth.set(depth);
        nesting.traced_depth.set(depth);
        Some(outer as c_int)
    };
    Thread::if_fast_path(fast_path).unwrap_or_else(|| push_slow_path(message, contexts))
}

#[inline(never)]
extern "C-unwind" fn push_slow_path(message: Message, contexts: u32) -> c_int {
    Thread::notice_request(ContextSet(contexts));
    let (depth, nesting) = (deepen(message), range_nesting());
    Thread::with(ContextSet(contexts), |thread, contexts| {
        // A thread whose ranges the filter leaves out still makes the process's range ambiguous, so
        // the outermost of them gets a placeholder.
        let event = if depth == 1 && filter::is_set() {
            message.event_or_placeholder(Op::RANGE, thread, contexts)
        } else {
            message.event(Op::RANGE, thread, contexts)?
        };
        thread.begin(StackKind::Ranges, event)?.set_source_data(depth.into());
        nesting.traced_depth.set(depth);
        filter::recorded(depth);
        Some(())
    });
    depth.wrapping_sub(1) as c_int
}

#[inline(never)]
extern "C-unwind" fn push_with_callbacks(message: Message, contexts: u32) -> c_int {
    Thread::notice_request(ContextSet(contexts));
    let (depth, nesting) = (deepen(message), range_nesting());
    let outer = nesting.traced_depth.get();
    let mut payload = message.payload();
    // SAFETY: it is the payload of a range, and outlives the callbacks.
    let shared = unsafe { SharedPayload::new(&raw mut payload) };
    let payload_and_text = (shared, Some(message.callback_text()));
    let describe = move |thread: &mut Thread, recording| {
        // Before the callbacks, which may push and pop too.
        nesting.traced_depth.set(depth);
        filter::recorded(depth);
        (message.event_or_placeholder(Op::RANGE, thread, recording), depth.into())
    };
    if CallbackEvent::open(
        Op::RANGE,
        StackKind::Ranges,
        ContextSet(contexts),
        payload_and_text,
        describe,
    )
    .is_none()
    {
        nesting.traced_depth.set(outer);
    }
    depth.wrapping_sub(1) as c_int
}

/// Closes this thread's innermost range. Returns how many are left, or -1 if there was none.
#[inline(always)]
pub fn pop() -> c_int {
    let nesting = range_nesting();
    let depth = nesting.depth.get();
    if depth <= nesting.traced_depth.get() {
        let has_listeners = has_callbacks(Op::RANGE, ContextSet::ALL) && depth != 0;
        return if has_listeners { pop_with_callbacks(depth - 1) } else { pop_traced() };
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
    Thread::if_fast_path(fast_path).unwrap_or_else(|| pop_slow_path())
}

#[inline(never)]
extern "C-unwind" fn pop_slow_path() -> c_int {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    let nesting = range_nesting();
    let Some(left) = nesting.depth.get().checked_sub(1) else {
        note_unmatched(&IS_NOTED, Op::RANGE, "roctxRangePop was called with no range open");
        return -1;
    };
    Thread::with_own(|thread| {
        thread.end::<1>(StackKind::Ranges, clock::now());
        update_traced_depth(thread, left);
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
        callbacks
            .close::<1>(StackKind::Ranges, shared, move |thread| update_traced_depth(thread, left));
    }
    range_nesting().depth.set(left);
    left as c_int
}

#[inline(always)]
fn update_traced_depth(thread: &mut Thread, left: u32) {
    let mut traced_depth = thread.stack(StackKind::Ranges).top().source_data() as u32;
    if traced_depth > left {
        traced_depth = end_popped_ranges(thread, left);
    }
    range_nesting().traced_depth.set(traced_depth);
    filter::popped(left);
}

/// Ends the ranges that are deeper than `left`, and returns the depth inside the innermost one that
/// stays.
///
/// A signal handler that pops a range in the middle of a record has to leave it on the stack.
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
