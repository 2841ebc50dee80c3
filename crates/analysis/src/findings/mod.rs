//! Finds what a fix could save a large share of the run's time on, and says what to try.
//!
//! Each topic has a file, whose functions are listed here.

mod communication;
mod gpu;
mod memory;
mod openmp;
mod overhead;
mod placement;
mod ranks;
mod steps;

use crate::answers::{Answers, Budget, CauseKind, Finding, Part};
use rocprof_trace::text::printable;

const NAME_CHARS: usize = 100;
/// A finding must be able to save one part in this many of the run's time.
const LEAST_PART: u64 = 10;
/// A smaller saving is within the noise of a process's start.
const LEAST_SAVING_NANOS: u64 = 1_000_000;

type Finder = fn(&Answers) -> Option<Finding>;

/// The findings that need to know when the GPUs were busy.
const FROM_GPU_TIMES: &[Finder] =
    &[gpu::idle, gpu::unused, gpu::taking_turns, gpu::top_kernel, gpu::unoverlapped_copies];
const FROM_HOST_TIMES: &[Finder] = &[
    openmp::serial,
    openmp::imbalance,
    openmp::barrier_cost,
    openmp::lock_waits,
    communication::late_rank,
    communication::exposed,
    ranks::slowest_rank,
    steps::slow_steps,
    overhead::full_rings,
];

/// The findings about how the job was started, which are worth a fix however little they cost.
const FROM_PLACEMENT: &[Finder] = &[placement::shared_gpu, placement::shared_cores];

/// Returns a name that is short enough for a sentence, and safe to print.
fn short(name: &str) -> String {
    printable(name, NAME_CHARS)
}

/// Returns what a finding should add if it takes time with no records for idle or serial time.
fn doubt_of_pauses(budget: &Budget) -> &'static str {
    if budget.knows_pauses {
        ""
    } else {
        " This older trace does not say if collection was paused."
    }
}

/// Returns the time that a saving is compared with. It leaves out the pauses, and the start-up of a
/// program that uses a GPU or MPI, which would hide all else in a short trial run.
fn working_time(budget: &Budget) -> u64 {
    let starts_slowly = budget.part(Part::GpuBusy).or(budget.part(Part::Communication)).is_some();
    let start_up = if starts_slowly { budget.time_ns(Part::StartUp) } else { 0 };
    budget.wall_ns - start_up - budget.time_of(CauseKind::Paused)
}

pub(crate) fn of(answers: &Answers, knows_gpu_time: bool) -> Vec<Finding> {
    let finders = FROM_GPU_TIMES.iter().filter(|_| knows_gpu_time).chain(FROM_HOST_TIMES);
    let mut findings: Vec<_> = finders.filter_map(|find| find(answers)).collect();
    let least = (working_time(&answers.budget) / LEAST_PART).max(LEAST_SAVING_NANOS);
    findings.retain(|finding| finding.saving_ns >= least);
    // The other ranks' waits for a late rank make them look slow too.
    if findings.iter().any(|finding| finding.topic == "late_rank") {
        findings.retain(|finding| finding.topic != "ranks");
    }
    findings.extend(memory::growth(answers));
    findings.extend(FROM_PLACEMENT.iter().filter_map(|find| find(answers)));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.saving_ns));
    findings
}
