//! Draws the flame graphs of the CPU samples.

use super::flame;
use maud::Markup;
use rocprof_analysis::answers::{Answers, SampledStacks};

/// Returns the ID, the text of the link and the section of each graph that has any time.
pub(super) fn sections(answers: &Answers) -> Vec<(&'static str, &'static str, Markup)> {
    let Some(samples) = &answers.samples else { return Vec::new() };
    let SampledStacks { running, blocked } = &samples.stacks;
    let graphs = [
        (
            ("running-stacks", "CPU time by stack", running),
            "A box is as wide as the time for which threads ran in that function and under it.",
        ),
        (
            ("blocked-stacks", "Blocked time by stack", blocked),
            "A box is as wide as the time for which threads waited under that function. The \
             threads of a runtime wait for most of any run.",
        ),
    ];
    let drawn = graphs.into_iter().filter(|((.., graph), _)| graph.total_ns() > 0);
    drawn.map(|((id, title, it), help)| (id, title, flame::section(id, title, help, it))).collect()
}
