//! Sums GPU work by the framework's operator in whose call it was launched.
//!
//! Operators call each other, and the one that counts is the one that the program called. The work of
//! a backward operator counts for its forward one, whose frames its stack has.

use crate::answers::{OperatorTime, Top, sum};
use rocprof_symbols::{Frame, FrameKind, Stack};
use rocprof_trace::{NameLimit, OTHER_NAMES};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// How the operators begin in which PyTorch's engine runs a backward operator, and then its hooks and
/// the sums of its gradients.
const ENGINE: &str = "autograd::engine::";

fn is_engine(frame: &Frame) -> bool {
    frame.kind == FrameKind::Operator && frame.name().starts_with(ENGINE)
}

/// Returns the operator that the innermost one of some frames was called in, with no Python code or
/// engine between the two.
fn called_operator(frames: &[Frame]) -> Option<&Frame> {
    let is_operator = |frame: &&Frame| frame.kind == FrameKind::Operator;
    let mut outwards = frames.iter().rev();
    let innermost = outwards.find(is_operator)?;
    let is_between = |frame: &&Frame| {
        !matches!(frame.kind, FrameKind::Python | FrameKind::BackwardOperator) && !is_engine(frame)
    };
    outwards.take_while(is_between).filter(is_operator).last().or(Some(innermost))
}

/// Returns the operator for which a stack's work counts, and whether it is of the backward pass.
fn operator_of(Stack { frames, .. }: &Stack) -> Option<(&Frame, bool)> {
    let is_backward = |frame: &Frame| frame.kind == FrameKind::BackwardOperator || is_engine(frame);
    let Some(index) = frames.iter().rposition(is_backward) else {
        return Some((called_operator(frames)?, false));
    };
    let (outside, [backward, inside @ ..]) = frames.split_at(index) else { return None };
    let is_forward = |frame: &Frame| frame.kind == FrameKind::Operator && !is_engine(frame);
    let operator = if is_engine(backward) {
        called_operator(inside)
    } else {
        outside.last().filter(|&frame| is_forward(frame)).and_then(|_| called_operator(outside))
    };
    Some((operator.unwrap_or(backward), true))
}

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    forward_ns: u64,
    backward_ns: u64,
}

/// Holds the totals of one process or of all.
#[derive(Default)]
pub(crate) struct OperatorTotals(BTreeMap<Arc<str>, Total>);

impl OperatorTotals {
    /// Adds kernels or copies that were launched from one stack.
    pub(crate) fn add(&mut self, stack: &Stack, count: u64, nanos: u64) {
        if let Some((Frame { function: Some(name), .. }, is_backward)) = operator_of(stack) {
            let (forward_ns, backward_ns) = if is_backward { (0, nanos) } else { (nanos, 0) };
            self.add_total(name.clone(), Total { count, forward_ns, backward_ns });
        }
    }

    fn add_total(&mut self, name: Arc<str>, more: Total) {
        let has_room = self.0.len() < NameLimit::OTHERS || self.0.contains_key(&name);
        let total = self.0.entry(if has_room { name } else { OTHER_NAMES.into() }).or_default();
        *total = Total {
            count: sum([total.count, more.count]),
            forward_ns: sum([total.forward_ns, more.forward_ns]),
            backward_ns: sum([total.backward_ns, more.backward_ns]),
        };
    }

    pub(crate) fn merge(&mut self, own: Self) {
        own.0.into_iter().for_each(|(name, total)| self.add_total(name, total));
    }

    pub(crate) fn into_answer(self, top: usize) -> Top<OperatorTime> {
        let describe = |(name, Total { count, forward_ns, backward_ns }): (Arc<str>, Total)| {
            let (name, total_ns) = (name.to_string(), sum([forward_ns, backward_ns]));
            OperatorTime { name, count, total_ns, forward_ns, backward_ns }
        };
        let all = self.0.into_iter().map(describe).collect();
        Top::by(all, top, |it| (it.total_ns, Reverse(it.name.clone())), |it| it)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes frames whose first letters give their kinds, outermost first.
    fn operator_in(frames: &str) -> Option<(String, bool)> {
        let frame = |word: &str| {
            let (kind, name) = match word.split_at(1) {
                ("p", name) => (FrameKind::Python, name.into()),
                ("o", name) => (FrameKind::Operator, name.into()),
                ("b", name) => (FrameKind::BackwardOperator, name.into()),
                ("e", name) => (FrameKind::Operator, format!("{ENGINE}{name}")),
                (_, name) => (FrameKind::Native, name.into()),
            };
            Frame { kind, function: Some(name.into()), line: None, binary: None, offset: 0 }
        };
        let stack = Stack { frames: frames.split(' ').map(frame).collect(), is_cut: false };
        operator_of(&stack).map(|(frame, is_backward)| (frame.name().into(), is_backward))
    }

    #[test]
    fn work_counts_for_the_operator_that_the_program_called() {
        for (frames, name, is_backward) in [
            ("p n oLinear n oAddmm n", "Linear", false),
            ("p oCheckpoint n p n oMm n", "Mm", false),
            ("p oCustom n p n", "Custom", false),
            ("p oLinear oAddmm bAddmmBackward n oMm n", "Linear", true),
            ("p oCustom bCustomBackward n p oMul n", "Custom", true),
            ("n eStep n bAccumulateGrad n oAdd n", "AccumulateGrad", true),
            ("eStep bAccumulateGrad oAdd", "AccumulateGrad", true),
            ("p oCheckpoint bCheckpointBackward p n eStep n oSum n oFill n", "Sum", true),
        ] {
            assert_eq!(operator_in(frames), Some((name.into(), is_backward)), "{frames}");
        }
        assert_eq!(operator_in("n p n"), None);
    }
}
