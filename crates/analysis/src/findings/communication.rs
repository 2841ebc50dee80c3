//! Findings about the time that ranks spend in MPI and RCCL.

use super::short;
use crate::Section;
use crate::answers::{
    Answers, CauseKind, Communication, ExtraWork, Finding, LateRank, Part, SampledTime, share,
};
use rocprof_trace::text::{bytes, counted, percent, time};

/// Returns what a late rank spent its extra time in, as the end of a sentence, and what to try.
fn cause_of(
    meanwhile: &[ExtraWork],
    sampled: &[SampledTime],
    delay_ns: u64,
) -> (String, &'static str) {
    let first = |is_wanted: &dyn Fn(&ExtraWork) -> bool| meanwhile.iter().find(|it| is_wanted(it));
    // A host that waits for its own GPU is in some call, but the kernel is the cause.
    let on_gpu = first(&|it| {
        matches!(it.section, Section::Kernels | Section::Copies) && it.time_ns >= delay_ns / 2
    });
    let work = on_gpu.or(first(&|it| it.section != Section::Ranges));
    let range = first(&|it| it.section == Section::Ranges).filter(|_| on_gpu.is_none());
    let describe = |work: &ExtraWork| {
        let noun = match work.section {
            Section::Kernels => "kernel ",
            Section::Ranges => "range ",
            _ => "",
        };
        format!("{} more in {noun}{}", time(work.time_ns), short(&work.name))
    };
    let mut parts = Vec::from_iter(range.into_iter().chain(work).map(describe));
    let sampled = sampled.first().filter(|_| on_gpu.is_none());
    parts.extend(sampled.map(|it| format!("{} more {}", time(it.time_ns), it.describe(short))));
    match (&parts[..], on_gpu) {
        ([], _) => (
            "its extra time in code that is not traced".to_owned(),
            "Run with --sample, or put ROCTx ranges around its work, to see what is slow there.",
        ),
        (_, Some(_)) => (
            parts.join(", and "),
            "Split that work evenly. If it is even, check that rank's GPU for throttling or sharing.",
        ),
        _ => (
            parts.join(", and "),
            "Split that work evenly. If it is even, check that rank's cores, host and input.",
        ),
    }
}

pub(super) fn late_rank(answers: &Answers) -> Option<Finding> {
    let communication = answers.communication.as_ref()?;
    let (group, latest) =
        (communication.late_group.as_ref()?, communication.late_ranks.rows.first()?);
    let LateRank { rank, process, gpu, last_in, meanwhile, sampled, delay_ns, .. } = latest;
    let mut places = Vec::from_iter(gpu.as_deref().map(short));
    places.extend((answers.run.hosts > 1).then(|| short(&answers.processes[*process].host)));
    let place =
        if places.is_empty() { String::new() } else { format!(" ({})", places.join(" of ")) };
    let (delay, lost) = (time(group.delay_ns), time(group.lost_ns));
    let (mut text, subject) = match group.ranks.count() {
        1 => (
            format!(
                "Rank {rank}{place} is late by {delay}, and the others lose {lost} to it in all."
            ),
            "It".to_owned(),
        ),
        _ => (
            format!(
                "Ranks {} are late by {delay}, and the others lose {lost} to them in all.",
                short(&group.ranks.to_string())
            ),
            format!("Rank {rank}{place}"),
        ),
    };
    text += &if latest.messages_ns > latest.collectives_ns {
        format!(" {subject} works the longest between messages.")
    } else {
        format!(" {subject} comes last to {}.", counted(*last_in, "collective"))
    };
    let mut advice = "Compare it with the others by --rank.";
    if let Some(meanwhile) = meanwhile {
        let cause;
        (cause, advice) = cause_of(meanwhile, sampled, *delay_ns);
        text += &format!(" Meanwhile it spends {cause}.");
    }
    let saving_ns = group.delay_ns.min(answers.budget.wall_ns);
    let share = share(saving_ns, answers.budget.wall_ns)?;
    Some(Finding { topic: "late_rank", share, text, saving_ns, advice: advice.into() })
}

/// Names the row of collectives or messages that took the most time.
fn costliest(Communication { collectives, messages, .. }: &Communication) -> Option<String> {
    let collectives =
        collectives.rows.iter().map(|it| (it.time_ns, it.library, it.operation, it.max_bytes));
    let messages =
        messages.rows.iter().map(|it| (it.time_ns, it.library, it.operation, it.max_bytes));
    let (_, library, operation, size) = collectives.chain(messages).max()?;
    let size =
        if size == 0 { String::new() } else { format!(" of up to {}", bytes(size as f64, 2)) };
    Some(format!("{} {operation}{size}", library.label()))
}

/// Describes the communication that remains when the latest ranks are on time.
pub(super) fn exposed(answers: &Answers) -> Option<Finding> {
    let (budget, communication) = (&answers.budget, answers.communication.as_ref()?);
    let exposed = budget.part(Part::Communication)?.time_ns;
    let [transfer, waiting] =
        [CauseKind::Transfer, CauseKind::Waiting].map(|it| budget.time_of(it));
    let of_late_ranks = communication.late_group.as_ref().map_or(0, |group| group.lost_ns);
    let explained = share(of_late_ranks, communication.times.waiting_ns).unwrap_or(0.0).min(1.0);
    let other_waiting = waiting.saturating_sub((waiting as f64 * explained) as u64);
    let part = share(exposed, budget.wall_ns)?;
    let overlap = if answers.gpus.is_empty() { "" } else { " that no kernel overlaps" };
    let text = format!(
        "{} of the run is communication{overlap}: {} of transfer, and {} of waiting for other \
         ranks. The most is in {}.",
        percent(part),
        time(transfer),
        time(waiting),
        costliest(communication)?,
    );
    let advice = if other_waiting > transfer {
        "Different ranks are late at different times. Synchronize less often, and give each rank \
         cores of its own."
    } else {
        "Send fewer and larger messages, or overlap them with other work. Compare the bus \
         bandwidth with that of the network."
    };
    let saving_ns = transfer + other_waiting;
    Some(Finding { topic: "communication", share: part, text, saving_ns, advice: advice.into() })
}
