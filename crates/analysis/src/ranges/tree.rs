//! Holds the totals of ranges by their path of names, in bounded memory.

use super::totals::RangeTotals;
use crate::answers::{NO_RANGE, RangeRow, Top};
use rocprof_record::TextId;
use rocprof_trace::{OTHER_NAMES, Texts};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Beyond this, a node gets no new child but [`Label::Others`].
const MAX_NODES: usize = 1 << 17;
/// The most named children of one node, so that one loop of numbered names leaves room for the rest
/// of the program.
const MAX_CHILDREN: u32 = 1 << 15;

/// The index of a node. A parent's is lower than its children's.
pub(super) type NodeId = u32;
pub(super) const ROOT: NodeId = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Label {
    Name(TextId),
    Others,
    /// The ranges that launched work, but whose own records are missing.
    Unrecorded,
    /// Stands for the node of the record with this ID, until that is known.
    StandIn(u64),
    /// Stands for the captured path with this ID, until it is known which ranges replayed it.
    Captured(u64),
}

pub(super) struct Node {
    pub(super) parent: NodeId,
    pub(super) label: Label,
    children: u32,
    /// The child that was last asked for. A loop asks for the same again.
    last_child: Option<(TextId, NodeId)>,
    /// The thread of the latest call, and how many calls were on the thread of the one before.
    last_thread: Option<u32>,
    pub(super) repeats: u64,
    /// The node's totals, whose GPU times leave out those of its children.
    pub(super) totals: RangeTotals,
}

impl Node {
    fn new(parent: NodeId, label: Label) -> Self {
        let (children, last_child, last_thread, repeats, totals) = Default::default();
        Self { parent, label, children, last_child, last_thread, repeats, totals }
    }

    /// Counts a call on that thread, and returns the totals for its times.
    #[inline(always)]
    pub(super) fn add_call(&mut self, thread: u32) -> &mut RangeTotals {
        self.repeats += u64::from(self.last_thread.replace(thread) == Some(thread));
        self.totals.calls += 1;
        &mut self.totals
    }
}

pub(crate) struct RangeTree {
    pub(super) nodes: Vec<Node>,
    children: FxHashMap<(NodeId, Label), NodeId>,
}

impl Default for RangeTree {
    fn default() -> Self {
        Self { nodes: vec![Node::new(ROOT, Label::Others)], children: FxHashMap::default() }
    }
}

impl RangeTree {
    /// Returns the child with this label, and makes it if it is new. In a full tree, a
    /// [`Label::Others`] node is its own child.
    #[inline]
    pub(super) fn child(&mut self, parent: NodeId, label: Label) -> NodeId {
        match self.children.get(&(parent, label)) {
            Some(&child) => child,
            None => self.new_child(parent, label),
        }
    }

    #[inline(always)]
    pub(super) fn named_child(&mut self, parent: NodeId, name: TextId) -> NodeId {
        match self.nodes[parent as usize].last_child {
            Some((last, child)) if last == name => child,
            _ => {
                let child = self.child(parent, Label::Name(name));
                self.nodes[parent as usize].last_child = Some((name, child));
                child
            }
        }
    }

    /// Returns the node for work that `node` replayed, and that was captured under these names,
    /// innermost first. The captured path goes on from the innermost name that both paths have.
    pub(super) fn captured_child(&mut self, node: NodeId, names: Vec<TextId>) -> NodeId {
        let upwards = |&at: &NodeId| (at != ROOT).then(|| self.nodes[at as usize].parent);
        let replayed: FxHashSet<Label> = std::iter::successors(Some(node), upwards)
            .map(|at| self.nodes[at as usize].label)
            .collect();
        let own = names.iter().take_while(|&&name| !replayed.contains(&Label::Name(name))).count();
        names[..own].iter().rev().fold(node, |parent, &name| self.named_child(parent, name))
    }

    pub(super) fn is_full(&self) -> bool {
        self.nodes.len() >= MAX_NODES
    }

    #[cold]
    fn new_child(&mut self, parent: NodeId, mut label: Label) -> NodeId {
        let (is_full, above) = (self.is_full(), &self.nodes[parent as usize]);
        if is_full && parent != ROOT && above.label == Label::Others {
            return parent;
        }
        if is_full || above.children >= MAX_CHILDREN && matches!(label, Label::Name(_)) {
            label = Label::Others;
        }
        *self.children.entry((parent, label)).or_insert_with(|| {
            self.nodes[parent as usize].children += 1;
            self.nodes.push(Node::new(parent, label));
            (self.nodes.len() - 1) as NodeId
        })
    }

