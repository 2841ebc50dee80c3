//! The inputs of the tree of ranges: the records that nest, and the GPU work that was launched in
//! them.

use super::totals::RangeTotals;
use super::tree::{Label, NodeId, ROOT, RangeTree};
use crate::scan::span::Span;
use rocprof_record::TextId;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Range(TextId),
    /// A parallel region, which hands the range at its start to its workers.
    Region {
        range: u64,
    },
    /// A worker's part in a region.
    Worker {
        region: u64,
    },
}

/// A record that ranges or GPU work can be under. Its times are ticks.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub(super) id: u64,
    pub(super) ancestor: u64,
    pub(super) role: Role,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) is_unfinished: bool,
    /// An index into the pass's threads.
    pub(super) thread: u32,
}

impl Frame {
    pub(super) fn new(span: &Span, role: Role) -> Self {
        let Span { id, ancestor, start, end, .. } = *span;
        Self { id, ancestor, role, start, end, is_unfinished: false, thread: 0 }
    }

    pub(super) fn unfinished(self) -> Self {
        Self { is_unfinished: true, ..self }
    }

    pub(super) fn is_range(&self) -> bool {
        matches!(self.role, Role::Range(_))
    }

    /// Returns whether this frame encloses one that ended earlier on its thread. The IDs on one
    /// thread rise, but a later thread may reuse the thread ID, so the times are checked too.
    pub(super) fn contains(&self, earlier: &Self) -> bool {
        self.id < earlier.id && self.start <= earlier.end
    }
}

/// The nanoseconds of GPU work that was launched in a range of this name.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub(super) name: TextId,
    /// The ID of the path of ranges in which a graph captured the work, or zero.
    pub(super) captured: u64,
    pub(super) kernels: u64,
    pub(super) copies: u64,
}

impl Work {
    #[inline]
    pub(super) fn add(&mut self, more: Self) {
        self.kernels = self.kernels.saturating_add(more.kernels);
        self.copies = self.copies.saturating_add(more.copies);
    }

    pub(super) fn add_to(self, tree: &mut RangeTree, node: NodeId) {
        let Self { kernels, copies, captured, .. } = self;
        let node = if captured == 0 { node } else { tree.child(node, Label::Captured(captured)) };
        tree.totals(node).add_gpu_time(&RangeTotals { kernels, copies, ..Default::default() });
    }

    pub(super) fn add_as_unrecorded(self, tree: &mut RangeTree) {
        if self.kernels == 0 && self.copies == 0 {
            return;
        }
        let mut node = tree.child(ROOT, Label::Unrecorded);
        if self.captured == 0 {
            node = tree.child(node, Label::Name(self.name));
        }
        self.add_to(tree, node);
    }
}
