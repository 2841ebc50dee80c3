//! Sums time by call stack in a tree of bounded size, which the report draws as a flame graph.

use rocprof_symbols::{Frame, FrameKind, Stack};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

/// Once the tree has this many nodes, the time of a new stack stays with its known outer frames.
const MAX_NODES: usize = 1 << 17;
/// The label of the frames that a stack lacks at its outer end.
pub(crate) const CUT: &str = "[outer frames missing]";

/// Says what a box stands for. The report has a colour for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BoxKind {
    Own,
    Library,
    Operator,
    Kernel,
    Copy,
}

type Label = (Arc<str>, BoxKind);

struct Node {
    /// The index of the caller's node, which comes earlier.
    parent: Option<usize>,
    label: Label,
    nanos: u64,
}

/// Holds the time under each path of calls.
#[derive(Default)]
pub struct FlameGraph {
    nodes: Vec<Node>,
    children: FxHashMap<(Option<usize>, Label), usize>,
    total_ns: u64,
}

/// One box of a flame graph. Its callees follow it, and lie within its time.
#[derive(Debug, PartialEq)]
pub struct FlameBox<'a> {
    pub label: &'a str,
    pub kind: BoxKind,
    pub depth: usize,
    /// The time of all that is to its left.
    pub start_ns: u64,
    pub time_ns: u64,
}

/// Returns the boxes of a stack, outermost first. `label` names a frame. Of a run of frames in one
/// library, only the first and the last are kept, since a framework's run to a hundred.
pub(crate) fn labels_of(stack: &Stack, label: impl Fn(&Frame) -> String) -> Vec<Label> {
    let kind_of = |frame: &Frame| match frame.kind {
        FrameKind::Operator | FrameKind::BackwardOperator => BoxKind::Operator,
        _ if frame.is_own() => BoxKind::Own,
        _ => BoxKind::Library,
    };
    let frames = Vec::from_iter(stack.frames_to_show().map(|frame| (frame, kind_of(frame))));
    let runs = frames.chunk_by(|(one, kind), (next, next_kind)| {
        [*kind, *next_kind] == [BoxKind::Library; 2]
            && one.binary.is_some()
            && one.binary == next.binary
    });
    let kept = runs.flat_map(|run| run.first().into_iter().chain(run[1..].last()));
    let cut = stack.is_cut.then(|| (CUT.into(), BoxKind::Library));
    let mut labels =
        Vec::from_iter(cut.into_iter().chain(kept.map(|&(it, kind)| (label(it).into(), kind))));
    labels.dedup_by(|one, other| one == other && one.1 == BoxKind::Library);
    labels
}

impl FlameGraph {
    pub fn total_ns(&self) -> u64 {
        self.total_ns
    }

    /// Adds time to a path of calls, which begins with the outermost.
    pub(crate) fn add(&mut self, path: impl IntoIterator<Item = Label>, nanos: u64) {
        self.total_ns = self.total_ns.saturating_add(nanos);
        path.into_iter().try_fold(None, |parent, label| self.grow(parent, label, nanos).map(Some));
    }

    /// Adds time to a node, and returns its index unless there is no room for it.
    fn grow(&mut self, parent: Option<usize>, label: Label, nanos: u64) -> Option<usize> {
        let key = (parent, label);
        let index = match self.children.get(&key) {
            Some(&index) => index,
            None if self.nodes.len() == MAX_NODES => return None,
            None => {
                self.nodes.push(Node { parent, label: key.1.clone(), nanos: 0 });
                *self.children.entry(key).or_insert(self.nodes.len() - 1)
            }
        };
        self.nodes[index].nanos = self.nodes[index].nanos.saturating_add(nanos);
        Some(index)
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        let mut indices: Vec<Option<usize>> = Vec::with_capacity(other.nodes.len());
        for Node { parent, label, nanos } in other.nodes {
            indices.push(match parent.map(|parent| indices[parent]) {
                Some(None) => None,
                parent => self.grow(parent.flatten(), label, nanos),
            });
        }
    }

    /// Returns the `limit` widest boxes, each before its callees and the wider of two first.
    pub fn boxes(&self, limit: usize) -> Vec<FlameBox<'_>> {
        // A caller is at least as wide as its callee and comes earlier, so it is chosen first.
        let mut widest: BinaryHeap<_> =
            (0..).zip(&self.nodes).map(|(index, node)| (node.nanos, Reverse(index))).collect();
        let mut children: FxHashMap<Option<usize>, Vec<usize>> = FxHashMap::default();
        for (_, Reverse(index)) in std::iter::from_fn(|| widest.pop()).take(limit) {
            children.entry(self.nodes[index].parent).or_default().push(index);
        }
        let mut callees = |parent, depth, mut start_ns: u64| {
            let mut callees = children.remove(&parent).unwrap_or_default();
            callees
                .sort_by_key(|&index| (Reverse(self.nodes[index].nanos), &self.nodes[index].label));
            let place = |index: usize| {
                let Node { label: (label, kind), nanos, .. } = &self.nodes[index];
                let placed = FlameBox { label, kind: *kind, depth, start_ns, time_ns: *nanos };
                start_ns = start_ns.saturating_add(*nanos);
                (index, placed)
            };
            Vec::from_iter(callees.into_iter().map(place)).into_iter().rev()
        };
        let (mut boxes, mut to_do) = (Vec::new(), Vec::from_iter(callees(None, 0, 0)));
        while let Some((index, placed)) = to_do.pop() {
            to_do.extend(callees(Some(index), placed.depth + 1, placed.start_ns));
            boxes.push(placed);
        }
        boxes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(paths: &[(&str, u64)]) -> FlameGraph {
        let mut graph = FlameGraph::default();
        for (path, nanos) in paths {
            graph.add(path.split(';').map(|name| (name.into(), BoxKind::Own)), *nanos);
        }
        graph
    }

    fn outline(graph: &FlameGraph, limit: usize) -> Vec<(&str, usize, u64, u64)> {
        graph.boxes(limit).iter().map(|it| (it.label, it.depth, it.start_ns, it.time_ns)).collect()
    }

    #[test]
    fn callees_lie_within_their_caller_and_the_narrowest_are_left_out() {
        let mut merged = graph(&[("main;init", 1), ("main;step;a", 2)]);
        merged.merge(graph(&[("other", 3), ("main;step;b", 4)]));
        let all = [
            ("main", 0, 0, 7),
            ("step", 1, 0, 6),
            ("b", 2, 0, 4),
            ("a", 2, 4, 2),
            ("init", 1, 6, 1),
            ("other", 0, 7, 3),
        ];
        assert_eq!((merged.total_ns(), outline(&merged, 9)), (10, all.to_vec()));
        assert_eq!(outline(&merged, 4), [all[0], all[1], all[2], all[5]]);
    }

    #[test]
    fn a_full_tree_leaves_new_time_with_the_known_callers() {
        let mut full = FlameGraph::default();
        for number in 0..MAX_NODES + 9 {
            full.add(["main".into(), number.to_string().into()].map(|it| (it, BoxKind::Own)), 1);
        }
        assert_eq!(full.nodes.len(), MAX_NODES);
        assert_eq!(outline(&full, 1), [("main", 0, 0, MAX_NODES as u64 + 9)]);
    }
}
