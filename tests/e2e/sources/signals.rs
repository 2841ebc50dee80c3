//! The program's own signals: the times that we read from them, and what it has waited for.

use super::copies::assert_is_copy;
use super::kernels::{assert_all_kernels_traced, kernels_run};
use crate::harness::*;
use crate::on_each_rocm;
use std::os::unix::process::ExitStatusExt;

on_each_rocm!(
    a_signal_that_is_used_again_at_once_loses_no_times,
    a_signal_that_is_destroyed_at_once_loses_no_times,
    work_that_shares_a_signal_has_its_own_times,
    the_gpu_completes_the_programs_signals_itself,
    a_copy_that_the_runtime_does_with_a_kernel_has_its_times,
    work_that_was_waited_for_survives_a_kill,
);

fn habit(rocm: u32, name: &str) -> Run {
    Job::of(&["hsa_signal_habits", name]).rocm(rocm).run()
}

/// Requires the trace to have that many copies, which are the last that ran.
#[track_caller]
pub(super) fn assert_copies_traced(run: &Run, timeline: &Timeline, count: usize) {
    let copies = timeline.of_kind("copy");
    // Before those, the runtime may have loaded a code object with a copy.
    let truth: Vec<Truth> = run.truth().into_iter().filter(|entry| entry.bytes > 0).collect();
    assert_eq!(copies.len(), count);
    copies
        .iter()
        .zip(&truth[truth.len() - count..])
        .for_each(|(copy, truth)| assert_is_copy(copy, truth));
}

fn a_signal_that_is_used_again_at_once_loses_no_times(rocm: u32) {
    let run = habit(rocm, "reused");
    let (timeline, mut truth) = (run.timeline(), kernels_run(&run));
    // The kernels with two workgroups ran while tracing was paused.
    truth.retain(|kernel| kernel.grid[0] == 64);
    let kernels = timeline.of_kind("kernel");
    assert_eq!((kernels.len(), truth.len(), timeline.dropped()), (400, 400, 0));
    kernels
        .iter()
        .zip(&truth)
        .for_each(|(kernel, truth)| assert_same_times(kernel.times(), truth.times()));
    assert_copies_traced(&run, &timeline, 200);
}

fn a_signal_that_is_destroyed_at_once_loses_no_times(rocm: u32) {
    let run = habit(rocm, "destroyed");
    assert_copies_traced(&run, &assert_all_kernels_traced(&run), 200);
}

fn work_that_shares_a_signal_has_its_own_times(rocm: u32) {
    let run = habit(rocm, "shared");
    assert_copies_traced(&run, &assert_all_kernels_traced(&run), 50);
    // The program's own query gets the times of the last kernel to end, as it would untraced.
    assert_same_times(printed_times(&run.stdout, "dispatch")[0], kernels_run(&run)[199].times());
}

/// The program checks that, by the times that only the GPU writes.
fn the_gpu_completes_the_programs_signals_itself(rocm: u32) {
    let run = habit(rocm, "chained");
    assert_copies_traced(&run, &assert_all_kernels_traced(&run), 100);
}

fn a_copy_that_the_runtime_does_with_a_kernel_has_its_times(rocm: u32) {
    let run = habit(rocm, "within_one_gpu");
    assert_copies_traced(&run, &run.timeline(), 3);
}

fn work_that_was_waited_for_survives_a_kill(rocm: u32) {
    for how in ["wait", "load", "any", "group", "handler"] {
        let run = Job::of(&["hsa_waited", how]).rocm(rocm).run_to_any_end();
        assert_eq!(run.status.signal(), Some(libc::SIGKILL), "{how}: {}", run.stderr);
        assert_nothing_in_flight(&run);
        assert_copies_traced(&run, &assert_all_kernels_traced(&run), 1);
    }
}

#[track_caller]
pub fn assert_nothing_in_flight(run: &Run) {
    let (status, stdout, stderr) = tool(&[&"status", &run.path("trace")]);
    assert!(status.success() && !stdout.contains("in flight"), "{stdout}{stderr}");
}

#[test]
fn work_for_which_the_gpu_wrote_no_times_is_counted() {
    let run = Job::of(&["hsa_signal_habits", "untimed"]).rocm(6).run();
    let timeline = run.timeline();
    let kernels = timeline.of_kind("kernel");
    assert!(
        kernels.len() == 2 && kernels.iter().all(|kernel| kernel.duration() == 0),
        "{kernels:?}"
    );
    assert_eq!(timeline.dropped(), 2);
    assert_contains(&run.summary(), "for which the GPU wrote none");
}
