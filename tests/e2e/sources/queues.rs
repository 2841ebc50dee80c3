//! The ways in which programs make and fill queues, against the simulated driver's log.

use super::copies::assert_is_copy;
use super::kernels::{assert_all_kernels_traced, held_and_intercepted, kernels_run};
use crate::harness::*;
use crate::on_each_rocm;

on_each_rocm!(
    every_kernel_is_timed_however_its_queue_is_filled,
    kernels_overlap_as_they_do_untraced,
    a_queue_whose_producer_goes_round_the_runtime_is_given_back,
    a_packet_that_nobody_rings_for_still_runs,
    a_tracer_that_is_opened_late_traces_a_queue_that_is_in_use,
);

fn habit(rocm: u32, name: &str) -> Job {
    Job::of(&["hsa_queue_habits", name]).rocm(rocm)
}

/// Returns the workgroups of each kernel that was traced, and of each that ran.
fn workgroups(run: &Run) -> [Vec<u64>; 2] {
    let traced =
        run.timeline().of_kind("kernel").iter().map(|it| it.number("grid_x") / 64).collect();
    [traced, kernels_run(run).iter().map(|it| it.grid[0] / 64).collect()]
}

fn every_kernel_is_timed_however_its_queue_is_filled(rocm: u32) {
    for name in ["pausing", "reversed", "in_parts", "other_functions", "threads", "cooperative"] {
        let run = habit(rocm, name).run();
        assert_all_kernels_traced(&run);
        assert!(!run.stderr.contains("not seen: hsa"), "{name}: {}", run.stderr);
        // The last packet is the program's one barrier, so none was added.
        let kernels = if name == "cooperative" { 0 } else { kernels_run(&run).len() };
        assert_eq!(run.stdout, format!("{} packets\n", kernels + 1), "{name}");
    }
}

fn kernels_overlap_as_they_do_untraced(rocm: u32) {
    for run in held_and_intercepted(|| habit(rocm, "overlapping")) {
        assert_all_kernels_traced(&run);
        // With a barrier after any of them, the next would have begun only at its end.
        let long = &kernels_run(&run)[..9];
        let first_end = long.iter().map(|kernel| kernel.end).min().unwrap();
        assert!(long.iter().all(|kernel| kernel.start < first_end), "{long:?}");
    }
}

fn a_queue_whose_producer_goes_round_the_runtime_is_given_back(rocm: u32) {
    let habits = [("bypassing", 0, 200), ("bypassing_later", 1, 202), ("direct_doorbell", 1, 201)];
    for (name, before, all) in habits.into_iter().take(if rocm == 5 { 2 } else { 3 }) {
        let run = habit(rocm, name).run();
        let [traced, ran] = workgroups(&run);
        assert_eq!((traced, ran.len()), (vec![1; before], all), "{name}");
        assert_contains(&run.stderr, "not seen: hsa: kernels on a queue whose producer goes round");
    }
}

#[test]
fn an_intercept_queue_keeps_its_doorbell_from_a_program_that_would_ring_it_directly() {
    assert_all_kernels_traced(
        &habit(7, "direct_doorbell").env("ROCPROF_INTERCEPT_QUEUES", 1).run(),
    );
}

fn a_packet_that_nobody_rings_for_still_runs(rocm: u32) {
    let late = habit(rocm, "written_late").run();
    assert_eq!(workgroups(&late), [vec![1], vec![2, 1]]);
    assert_contains(&late.stderr, "not seen: hsa: packets that were written after their doorbell");

    let unrung = habit(rocm, "never_rung").run();
    assert_eq!((workgroups(&unrung), unrung.timeline().dropped()), ([vec![1], vec![2, 1]], 1));
}

fn a_tracer_that_is_opened_late_traces_a_queue_that_is_in_use(rocm: u32) {
    let job = Job::of(&["hsa_opens_tracer", library().to_str().unwrap()]).rocm(rocm);
    let run = job.env("LD_PRELOAD", "").env("ROCPROF_TRACE", "kernel,marker").run();
    let (timeline, ran) = (run.timeline(), kernels_run(&run));
    let traced = timeline.of_kind("kernel");
    assert_eq!((traced.len(), ran.len(), timeline.dropped()), (3, 4, 0));
    for (kernel, truth) in traced.iter().zip(&ran[1..]) {
        assert_same_times(kernel.times(), [truth.start, truth.end]);
    }
}

fn newer(part: &str) -> Job {
    Job::of(&["hsa_newer_functions", part]).rocm(7)
}

#[test]
fn queues_made_from_descriptors_and_kernels_with_clusters_are_traced() {
    for run in held_and_intercepted(|| newer("queues")) {
        let timeline = assert_all_kernels_traced(&run);
        let grids = timeline.of_kind("kernel").into_iter().map(|it| it.number("grid_x"));
        assert_eq!(grids.filter(|&grid| grid == 5 * 2 * 64).count(), 2);
        // The ring is in the host's memory, and the queue has the mask that was asked for.
        assert_eq!(run.stdout, "flags 0\nmask 0xff\n");
    }
}

#[test]
fn counted_queues_are_traced() {
    assert_eq!(assert_all_kernels_traced(&newer("counted").run()).of_kind("kernel").len(), 60);
}

#[test]
fn every_copy_of_a_batch_has_a_record() {
    let run = newer("copies").run();
    let (timeline, truth) = (run.timeline(), run.truth());
    let mut copies = timeline.of_kind("copy");
    copies.sort_by_key(|copy| copy.number("copy_id"));
    let facts: Vec<_> =
        copies.iter().map(|copy| (copy.number("src_agent"), copy.number("bytes"))).collect();
    let (up, down) = (|bytes| (0, bytes), |bytes| (1, bytes));
    let expected = [
        up(4096),
        up(2048),
        up(1024),
        down(512),
        down(512),
        down(100),
        down(200),
        down(300),
        down(64),
        up(64),
    ];
    assert_eq!((facts, timeline.dropped()), (expected.to_vec(), 0));
    // An operation with one copy has that copy's times. The copies of another share theirs.
    for copy in copies.iter().filter(|copy| [4096, 100, 200, 300].contains(&copy.number("bytes"))) {
        assert_is_copy(copy, truth.iter().rfind(|it| it.bytes == copy.number("bytes")).unwrap());
    }
    assert!(
        copies.iter().all(|copy| copy.duration() > 0) && copies[1].times() == copies[2].times()
    );
}

#[test]
fn the_kernels_of_a_hip_that_makes_its_queues_from_descriptors_are_traced() {
    let preload = [library(), built("libnewer_runtime.so")].map(|it| it.display().to_string());
    let job =
        || Job::new("hip_saxpy_7").rocm(7).env("LD_PRELOAD", preload.join(":")).env("NEWER_HIP", 1);
    held_and_intercepted(job).iter().for_each(|run| drop(assert_all_kernels_traced(run)));
}
