//! Findings about what the GPUs did and did not do.

use super::{LEAST_PART, doubt_of_pauses, short};
use crate::Section;
use crate::answers::{Answers, Cause, CauseKind, Finding, Occupancy, Part, share, sum};
use crate::communication::is_communication_row;
use rocprof_trace::text::{percent, time};

/// A GPU runtime can take this long to start, which no change to the program saves.
const RUNTIME_START_NANOS: u64 = 1_000_000_000;
/// A kernel stands out if it takes this many times as long as the next.
const DOMINANT_RATIO: u64 = 5;

fn advice_on_idle_time(cause: &Cause, is_sampled: bool) -> &'static str {
    let has = |parts: &[&str]| parts.iter().any(|part| cause.name.contains(part));
    match (cause.kind, cause.section) {
        (CauseKind::Launched, _) => {
            "Look for waits on events of other streams, and for other processes on the GPU. If the \
             gaps are short, launch fewer and larger kernels or a graph, and synchronize less often."
        }
        (_, Some(Section::Ranges)) => {
            "Launch GPU work before that host code runs, move the code to another thread, or make \
             it faster."
        }
        (_, Some(Section::Regions)) => {
            "Move that region to the GPU, or launch GPU work before it begins."
        }
        (_, Some(Section::Targets)) => {
            "Keep the data on the GPU with target data, and use fewer and larger target regions, or \
             nowait."
        }
        (_, Some(_)) if has(&["Malloc", "Alloc", "Free", "Register", "allocate", "free"]) => {
            "Allocate once and reuse the memory."
        }
        (_, Some(_)) if has(&["Memcpy", "Synchronize", "Query", "wait", "copy"]) => {
            "Use asynchronous calls, and launch the next work before you wait for the last."
        }
        (_, Some(_)) if has(&["Launch"]) => "Launch fewer and larger kernels, or use a graph.",
        (_, Some(_)) => "Make that call less often, or while the GPU has work.",
        (_, None) if is_sampled => {
            "Launch GPU work before that host code runs, move the code to another thread, or make \
             it faster."
        }
        (_, None) => {
            "Run with --sample, or put ROCTx ranges around the host code between launches, to see \
             what it is."
        }
    }
}

pub(super) fn idle(answers: &Answers) -> Option<Finding> {
    let (budget, idle) = (&answers.budget, answers.budget.part(Part::GpuIdle)?);
    let communication = budget.communication_between_kernels_ns;
    let rest = budget.time_ns(Part::GpuBusy).saturating_add(communication);
    let part = share(idle.time_ns, idle.time_ns.saturating_add(rest))?;
    let apart = if communication > 0 { ", not counting communication" } else { "" };
    let cause = idle.causes.first()?;
    let sampled = answers.samples.as_ref().and_then(|samples| {
        let longest = samples.starved.rows.first().filter(|_| cause.kind != CauseKind::Launched)?;
        Some(format!(
            " The samples show the launching thread {}, for {} of the time that the GPU waited for it.",
            longest.describe(short),
            percent(share(longest.time_ns, samples.starved_ns)?),
        ))
    });
    let text = format!(
        "The GPU is idle for {} of the time from its first work to its last{apart}. For {} of that, {}{}.{}{}",
        percent(part),
        percent(share(cause.time_ns, idle.time_ns)?),
        cause.prefix(),
        short(&cause.name),
        sampled.as_deref().unwrap_or_default(),
        doubt_of_pauses(budget),
    );
    let advice = advice_on_idle_time(cause, sampled.is_some()).into();
    Some(Finding { topic: "gpu_idle", share: part, text, saving_ns: idle.time_ns, advice })
}

/// Describes the time before the first GPU work and after the last.
pub(super) fn unused(answers: &Answers) -> Option<Finding> {
    let budget = &answers.budget;
    budget.part(Part::GpuBusy)?;
    let [start_up, serial] = [Part::StartUp, Part::Serial].map(|part| budget.time_ns(part));
    let saving_ns = start_up.saturating_sub(RUNTIME_START_NANOS) + serial;
    let part = share(start_up + serial, budget.wall_ns)?;
    let text = format!(
        "{} of the run is outside its GPU work: {} of start-up, and {} of serial code.{}",
        percent(part),
        time(start_up),
        time(serial),
        doubt_of_pauses(budget),
    );
    let advice = "If a real run is as short as this one, put ROCTx ranges around its set-up and its \
                  output to see what is slow there.";
    let matters = saving_ns >= (budget.wall_ns / LEAST_PART).max(RUNTIME_START_NANOS / 4);
    matters.then(|| Finding {
        topic: "gpu_unused",
        share: part,
        text,
        saving_ns,
        advice: advice.into(),
    })
}

