//! The finding about steps that are much slower than the others.

use super::short;
use crate::answers::{Answers, Finding, share};
use rocprof_trace::text::{grouped, time};

pub(super) fn slow_steps(answers: &Answers) -> Option<Finding> {
    let steps = answers.steps.as_ref()?;
    let steady = || steps.slowest.iter().filter(|slow| !slow.is_warm_up);
    let number = steady().next()?.step.number;
    // Where most ranks wait for one, that one differs from the rest.
    let same = steady().filter(|slow| slow.step.number == number);
    let worst = same.min_by_key(|slow| (!slow.is_late, slow.processes))?;
    let (all, extra) = (grouped(steps.each.of as u64), time(steps.slow_extra_ns));
    let mut text = match steps.slow {
        1 => format!("1 of {all} steps is slow, and takes {extra} more than a typical one."),
        slow => format!(
            "{} of {all} steps are slow, and take {extra} more than typical ones.",
            grouped(slow)
        ),
    };
    let place = match steps.processes {
        1 => String::new(),
        _ => format!(" on {}", short(&answers.processes[worst.step.process].label())),
    };
    let cause = match worst.differences.first() {
        Some(first) => {
            format!("{} of it in {}", time(first.extra_ns.min(worst.extra_ns)), short(&first.name))
        }
        None => "in nothing that is traced".to_owned(),
    };
    text += &format!(" Step {number}{place} takes {} more, {cause}.", time(worst.extra_ns));
    if worst.is_late {
        text += " The other ranks wait for it.";
    }
    let look = match steps.has_only_totals {
        true => "To keep the records of such a step, use --snapshot-on-slow-step".to_owned(),
        false => format!("Look at that step alone with --steps {number}"),
    };
    Some(Finding {
        topic: "slow_steps",
        share: share(steps.slow_extra_ns, answers.elapsed_ns)?.min(1.0),
        text,
        saving_ns: steps.slow_extra_ns.min(answers.elapsed_ns),
        advice: format!("{look}. Do its extra work less often, or alongside the next steps."),
    })
}
