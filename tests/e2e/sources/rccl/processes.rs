//! Ranks that are processes, each of which stores its own trace.

use super::{kernel_of, operations};
use crate::harness::*;
use std::collections::BTreeSet;

#[test]
fn ranks_in_two_processes_agree_on_each_collective_and_have_its_real_kernel() {
    for arguments in ["processes steps=3", "processes steps=3 graph=1"] {
        let run = rccl_ranks(arguments).run();
        let (timeline, truth) = (run.timeline(), run.truth());
        let all = operations(&timeline);
        let ids = BTreeSet::from_iter(all.iter().map(|it| it.args["communicator"].to_string()));
        assert_eq!((all.len(), ids.len()), (6, 1));
        assert_eq!(BTreeSet::from_iter(all.iter().map(|it| it.pid)).len(), 2);
        for operation in all {
            let on_gpu = |it: &&Truth| it.is_collective() && it.device == operation.number("rank");
            let real = truth.iter().filter(on_gpu).nth(operation.number("sequence") as usize - 1);
            assert_same_times(kernel_of(&timeline, operation).times(), real.unwrap().times());
            assert_eq!([operation.number("bytes"), operation.number("size")], [1 << 20, 2]);
        }
    }
}

#[test]
fn a_call_that_never_returns_shows_its_communicator() {
    let run = rccl_ranks("processes absent=1").run();
    assert_contains(&tool(&[&"status", &run.path("trace")]).1, "has not joined it");
    let timeline = run.timeline();
    let joining = timeline.only("ncclCommInitRank");
    assert!(joining.is_unfinished());
    assert_eq!([joining.number("rank"), joining.number("size")], [0, 2]);
    assert_ne!(joining.args["communicator"], "0x0");
}
