//! Chooses the range that is a step of a process's main loop.

use super::tree::{Label, Node, ROOT, RangeTree};
use rocprof_record::TextId;
use rocprof_trace::Texts;
use rocprof_trace::marker_names::{is_name_of_operator, is_name_of_step};

/// A range repeats if a thread pushes it again this many times.
const LEAST_REPEATS: u64 = 2;

/// A range that may be the step. The best is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StepRange {
    is_named_so: bool,
    /// The greater of its host time and its GPU time.
    nanos: u64,
    name: u64,
}

impl StepRange {
    pub(crate) fn name(self) -> TextId {
        TextId(self.name)
    }
}

impl RangeTree {
    /// Returns the best of the repeating ranges that are in no other repeating range. In an outer
    /// loop, such as one of epochs, a range that is named as a step and fills it counts too.
    pub(super) fn step_range(mut self, texts: &Texts) -> Option<StepRange> {
        self.include_childrens_gpu_time();
        let time = |Node { totals, .. }: &Node| {
            totals.inclusive.max(totals.kernels.saturating_add(totals.copies))
        };
        // For each node, the innermost repeating node on its path, and whether any such node is
        // an operator or is named as a step.
        let mut loops: Vec<Option<(&Node, bool)>> = vec![None];
        let mut best = None;
        for node in &self.nodes[ROOT as usize + 1..] {
            let outer = loops[node.parent as usize];
            let (Label::Name(name), LEAST_REPEATS..) = (node.label, node.repeats) else {
                loops.push(outer);
                continue;
            };
            let text = texts.find(name).unwrap_or_default();
            if is_name_of_operator(&text) {
                loops.push(Some((node, true)));
                continue;
            }
            let is_named_so = is_name_of_step(&text);
            let is_in_step = outer.is_some_and(|(_, is_step)| is_step);
            let is_inner_loop = |(outer, _): (&Node, bool)| {
                node.totals.calls > outer.totals.calls && time(node) >= time(outer) / 2
            };
            if outer.is_none_or(|outer| is_named_so && !is_in_step && is_inner_loop(outer)) {
                best = best.max(Some(StepRange { is_named_so, nanos: time(node), name: name.0 }));
            }
            loops.push(Some((node, is_named_so || is_in_step)));
        }
        best
    }
}
