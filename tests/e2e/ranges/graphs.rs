//! The ranges that were open when a graph was captured.

use super::*;
use crate::on_each_rocm;

on_each_rocm!(a_replayed_kernel_has_the_ranges_of_its_capture);

fn a_replayed_kernel_has_the_ranges_of_its_capture(rocm: u32) {
    // With no profiler too, HIP 5.2 refuses to end the capture that has a branch.
    let branch = (rocm > 5).then_some(("graphs with-a-branch", 1));
    for (mode, direct) in [("graphs", 1), ("graphs", 0)].into_iter().chain(branch) {
        let job = framework(rocm, mode).env("SIMGPU_WORKGROUP_NS", 100_000);
        let run = job.env("AMD_DIRECT_DISPATCH", direct).run();
        let timeline = run.timeline();
        let mut kernels = ranges_of_kernels(&timeline);
        assert_eq!(kernels.len(), 3 * 7);
        for (replay, outer) in kernels.chunks_mut(7).zip(["serve", "serve", "model"]) {
            replay[5..].sort();
            let captured = ["attention", "encoder", "attention", "decoder", "reduce", "backward"];
            let expected =
                [1, 2, 3, 2, 4, 5, 6].into_iter().zip([outer].into_iter().chain(captured));
            assert_eq!(replay, Vec::from_iter(expected), "{mode} {direct}");
        }

        let (answers, truth) = (answers_with(&run.path("trace"), &[]), launched(&run));
        let tree = tree_of(&answers);
        for (root, replays) in [("serve/model", &truth[..14]), ("model", &truth[14..])] {
            assert_gpu_time(&tree[root]["kernels_ns"], replays);
            for (path, nodes) in [("encoder", 1..3), ("encoder/attention", 1..2), ("decoder", 3..5)]
            {
                let kernels = replays.chunks(7).flat_map(|replay| &replay[nodes.clone()]);
                assert_gpu_time(&tree[&format!("{root}/{path}")]["kernels_ns"], kernels);
            }
        }
        assert_eq!([&tree["serve/model"]["calls"], &tree["model"]["calls"]], [0, 1]);
        assert!(!tree.contains_key("(no range)"), "{tree:?}");
    }
}

#[test]
fn a_chosen_range_keeps_the_kernels_that_were_captured_in_it() {
    let timeline = framework(6, "graphs").env("ROCPROF_RANGE", "decoder").run().timeline();
    assert_eq!(ranges_of_kernels(&timeline), [(2, "attention"), (4, "decoder")].repeat(3));
}
