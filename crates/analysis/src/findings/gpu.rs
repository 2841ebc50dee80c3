//! Findings about what the GPUs did and did not do.

use super::short;
use crate::Section;
use crate::answers::{Answers, Finding, Gpu, share, sum};
use rocprof_trace::text::percent;

fn of_gpus(answers: &Answers, of: fn(&Gpu) -> u64) -> u64 {
    sum(answers.gpus.iter().map(of))
}

pub(super) fn idle(answers: &Answers) -> Option<Finding> {
    let idle = of_gpus(answers, |gpu| gpu.idle_ns);
    let part = share(idle, sum([idle, of_gpus(answers, |gpu| gpu.busy_ns)]))?;
    let cause = if share(of_gpus(answers, |gpu| gpu.starved_ns), idle)? >= 0.5 {
        "mostly because the host had not launched the next work yet"
    } else {
        "mostly with work launched that could not start yet"
    };
    Some(Finding {
        topic: "gpu_idle",
        share: part,
        text: format!("Idle time is {} of GPU time, {cause}.", percent(part)),
        saving_ns: idle / answers.gpus.len() as u64,
        advice: "Launch the next work before waiting for the last.".into(),
    })
}

pub(super) fn top_kernel(answers: &Answers) -> Option<Finding> {
    let kernels = answers.sections.get(&Section::Kernels)?;
    let top = kernels.top.rows.first()?;
    let busy = of_gpus(answers, |gpu| gpu.busy_ns);
    // Kernels that overlap add up to more than the time that they fill.
    let filled = share(of_gpus(answers, |gpu| gpu.kernels_ns), busy)?;
    let part = share(top.times.total_ns, kernels.total_ns)? * filled;
    Some(Finding {
        topic: "kernel",
        share: part,
        text: format!("One kernel takes {} of GPU busy time: {}.", percent(part), short(&top.name)),
        saving_ns: (part * busy as f64) as u64 / answers.gpus.len() as u64,
        advice: "Count its memory traffic and its instructions with --pmc.".into(),
    })
}

pub(super) fn unoverlapped_copies(answers: &Answers) -> Option<Finding> {
    let unoverlapped = of_gpus(answers, |gpu| gpu.copies_ns.saturating_sub(gpu.overlap_ns));
    let part = share(unoverlapped, of_gpus(answers, |gpu| gpu.busy_ns))?;
    Some(Finding {
        topic: "copies",
        share: part,
        text: format!("Copies that no kernel overlaps take {} of GPU busy time.", percent(part)),
        saving_ns: unoverlapped / answers.gpus.len() as u64,
        advice: "Keep data on the GPU, or copy from pinned memory on another stream.".into(),
    })
}
