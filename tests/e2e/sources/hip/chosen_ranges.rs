//! `ROCPROF_RANGE`

use super::{directly_and_deferred, grid, habit};
use crate::harness::*;
use crate::on_each_rocm;

on_each_rocm!(only_the_work_under_chosen_ranges_is_kept);

fn only_the_work_under_chosen_ranges_is_kept(rocm: u32) {
    let job = || habit(rocm, "ranges").env("ROCPROF_RANGE", "keep, this; keep a*");
    for run in directly_and_deferred(job) {
        let timeline = run.timeline();
        let grids: Vec<[u64; 2]> = timeline.named("_Z4stepv").into_iter().map(grid).collect();
        assert_eq!(grids, [[1, 1], [1, 5], [1, 2], [1, 3], [1, 4]]);
        assert_eq!(timeline.counts("hip")["hipLaunchKernel"], 5);
        let ranges = [("inner", 1), ("keep all", 1), ("keep, this", 2)];
        assert_eq!((timeline.counts("marker"), timeline.dropped()), (ranges.into(), 0));
        assert_contains(&run.summary(), "only under ranges named keep, this; keep a*");
    }
}

#[test]
fn a_regions_workers_are_under_its_range() {
    let run = Job::new("omp_chosen_range").env("ROCPROF_RANGE", "chosen");
    let timeline = run.env("ROCPROF_TRACE", "ompt").run().timeline();
    assert_eq!(timeline.of_operation("omp_parallel").len(), 1);
    assert_eq!(timeline.of_operation("omp_implicit_task").len(), 3);
    assert_eq!(timeline.of_operation("omp_mutex_acquire").len(), 3);
}

#[test]
fn a_name_that_no_range_has_gets_a_warning() {
    let run = Job::new("omp_chosen_range").env("ROCPROF_RANGE", "Chosen").run();
    assert_contains(&run.stderr, "no range matched ROCPROF_RANGE=Chosen");
    assert!(run.timeline().of_kind("ompt").is_empty());
}

#[test]
fn a_range_counts_even_if_it_begins_or_ends_while_tracing_is_paused() {
    let timeline =
        Job::new("roctx_chosen_while_paused").env("ROCPROF_RANGE", "chosen").run().timeline();
    let marks = [("inside a pushed range", 1), ("inside a started range", 1)];
    assert_eq!((timeline.counts("marker"), timeline.dropped()), (marks.into(), 0));
}
