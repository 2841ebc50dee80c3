//! Writes the few sentences that lead the summary, each about something that took a large share of
//! the time.

use crate::Section;
use crate::answers::{Answers, Finding, Gpu, share, sum};
use rocprof_trace::text::{percent, printable, time};

const NAME_CHARS: usize = 60;
/// A smaller share is not worth a sentence.
const LEAST_SHARE: f64 = 0.1;

fn short(name: &str) -> String {
    printable(name, NAME_CHARS)
}

fn of_gpus(answers: &Answers, of: fn(&Gpu) -> u64) -> u64 {
    sum(answers.gpus.iter().map(of))
}

fn share_of_gpu_time(answers: &Answers, nanos: u64) -> Option<f64> {
    share(nanos, of_gpus(answers, |gpu| gpu.busy_ns.saturating_add(gpu.idle_ns)))
}

fn idle_gpus(answers: &Answers) -> Option<(f64, String)> {
    let idle = of_gpus(answers, |gpu| gpu.idle_ns);
    let part = share_of_gpu_time(answers, idle)?;
    let starved = share(of_gpus(answers, |gpu| gpu.starved_ns), idle)?;
    let cause = if starved >= 0.5 {
        "mostly because the host had not launched the next work yet"
    } else {
        "mostly with work launched that could not start yet"
    };
    let mut text = format!("Idle time is {} of GPU time, {cause}.", percent(part));
    if let Some(gap) = answers.gaps.first() {
        let during = gap.host.first().map(|first| format!(", during {}", short(&first.name)));
        text +=
            &format!(" The longest gap is {}{}.", time(gap.length_ns), during.unwrap_or_default());
    }
    Some((part, text))
}

/// Describes the time before the first GPU work and after the last, which the GPUs' own figures
/// leave out.
fn unused_gpus(answers: &Answers) -> Option<(f64, String)> {
    let [mut before, mut after, mut all] = [0.0; 3];
    for gpus in answers.gpus.chunk_by(|one, next| one.process == next.process) {
        let process = &answers.processes[gpus[0].process];
        let first = gpus.iter().map(|gpu| gpu.start_ns).min()?;
        let last = gpus.iter().map(|gpu| sum([gpu.start_ns, gpu.busy_ns, gpu.idle_ns])).max()?;
        before += first.saturating_sub(process.start_ns) as f64;
        after += process.end_ns.saturating_sub(last) as f64;
        all += process.end_ns.saturating_sub(process.start_ns) as f64;
    }
    let [before, after] = [before, after].map(|nanos| nanos / f64::max(all, 1.0));
    let [first, last] = [before, after].map(percent);
    Some((
        before + after,
        format!("{first} of the run is before the first GPU work, and {last} after the last."),
    ))
}

fn top_kernel(answers: &Answers) -> Option<(f64, String)> {
    let kernels = answers.sections.get(&Section::Kernels)?;
    let top = kernels.top.rows.first()?;
    // Kernels that overlap add up to more than the time that they fill.
    let filled = share_of_gpu_time(answers, of_gpus(answers, |gpu| gpu.kernels_ns))?;
    let part = share(top.times.total_ns, kernels.total_ns)? * filled;
    Some((part, format!("One kernel takes {} of GPU time: {}.", percent(part), short(&top.name))))
}

fn unoverlapped_copies(answers: &Answers) -> Option<(f64, String)> {
    let unoverlapped = of_gpus(answers, |gpu| gpu.copies_ns.saturating_sub(gpu.overlap_ns));
    let part = share_of_gpu_time(answers, unoverlapped)?;
    Some((part, format!("Copies that no kernel overlaps take {} of GPU time.", percent(part))))
}

fn barrier_waits(answers: &Answers) -> Option<(f64, String)> {
    let openmp = &answers.openmp;
    let (part, worst) =
        (share(openmp.barrier_wait_ns, openmp.thread_ns)?, openmp.regions.rows.first()?);
    let waits = "of their time in parallel regions, threads wait in barriers";
    Some((part, format!("For {} {waits}, most of all in {}.", percent(part), short(&worst.name))))
}

fn lock_waits(answers: &Answers) -> Option<(f64, String)> {
    let worst = answers.openmp.locks.rows.first()?;
    let is_contended = worst.wait.mean_ns >= crate::openmp::CONTENDED_NANOS;
    let part = share(worst.wait.total_ns, answers.openmp.thread_ns.max(answers.elapsed_ns))
        .filter(|_| is_contended)?;
    let waits = "of their time, threads wait for a lock";
    Some((part, format!("For {} {waits}: {}.", percent(part), short(&worst.name))))
}

fn slowest_rank(answers: &Answers) -> Option<(f64, String)> {
    let worst = answers.ranks.as_ref()?.imbalances.rows.first()?;
    let (rank, excess) = (worst.spread.max_rank, worst.spread.excess_ns());
    let part = share(excess, answers.elapsed_ns)?.min(1.0);
    let (excess, name) = (time(excess), short(&worst.name));
    Some((part, format!("Rank {rank} spends {excess} more than the mean rank in {name}.")))
}

/// Describes the waits for room in a ring. The other waits come at the program's start and end, or
/// when it asks for a flush.
fn own_overhead(answers: &Answers) -> Option<(f64, String)> {
    let waited = answers.overhead.full_ring_ns;
    let part = share(waited, answers.elapsed_ns)?.min(1.0);
    let (waited, elapsed) = (time(waited), time(answers.elapsed_ns));
    let advice = "Trace fewer operations to see the program as it is.";
    Some((
        part,
        format!("Threads waited {waited} for the profiler in a run of {elapsed}. {advice}"),
    ))
}

pub(crate) fn of(answers: &Answers, knows_gpu_time: bool) -> Vec<Finding> {
    let on_gpus = [
        ("gpu_idle", idle_gpus(answers)),
        ("gpu_unused", unused_gpus(answers)),
        ("kernel", top_kernel(answers)),
        ("copies", unoverlapped_copies(answers)),
    ];
    let on_host = [
        ("barriers", barrier_waits(answers)),
        ("locks", lock_waits(answers)),
        ("ranks", slowest_rank(answers)),
        ("overhead", own_overhead(answers)),
    ];
    let found =
        |(topic, found): (_, Option<_>)| found.map(|(share, text)| Finding { topic, share, text });
    let candidates = on_gpus.into_iter().filter(|_| knows_gpu_time).chain(on_host);
    let mut findings: Vec<_> = candidates.filter_map(found).collect();
    findings.retain(|finding| finding.share >= LEAST_SHARE);
    findings.sort_by(|one, other| other.share.total_cmp(&one.share));
    findings
}
