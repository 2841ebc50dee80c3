//! Finds the forward operator of a backward one.
//!
//! Each thread numbers the autograd nodes that it makes. A backward operator has the thread and the
//! number of its node. A forward operator has the number that was next at its start, so it made the
//! nodes from there up to the number that is next at its end, unless an operator inside it did.

use rocprof_os::LazyZeroed;
use rocprof_record::CorrelationId;
use rocprof_stacks::KeptStack;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// The number of nodes that are remembered. A node replaces the one that many before it.
const NODES: usize = 1 << 18;

// SAFETY: atomics are valid as zeros.
static TABLE: LazyZeroed<[Entry; NODES]> = unsafe { LazyZeroed::new() };

/// Describes the operator that made a node.
#[derive(Clone, Copy, Default)]
pub(crate) struct Forward {
    pub(crate) id: CorrelationId,
    pub(crate) stack: Option<KeptStack>,
}

struct Entry {
    /// The node's thread and number. It is zero while the rest is being written.
    node: AtomicU64,
    id: AtomicU64,
    stack: AtomicU64,
}

/// Returns a node's entry, and what identifies the node in it. Threads are numbered from 1.
#[inline(always)]
fn entry_of(table: &[Entry; NODES], thread: u64, sequence: u64) -> (&Entry, u64) {
    // A thread's nodes are next to each other, and far from those of the next few threads.
    let first = thread.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - NODES.ilog2());
    (&table[first.wrapping_add(sequence) as usize % NODES], thread << 44 ^ sequence)
}

/// Notes that an operator, which is ending on this thread, has made those of these nodes that no
/// operator inside it has. `describe` is called only if there are any.
#[inline]
pub(crate) fn remember(thread: u64, nodes: Range<u64>, describe: impl FnOnce() -> Forward) {
    let Some(table) = TABLE.get() else { return };
    let forward = std::cell::LazyCell::new(describe);
    // Of more nodes than the table holds, each would seem to be new.
    for sequence in Some(nodes).filter(|it| it.end - it.start <= NODES as u64).unwrap_or_default() {
        let (entry, node) = entry_of(table, thread, sequence);
        if entry.node.load(Relaxed) != node {
            let Forward { id, stack } = *forward;
            entry.node.store(0, Relaxed);
            fence(Release);
            entry.id.store(id.0, Relaxed);
            entry.stack.store(KeptStack::to_word(stack), Release);
            entry.node.store(node, Release);
        }
    }
}

/// Returns the operator that made a node, if it was recorded and is still remembered.
pub(crate) fn find(thread: u64, sequence: i64) -> Option<Forward> {
    let (entry, node) = entry_of(TABLE.peek()?, thread, sequence.try_into().ok()?);
    let before = entry.node.load(Acquire);
    let id = CorrelationId(entry.id.load(Relaxed));
    // SAFETY: the word is zero or is from `to_word`.
    let stack = unsafe { KeptStack::from_word(entry.stack.load(Acquire)) };
    fence(Acquire);
    ([before, entry.node.load(Relaxed)] == [node; 2]).then_some(Forward { id, stack })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_belongs_to_the_innermost_operator_that_made_it_until_it_is_replaced() {
        let operator = |id| move || Forward { id: CorrelationId(id), stack: None };
        let found = |thread, sequence| find(thread, sequence).map(|forward| forward.id.0);
        remember(1, 11..12, operator(2));
        remember(1, 10..13, operator(1));
        let expected = [None, Some(1), Some(2), Some(1), None];
        assert_eq!([9, 10, 11, 12, 13].map(|sequence| found(1, sequence)), expected);
        assert_eq!([found(2, 11), found(1, -1)], [None; 2]);

        let later = 11 + NODES as u64;
        remember(1, later..later + 1, operator(3));
        assert_eq!([found(1, 11), found(1, later as i64)], [None, Some(3)]);
    }
}
