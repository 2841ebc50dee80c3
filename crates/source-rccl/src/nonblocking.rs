//! Keeps the operations of nonblocking communicators, whose kernels RCCL launches on a thread of its
//! own. That may happen before or after the call returns, so they are handed over before the call.
//!
//! The program must wait for that thread before its next call on the communicator. So whatever is
//! still here then has had no kernel.

use crate::functions::Pointer;
use crate::operation::Operation;
use rocprof_os::{PerProcess, lock, transparently};
use std::sync::Mutex;

static HANDED_OVER: PerProcess<Mutex<Vec<Operation>>> = PerProcess::new();

/// Takes the operations that are waiting, and leaves them marked as done with.
pub(crate) fn hand_over(operations: &mut [Operation]) {
    transparently(|| {
        lock(HANDED_OVER.get()).extend(operations.iter().filter(|it| it.is_waiting));
    });
    operations.iter_mut().for_each(|operation| operation.is_waiting = false);
}

/// Runs `work` with the operations of all threads, if there are any.
pub(crate) fn with_all<R>(work: impl FnOnce(&mut [Operation]) -> R) -> Option<R> {
    let all = HANDED_OVER.peek()?;
    transparently(|| {
        let mut all = lock(all);
        let result = (!all.is_empty()).then(|| work(&mut all));
        all.retain(|operation| operation.is_waiting);
        result
    })?
}

/// Gives `finish` each operation of these handles that no kernel has taken.
pub(crate) fn take_back(is_wanted: impl Fn(Pointer) -> bool, finish: impl Fn(&mut Operation)) {
    let Some(all) = HANDED_OVER.peek() else { return };
    transparently(|| {
        // Recording may wait for the drain, so it comes after the lock.
        let mut left = Vec::from_iter(lock(all).extract_if(.., |it| is_wanted(it.handle)));
        left.iter_mut().for_each(finish);
    });
}