    #[inline]
    pub(super) fn totals(&mut self, node: NodeId) -> &mut RangeTotals {
        &mut self.nodes[node as usize].totals
    }

    /// Adds the tree of one process to that of the run.
    pub(crate) fn merge(&mut self, own: Self) {
        self.totals(ROOT).add_gpu_time(&own.nodes[ROOT as usize].totals);
        let mut targets = vec![ROOT];
        for node in &own.nodes[ROOT as usize + 1..] {
            let parent = targets[node.parent as usize];
            let target = self.child(parent, node.label);
            self.add_totals(parent, target, node.totals);
            targets.push(target);
        }
    }

    /// Adds the totals of another tree's node to `target`, which is a child of `parent`, or is
    /// `parent` itself if that node has none of its own here.
    pub(super) fn add_totals(&mut self, parent: NodeId, target: NodeId, mut totals: RangeTotals) {
        if target == parent {
            // Its time is part of the parent's own now.
            let above = self.totals(parent);
            above.nested = above.nested.saturating_sub(totals.inclusive);
            totals = RangeTotals { calls: 0, inclusive: 0, ..totals };
        }
        self.totals(target).merge(&totals);
    }

    pub(super) fn include_childrens_gpu_time(&mut self) {
        for index in (1..self.nodes.len()).rev() {
            let Node { parent, totals, .. } = self.nodes[index];
            self.totals(parent).add_gpu_time(&totals);
        }
    }

    /// Returns the `limit` nodes that took longest, each after its parent and with its children's
    /// GPU time included. A last row has the GPU time that is under no range.
    pub(crate) fn top_rows(mut self, limit: usize, texts: &Texts) -> Top<RangeRow> {
        let outside = self.nodes[ROOT as usize].totals;
        self.include_childrens_gpu_time();
        let mut children = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            children[node.parent as usize].push(index);
        }
        let rank = |&index: &usize| {
            let totals = &self.nodes[index].totals;
            (totals.inclusive.max(totals.kernels.saturating_add(totals.copies)), Reverse(index))
        };
        let mut is_shown = vec![false; self.nodes.len()];
        let mut candidates: BinaryHeap<_> = children[ROOT as usize].iter().map(rank).collect();
        for _ in 0..limit {
            let Some((_, Reverse(index))) = candidates.pop() else { break };
            is_shown[index] = true;
            candidates.extend(children[index].iter().map(rank));
        }

        let (mut rows, mut to_visit) = (Vec::new(), vec![(ROOT as usize, 0usize)]);
        while let Some((index, level)) = to_visit.pop() {
            let Node { label, totals, .. } = self.nodes[index];
            let name = match label {
                Label::Name(name) => texts.get(name).unwrap_or(OTHER_NAMES),
                Label::Unrecorded => "(ranges that are not in the trace)",
                Label::Others | Label::StandIn(_) | Label::Captured(_) => OTHER_NAMES,
            };
            rows.extend(level.checked_sub(1).map(|depth| row(name, depth, totals)));
            children[index].retain(|&child| is_shown[child]);
            children[index].sort_unstable_by_key(rank);
            to_visit.extend(children[index].iter().map(|&child| (child, level + 1)));
        }
        let has_outside = !rows.is_empty() && (outside.kernels > 0 || outside.copies > 0);
        rows.extend(has_outside.then(|| row(NO_RANGE, 0, outside)));
        Top { of: self.nodes.len() - 1 + usize::from(has_outside), rows }
    }

    pub(crate) fn unfinished(&self) -> u64 {
        self.nodes.iter().map(|node| node.totals.unfinished).sum()
    }
}

fn row(name: &str, depth: usize, totals: RangeTotals) -> RangeRow {
    RangeRow {
        depth,
        name: name.into(),
        calls: totals.calls,
        unfinished: totals.unfinished,
        inclusive_ns: totals.inclusive,
        exclusive_ns: totals.exclusive(),
        kernels_ns: totals.kernels,
        copies_ns: totals.copies,
    }
}
