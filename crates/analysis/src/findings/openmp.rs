//! Findings about OpenMP's threads.

use super::{doubt_of_pauses, short};
use crate::answers::{Answers, CauseKind, Finding, Part, share};
use rocprof_trace::text::{grouped, percent, time};

/// Starting a process and its OpenMP runtime can take this long, however parallel the program is.
const RUNTIME_START_NANOS: u64 = 100_000_000;

/// Returns the size of the largest team, unless it is that of a program with one thread.
fn team_size(answers: &Answers) -> Option<u64> {
    answers.processes.iter().map(|process| process.threads).max().filter(|&threads| threads > 1)
}

/// Converts a time that is summed over teams to wall time. Teams that run at once, as nested ones
/// do, cannot together save more than the time in regions.
fn in_wall_time(answers: &Answers, nanos: u64) -> u64 {
    let parts = [Part::OpenmpParallel, Part::GpuIdle, Part::GpuBusy];
    let most = parts.map(|part| answers.budget.time_ns(part)).iter().sum();
    answers.budget.in_wall_time(nanos).min(most)
}

/// Describes the time outside parallel regions, in a program that uses no GPU.
pub(super) fn serial(answers: &Answers) -> Option<Finding> {
    let budget = Some(&answers.budget).filter(|budget| budget.part(Part::GpuBusy).is_none())?;
    let (start_up, threads) = (budget.time_ns(Part::StartUp), team_size(answers)?);
    let outside = start_up + budget.time_ns(Part::Serial);
    let rest = budget.part(Part::OpenmpParallel)?.time_ns + budget.time_ns(Part::Communication);
    let part = share(outside, outside + rest)?;
    let own_code = outside - start_up.min(RUNTIME_START_NANOS);
    let longest = budget.part(Part::Serial).and_then(|serial| serial.causes.first());
    let (place, nanos) = match longest.filter(|cause| cause.time_ns > start_up) {
        Some(cause) => (format!("{}{}", cause.prefix(), short(&cause.name)), cause.time_ns),
        None => ("before the first region".to_owned(), start_up),
    };
    let time_collected =
        if budget.time_of(CauseKind::Paused) > 0 { "collected time" } else { "run" };
    let text = format!(
        "{} of the {time_collected} is outside parallel regions. The largest part, {}, is {place}.{}",
        percent(part),
        time(nanos),
        doubt_of_pauses(budget),
    );
    let hides_waits = answers.ranks.is_some() && answers.communication.is_none();
    let of_ranks = if hides_waits { " Waits for other ranks count here too." } else { "" };
    let advice =
        format!("Make that code parallel, since more threads will not speed it up.{of_ranks}");
    Some(Finding {
        topic: "serial",
        share: part,
        text,
        saving_ns: own_code - own_code / threads,
        advice,
    })
}

pub(super) fn imbalance(answers: &Answers) -> Option<Finding> {
    let (openmp, worst) = (&answers.openmp, answers.openmp.barriers.rows.first()?);
    let part = share(openmp.barrier_wait_ns, openmp.thread_ns)?;
    let text = format!(
        "For {} of their time in parallel regions, threads wait in barriers. The work is most uneven \
         before {}.",
        percent(part),
        short(&worst.name)
    );
    Some(Finding {
        topic: "barriers",
        share: part,
        text,
        saving_ns: in_wall_time(answers, openmp.imbalance_ns),
        advice:
            "Split the work evenly, as schedule(dynamic) does, or drop the barrier with nowait. \
                 Check too that each thread has a core to itself."
                .into(),
    })
}

/// Describes the waits in barriers that even work would not end.
pub(super) fn barrier_cost(answers: &Answers) -> Option<Finding> {
    let openmp = &answers.openmp;
    let saving_ns = in_wall_time(answers, openmp.barrier_cost_ns);
    let part = share(saving_ns, answers.budget.wall_ns)?;
    let text = format!(
        "{} of the run goes to the barriers themselves and to threads that wake late: {} barriers \
         of {} each.",
        percent(part),
        grouped(openmp.barrier_count),
        time(openmp.barrier_cost_ns.checked_div(openmp.barrier_count)?),
    );
    let advice = "If a barrier takes over 10 us, give each thread a core of its own, and set \
         OMP_WAIT_POLICY=active. Otherwise join small loops in one region, and use nowait.";
    Some(Finding { topic: "barrier_cost", share: part, text, saving_ns, advice: advice.into() })
}

pub(super) fn lock_waits(answers: &Answers) -> Option<Finding> {
    let worst = answers.openmp.locks.rows.first()?;
    let is_contended = worst.wait.mean_ns >= crate::openmp::CONTENDED_NANOS;
    let part = share(worst.wait.total_ns, answers.openmp.thread_ns.max(answers.elapsed_ns))
        .filter(|_| is_contended)?;
    // Without the lock, the threads would do at once what they now do in turn, and would not wait.
    let threads = team_size(answers).unwrap_or(2);
    let in_turn = (worst.held_ns - worst.held_ns / threads).min(worst.wait.total_ns);
    let waits = "of their time, threads wait for a lock";
    Some(Finding {
        topic: "locks",
        share: part,
        text: format!("For {} {waits}: {}.", percent(part), short(&worst.name)),
        saving_ns: answers.budget.in_wall_time(in_turn.max(worst.wait.total_ns / threads)),
        advice: "Do less under the lock, or use a reduction or an atomic update.".into(),
    })
}
