//! Findings about OpenMP's threads.

use super::short;
use crate::answers::{Answers, Finding, share};
use rocprof_trace::text::percent;

pub(super) fn barrier_waits(answers: &Answers) -> Option<Finding> {
    let (openmp, worst) = (&answers.openmp, answers.openmp.regions.rows.first()?);
    let part = share(openmp.barrier_wait_ns, openmp.thread_ns)?;
    let waits = "of their time in parallel regions, threads wait in barriers";
    Some(Finding {
        topic: "barriers",
        share: part,
        text: format!("For {} {waits}, most of all in {}.", percent(part), short(&worst.name)),
        saving_ns: openmp.barrier_wait_ns / worst.threads.max(1),
        advice: "Split the work evenly, as schedule(dynamic) or schedule(guided) does.".into(),
    })
}

pub(super) fn lock_waits(answers: &Answers) -> Option<Finding> {
    let worst = answers.openmp.locks.rows.first()?;
    let is_contended = worst.wait.mean_ns >= crate::openmp::CONTENDED_NANOS;
    let part = share(worst.wait.total_ns, answers.openmp.thread_ns.max(answers.elapsed_ns))
        .filter(|_| is_contended)?;
    let waits = "of their time, threads wait for a lock";
    Some(Finding {
        topic: "locks",
        share: part,
        text: format!("For {} {waits}: {}.", percent(part), short(&worst.name)),
        saving_ns: (part * answers.elapsed_ns as f64) as u64,
        advice: "Do less under the lock, or use a reduction or an atomic update.".into(),
    })
}
