//! The simulated GPUs make RCCL's kernels wait for each other, as the other tests need them to.

use crate::harness::{Truth, rccl_ranks};

#[test]
fn a_collective_ends_on_all_ranks_at_once_and_only_after_the_last_has_started() {
    let truth =
        rccl_ranks("processes ranks=3 steps=3 slow=1").with_rccl(3).untraced().run().truth();
    let of_device = |device| -> Vec<&Truth> {
        truth.iter().filter(|it| it.is_collective() && it.device == device).collect()
    };
    let ranks = [0, 1, 2].map(of_device);
    assert_eq!(ranks.each_ref().map(Vec::len), [3; 3]);
    assert_ne!(ranks[0][0].pid, ranks[1][0].pid);
    for step in 0..3 {
        let kernels = ranks.each_ref().map(|kernels| kernels[step]);
        let last_start = kernels.iter().map(|kernel| kernel.start).max().unwrap();
        assert_eq!(kernels.map(|kernel| kernel.start + kernel.waited), [last_start; 3]);
        assert_eq!(kernels.map(|kernel| kernel.end), [kernels[0].end; 3]);
    }
}

#[test]
fn ranks_that_give_different_sizes_never_meet() {
    let truth = rccl_ranks("threads steps=2 mismatch=1").untraced().run_to_any_end().truth();
    let met: Vec<_> = truth.iter().filter(|it| it.is_collective()).map(|it| it.end).collect();
    assert_eq!(met.len(), 2);
    let is_stuck = |it: &&Truth| it.kind == "held" && it.start > met[0];
    assert_eq!(truth.iter().filter(is_stuck).count(), 2);
}
