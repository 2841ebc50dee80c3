//! Work that is launched from a thread with no open range.

use super::*;
use crate::on_each_rocm;

on_each_rocm!(a_frameworks_thread_launches_into_the_processs_only_open_range);

fn a_frameworks_thread_launches_into_the_processs_only_open_range(rocm: u32) {
    for direct in [1, 0] {
        let job = framework(rocm, "threads").env("SIMGPU_WORKGROUP_NS", 100_000);
        let run = job.env("AMD_DIRECT_DISPATCH", direct).run();
        let ranges = ["", "train", "backward", "own", "", "train", "", "load"];
        assert_eq!(ranges_of_kernels(&run.timeline()), Vec::from_iter((1..).zip(ranges)));

        let (answers, truth) = (answers_with(&run.path("trace"), &[]), launched(&run));
        let (tree, backward) =
            (tree_of(&answers), format!("train/{}backward", "layer/".repeat(16)));
        for (path, kernels) in [
            ("train", &[2, 3, 6][..]),
            (&backward, &[3]),
            ("own", &[4]),
            ("load", &[8]),
            ("(no range)", &[1, 5, 7]),
        ] {
            assert_gpu_time(&tree[path]["kernels_ns"], kernels.iter().map(|it| &truth[it - 1]));
        }
    }
}

#[test]
fn a_chosen_range_keeps_the_work_that_belongs_to_it() {
    let timeline = framework(6, "threads").env("ROCPROF_RANGE", "train").run().timeline();
    assert_eq!(ranges_of_kernels(&timeline), [(2, "train"), (3, "backward"), (6, "train")]);
    assert_eq!((timeline.counts("hip")["hipLaunchKernel"], timeline.dropped()), (3, 0));
    assert!(timeline.named("own").is_empty() && timeline.named("load").is_empty());
}

#[test]
fn a_renamed_kernel_takes_the_name_of_the_range_that_it_belongs_to() {
    let timeline = framework(6, "threads").env("ROCPROF_KERNEL_RENAME", 1).run().timeline();
    let names = [("_Z4workv", 3), ("backward", 1), ("load", 1), ("own", 1), ("train", 2)];
    assert_eq!(timeline.counts("kernel"), names.into());
}
