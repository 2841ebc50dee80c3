//! Finds what a fix could save a large share of the run's time on, and says what to try.
//!
//! Each topic has a file, whose functions are listed here.

mod gpu;
mod memory;
mod openmp;
mod overhead;
mod ranks;
mod steps;

use crate::answers::{Answers, Finding};
use rocprof_trace::text::printable;

const NAME_CHARS: usize = 60;
/// A finding must be able to save one part in this many of the run's time.
const LEAST_PART: u64 = 10;

type Finder = fn(&Answers) -> Option<Finding>;

/// The findings that need to know when the GPUs were busy.
const FROM_GPU_TIMES: &[Finder] = &[gpu::idle, gpu::top_kernel, gpu::unoverlapped_copies];
const FROM_HOST_TIMES: &[Finder] = &[
    openmp::barrier_waits,
    openmp::lock_waits,
    ranks::slowest_rank,
    steps::slow_steps,
    overhead::full_rings,
];

/// Returns a name that is short enough for a sentence, and safe to print.
fn short(name: &str) -> String {
    printable(name, NAME_CHARS)
}

pub(crate) fn of(answers: &Answers, knows_gpu_time: bool) -> Vec<Finding> {
    let finders = FROM_GPU_TIMES.iter().filter(|_| knows_gpu_time).chain(FROM_HOST_TIMES);
    let mut findings: Vec<_> = finders.filter_map(|find| find(answers)).collect();
    findings.retain(|finding| finding.saving_ns > answers.elapsed_ns / LEAST_PART);
    findings.extend(memory::growth(answers));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.saving_ns));
    findings
}