/// Describes the GPUs of one process that are not busy at the same time, which the budget hides.
pub(super) fn taking_turns(answers: &Answers) -> Option<Finding> {
    let budget = &answers.budget;
    let processes = || answers.gpus.chunk_by(|one, next| one.process == next.process);
    let most = processes().map(<[_]>::len).max().filter(|&most| most > 1)?;
    let means = processes().map(|gpus| sum(gpus.iter().map(|gpu| gpu.busy_ns)) / gpus.len() as u64);
    let (busy, mean) = (budget.time_ns(Part::GpuBusy), budget.in_wall_time(sum(means)));
    let saving_ns = busy.checked_sub(mean).filter(|_| budget.has_all_gpu_work)?;
    let part = share(saving_ns, busy)?;
    let text = format!(
        "A process uses {most} GPUs, and on average each is idle for {} of the time that any is busy.",
        percent(part)
    );
    let advice = "Split the work evenly, and launch on every GPU before you wait for any.".into();
    Some(Finding { topic: "gpus", share: part, text, saving_ns, advice })
}

/// Describes a kernel that stands out from several. A program with one or two has no need to be
/// told where its time is.
pub(super) fn top_kernel(answers: &Answers) -> Option<Finding> {
    let (budget, kernels) = (&answers.budget, answers.sections.get(&Section::Kernels)?);
    let (of_rccl, computing): (Vec<_>, Vec<_>) =
        kernels.top.rows.iter().partition(|row| is_communication_row(Section::Kernels, &row.name));
    let [top, next, ..] = &computing[..] else { return None };
    let stands_out = kernels.top.of - of_rccl.len() > 2
        && top.times.total_ns / DOMINANT_RATIO >= next.times.total_ns;
    let all_ns = kernels.total_ns.saturating_sub(sum(of_rccl.iter().map(|row| row.times.total_ns)));
    // Kernels that overlap add up to more than the time that they fill.
    let filled = budget.time_of(CauseKind::Kernels) as f64;
    let saving_ns = (share(top.times.total_ns, all_ns)? * filled) as u64;
    let part = share(saving_ns, budget.time_ns(Part::GpuBusy))?;
    let resources = answers.kernel_resources.rows.iter().find(|row| row.name == top.name);
    let occupancy = resources.and_then(|row| row.occupancy.as_ref()).filter(|it| it.share < 0.5);
    let limit = occupancy.and_then(|Occupancy { share, limited_by, .. }| {
        Some(format!(
            " Its occupancy is at most {}, because of its {}.",
            percent(*share),
            (*limited_by)?
        ))
    });
    let (name, limit) = (short(&top.name), limit.unwrap_or_default());
    (stands_out && part >= 0.5 && budget.has_all_gpu_work).then(|| Finding {
        topic: "kernel",
        share: part,
        text: format!("One kernel takes {} of GPU busy time: {name}.{limit}", percent(part)),
        saving_ns,
        advice: "Run it with --pmc roofline, to see whether memory or arithmetic limits it.".into(),
    })
}

pub(super) fn unoverlapped_copies(answers: &Answers) -> Option<Finding> {
    let budget = Some(&answers.budget).filter(|budget| budget.has_all_gpu_work)?;
    let saving_ns = budget.time_of(CauseKind::Copies);
    let part = share(saving_ns, budget.time_ns(Part::GpuBusy))?;
    let pageable = answers.memory.pageable_copies.as_ref().map_or(0, |copies| copies.total_ns);
    let (remark, advice) = if pageable > answers.sections.get(&Section::Copies)?.total_ns / 2 {
        (
            " Most of that is with pageable memory.",
            "Keep the data on the GPU, or pin its buffers with hipHostMalloc or hipHostRegister, so \
             that copies are faster and can overlap kernels.",
        )
    } else {
        ("", "Keep the data on the GPU, or copy it on a second stream while kernels run.")
    };
    let text =
        format!("Copies that no kernel overlaps take {} of GPU busy time.{remark}", percent(part));
    Some(Finding { topic: "copies", share: part, text, saving_ns, advice: advice.into() })
}
