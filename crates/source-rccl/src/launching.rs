//! Says whether a thread is inside a call of RCCL, and which operations that call is launching.

use crate::operation::Operation;
use rocprof_os::fast_local;
use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::{dangling_mut, null_mut};

// It is null outside a call, and dangling in one that launches no operation.
fast_local!(fn rccl_launching() -> &Cell<*mut Launching<'static>>);

/// Holds the operations whose kernels the current call is to launch.
pub(crate) struct Launching<'a> {
    pub(crate) operations: &'a mut [Operation],
    /// Whether only a kernel's arguments tell which of the operations are its own.
    pub(crate) is_mixed: bool,
    /// If the call replays a graph, RCCL's kernels in that graph that have yet to be launched.
    pub(crate) graph_kernels: Option<&'a mut VecDeque<GraphKernel>>,
}

/// A kernel of RCCL's that a graph has captured.
#[derive(Clone)]
pub(crate) struct GraphKernel {
    /// The first word of its arguments, if we could read it.
    pub(crate) first_word: Option<u64>,
    /// Its operations among those of the graph.
    pub(crate) operations: Range<usize>,
}

/// Returns whether this thread is in a call that we follow. RCCL calls its own exports, and so do
/// plugins' callbacks.
#[inline(always)]
pub(crate) fn is_in_call() -> bool {
    !rccl_launching().get().is_null()
}

/// Marks the thread as in a call until it is dropped, however the call ends.
pub(crate) struct InCall(());

impl InCall {
    /// Returns `None` if the thread is in a call already.
    #[inline(always)]
    pub(crate) fn enter() -> Option<Self> {
        (!is_in_call()).then(|| {
            rccl_launching().set(dangling_mut());
            Self(())
        })
    }
}

impl Drop for InCall {
    #[inline(always)]
    fn drop(&mut self) {
        rccl_launching().set(null_mut());
    }
}

/// Restores the thread's earlier state when it is dropped.
struct Restore(*mut Launching<'static>);

impl Drop for Restore {
    #[inline(always)]
    fn drop(&mut self) {
        rccl_launching().set(self.0);
    }
}

impl Launching<'_> {
    /// Runs `call`, and offers the operations to the kernels that it launches on this thread.
    #[inline(always)]
    pub(crate) fn during<R>(mut self, call: impl FnOnce() -> R) -> R {
        let _restore = Restore(rccl_launching().replace((&raw mut self).cast()));
        call()
    }

    /// Runs `work` with what this thread is launching, if anything.
    #[inline(always)]
    pub(crate) fn with_current<R>(work: impl FnOnce(&mut Launching) -> R) -> Option<R> {
        let current = rccl_launching().get();
        if current.is_null() || current == dangling_mut() {
            return None;
        }
        let _restore = Restore(rccl_launching().replace(dangling_mut()));
        // SAFETY: `during` keeps the value alive, and nothing else has the pointer meanwhile.
        Some(work(unsafe { &mut *current }))
    }
}
