//! Says which stack the work has that a thread begins.
//!
//! A HIP call finds its stack before it enters the runtime, and lends it to all that it causes. So
//! the runtime's own frames are neither unwound nor shown.

use crate::cache::capture;
use rocprof_core::{Context, Thread};
use rocprof_os::{PerProcess, fast_local, lock};
use rocprof_record::definition::CapturedStack;
use rocprof_record::{ContextSet, StackId};
use rustc_hash::FxHashSet;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// The tracer keeps the stacks of graphs in memory, so it takes only this many.
const MAX_CAPTURED_STACKS: usize = 1 << 14;

/// The contexts whose records have stacks.
static CONTEXTS: AtomicU32 = AtomicU32::new(0);
static CAPTURED: PerProcess<Mutex<FxHashSet<StackId>>> = PerProcess::new();

fast_local!(fn stack_of_call() -> &Cell<StackId>);

/// Gives a context's records their stacks. Only a library that `is_preloaded` can be sure that
/// [`library_loaded`](crate::library_loaded) is called for each other one.
pub fn enable(context: Context, is_preloaded: bool) {
    crate::module::prepare(is_preloaded);
    CONTEXTS.fetch_or(context.as_set().0, SeqCst);
}

/// Returns whether any context's records have stacks.
pub fn is_enabled() -> bool {
    is_wanted(ContextSet::ALL)
}

/// Returns whether a record for these contexts is to have a stack.
#[inline(always)]
pub fn is_wanted(contexts: ContextSet) -> bool {
    contexts.intersects(ContextSet(CONTEXTS.load(Relaxed)))
}

/// Returns the stack of the outermost call that has lent it to this thread's work, if there is one.
#[inline(always)]
pub fn current() -> StackId {
    stack_of_call().get()
}

/// Lends a stack to this thread's work, and returns the one that it replaces.
#[inline(always)]
pub fn make_current(stack: StackId) -> StackId {
    stack_of_call().replace(stack)
}

/// Returns the stack for a record that begins now: the [`current`] one, or else the caller's. It is
/// [`StackId::NONE`] if none of the contexts wants one.
#[inline(always)]
pub fn of_work_in(thread: &mut Thread, contexts: ContextSet) -> StackId {
    match current() {
        StackId::NONE if is_wanted(contexts) => capture(thread),
        current => current,
    }
}

/// Does the same as [`of_work_in`], for a caller that does not have the thread's state.
#[inline(always)]
pub fn of_work(contexts: ContextSet) -> StackId {
    #[inline(never)]
    fn capture_here() -> StackId {
        Thread::with_own(capture).unwrap_or_default()
    }

    match current() {
        StackId::NONE if is_wanted(contexts) => capture_here(),
        current => current,
    }
}

/// Returns the stack of a launch that a graph has captured, even while tracing is paused. The
/// graph's kernels may refer to it for as long as the process runs.
pub fn of_captured_launch() -> StackId {
    let stack = of_work(ContextSet::ALL);
    let mut captured = lock(CAPTURED.get());
    if stack == StackId::NONE || captured.contains(&stack) {
        return stack;
    } else if captured.len() == MAX_CAPTURED_STACKS {
        return StackId::NONE;
    }
    captured.insert(stack);
    // Recording may wait for the drain.
    drop(captured);
    Thread::with_own(|thread| thread.define(CapturedStack { stack }));
    stack
}

/// Lends a call's stack to the work inside it until it is dropped, however the call ends.
pub struct CallStack {
    stack: StackId,
    outer: StackId,
}

impl CallStack {
    /// Finds the caller's stack if the contexts want one, unless an enclosing call has lent its own.
    #[inline(always)]
    pub fn enter(contexts: ContextSet) -> Self {
        let stack = of_work(contexts);
        Self { stack, outer: make_current(stack) }
    }

    /// Returns the stack, which is [`StackId::NONE`] if none was wanted.
    #[inline(always)]
    pub fn id(&self) -> StackId {
        self.stack
    }
}

impl Drop for CallStack {
    #[inline(always)]
    fn drop(&mut self) {
        make_current(self.outer);
    }
}
