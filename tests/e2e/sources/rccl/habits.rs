//! What is recorded of each way to use RCCL. One thread drives both ranks.

use super::{kernel_of, number, operations};
use crate::harness::*;
use std::collections::BTreeSet;

/// The counts of `rccl_habits`, in bytes. A large all-reduce has a kernel with two workgroups.
const SMALL: u64 = 64;
const LARGE: u64 = 1 << 20;

fn habits(parts: &str) -> Job {
    Job::new(format!("rccl_habits {parts}").trim_end()).with_rccl(2)
}

fn shared_run() -> Run {
    let profiler = built("libnccl_profiler.so");
    habits("").env("NCCL_PROFILER_PLUGIN", profiler.display()).run_shared("rccl_habits")
}

/// Returns the operations of one part of the program.
fn of_part<'a>(timeline: &'a Timeline, part: &str) -> Vec<&'a Event> {
    let range = timeline.only(part);
    operations(timeline).into_iter().filter(|operation| range.contains(operation)).collect()
}

fn call_of<'a>(timeline: &'a Timeline, operation: &Event) -> &'a Event {
    let is_own = |call: &&Event| call.correlation_id() == operation.number("call_id");
    timeline.of_kind("rccl").into_iter().find(is_own).unwrap()
}

/// Requires each operation's kernel to be as wide as RCCL makes it for that size.
#[track_caller]
fn assert_kernels_fit(timeline: &Timeline, operations: &[&Event]) {
    for operation in operations {
        let kernel = kernel_of(timeline, operation);
        let workgroups = kernel.number("grid_x") / kernel.number("workgroup_x");
        assert_eq!(workgroups, 1 + u64::from(operation.number("bytes") == LARGE), "{operation:?}");
    }
    let kernels = BTreeSet::from_iter(operations.iter().map(|it| it.number("dispatch_id")));
    assert_eq!(kernels.len(), operations.len());
}

#[test]
fn each_operation_has_its_size_type_peer_and_number_and_the_kernel_of_its_rank() {
    let timeline = shared_run().timeline();
    let found = [of_part(&timeline, "every_operation"), of_part(&timeline, "messages")].concat();
    let described = |rank: u64| -> Vec<String> {
        let describe = |it: &&Event| {
            let call = call_of(&timeline, it);
            for field in ["communicator", "sequence", "bytes", "rank", "size", "peer", "datatype"] {
                assert_eq!(call.args[field], it.args[field]);
            }
            // The simulated machine has one CPU, whose agent comes before those of the GPUs.
            assert_eq!(kernel_of(&timeline, it).number("agent"), rank + 1);
            let [sequence, bytes, peer] = ["sequence", "bytes", "peer"].map(|name| &it.args[name]);
            let datatype = it.args["datatype"].as_str().unwrap();
            format!("{} {sequence}: {bytes} of {datatype}, peer {peer}", call.name)
        };
        found.iter().filter(|it| it.number("rank") == rank).map(describe).collect()
    };
    for (rank, peer, varying) in [(0, 1, 12), (1, 0, 28)] {
        let expected = format!(
            "ncclAllGather 2: 20 of float16, peer -1\n\
             ncclReduceScatter 3: 88 of float64, peer -1\n\
             ncclBroadcast 4: 12 of int8, peer 1\n\
             ncclBroadcast 5: 52 of int32, peer 0\n\
             ncclReduce 6: 28 of bfloat16, peer 1\n\
             ncclGather 7: 120 of uint64, peer 0\n\
             ncclScatter 8: 16 of uint8, peer 1\n\
             ncclAllToAll 9: 68 of float32, peer -1\n\
             ncclAllToAllv 10: {varying} of float32, peer -1\n\
             ncclSend 1: 20 of int8, peer {peer}\n\
             ncclRecv 1: 20 of int8, peer {peer}\n\
             ncclSend 2: 21 of int8, peer {peer}\n\
             ncclRecv 2: 21 of int8, peer {peer}"
        );
        assert_eq!(described(rank).join("\n"), expected);
    }
    // The sends with which RCCL makes an all-to-all are not the program's.
    assert_eq!(timeline.named("ncclSend").len(), 4 + 1 + 1);
    timeline.assert_nested();
}

#[test]
fn every_kernel_of_rccls_that_was_traced_has_an_operation() {
    let run = shared_run();
    let timeline = run.timeline();
    let tied =
        BTreeSet::from_iter(operations(&timeline).iter().map(|it| number(it, "dispatch_id")));
    let mut kernels = timeline.of_kind("kernel");
    kernels.retain(|kernel| kernel.name.contains("ncclDevKernel"));
    assert!(kernels.iter().all(|kernel| tied.contains(&kernel.number("dispatch_id"))));
    // One replay, with four kernels, was made while tracing was paused.
    assert_eq!(kernels.len() + 4, run.truth().iter().filter(|it| it.is_collective()).count());
    assert_eq!(timeline.dropped(), 0);
    assert!(!run.summary().contains("rccl_operation"));
}

#[test]
fn the_operations_of_a_group_share_one_kernel_for_each_communicator() {
    let timeline = shared_run().timeline();
    let nested = of_part(&timeline, "nested_groups");
    let kernels = |rank: u64| -> Vec<u64> {
        let own = nested.iter().filter(|it| it.number("rank") == rank);
        own.map(|it| it.number("dispatch_id")).collect()
    };
    let [first, second] = [0, 1].map(kernels);
    assert!(first == [first[0]; 2] && second == [second[0]; 2] && first != second);

    let mixed = of_part(&timeline, "mixed_groups");
    assert_eq!(mixed.len(), 8);
    assert_kernels_fit(&timeline, &mixed);
}

#[test]
fn a_split_gives_each_new_communicator_one_identity_and_its_own_ranks() {
    let timeline = shared_run().timeline();
    let (world, split) = (of_part(&timeline, "first"), of_part(&timeline, "split"));
    let (pair, alone): (Vec<&Event>, Vec<&Event>) =
        split.iter().partition(|it| it.number("size") == 2);
    let places = |it: &&Event| (kernel_of(&timeline, it).number("agent"), it.number("rank"));
    assert_eq!(BTreeSet::from_iter(pair.iter().map(places)), [(1, 1), (2, 0)].into());
    let ids = |all: &[&Event]| {
        BTreeSet::from_iter(all.iter().map(|it| it.args["communicator"].to_string()))
    };
    assert_eq!([&world, &pair, &alone].map(|it| ids(it).len()), [1, 1, 2]);
    assert_eq!(ids(&[world, split.clone()].concat()).len(), 4);
    assert!(split.iter().all(|it| it.number("sequence") == 1));
    assert!(alone.iter().all(|it| number(it, "dispatch_id") == 0 && it.number("size") == 1));
}

#[test]
fn each_replay_of_a_graph_has_its_operations_and_counts_even_if_it_is_not_traced() {
    let timeline = shared_run().timeline();
    let replayed = of_part(&timeline, "graphs");
    assert_eq!(replayed.len(), 4 * (3 + 2));
    assert_kernels_fit(&timeline, &replayed);
    assert!(replayed.iter().all(|it| number(call_of(&timeline, it), "sequence") == 0));

    let before = of_part(&timeline, "mixed_groups");
    let world = &of_part(&timeline, "first")[0].args["communicator"];
    let of_world = |it: &&&Event| it.args["communicator"] == *world;
    let last = before.iter().filter(of_world).map(|it| it.number("sequence")).max().unwrap();
    let of_rank = |rank: u64| -> Vec<(u64, u64)> {
        let own = replayed.iter().filter(of_world).filter(|it| it.number("rank") == rank);
        own.map(|it| (it.number("sequence") - last, it.number("bytes"))).collect()
    };
    assert_eq!(of_rank(0), Vec::from_iter((1..=6).zip([SMALL, LARGE].into_iter().cycle())));
    assert_eq!(of_rank(1), [(1, SMALL), (2, LARGE), (5, SMALL), (6, LARGE)]);
}

#[test]
fn a_nonblocking_communicators_operations_have_the_kernels_that_rccls_thread_launches() {
    let timeline = shared_run().timeline();
    let found = of_part(&timeline, "nonblocking");
    assert_eq!(found.len(), 4 + 2);
    let (collectives, messages) = found.split_at(4);
    assert_kernels_fit(&timeline, collectives);
    assert!(messages.iter().all(|it| it.tid != call_of(&timeline, it).tid));
    for operation in found {
        assert_eq!(kernel_of(&timeline, operation).number("agent"), operation.number("rank") + 1);
    }
}

#[test]
fn wrong_calls_and_an_abort_give_what_they_give_untraced_and_use_up_no_number() {
    let (run, untraced) =
        (shared_run(), habits("wrong_calls abort_in_collective").untraced().run());
    let own = Vec::from_iter(run.stdout.lines().filter(|line| !line.starts_with("profiler: ")));
    assert_eq!(own, Vec::from_iter(untraced.stdout.lines()));
    assert_contains(&run.stdout, "bad root: 4\n");

    let timeline = run.timeline();
    let sequences =
        Vec::from_iter(of_part(&timeline, "wrong_calls").iter().map(|it| it.number("sequence")));
    assert_eq!(sequences, [sequences[0]; 2]);
    let refused = *timeline.named("ncclBroadcast").last().unwrap();
    assert_eq!([refused.number("result"), number(refused, "sequence")], [4, 0]);
    let [lone] = of_part(&timeline, "abort_in_collective")[..] else { panic!() };
    assert_eq!(lone.number("sequence"), sequences[0] + 1);
    assert!(!kernel_of(&timeline, lone).is_unfinished());
}

#[test]
fn the_users_own_profiler_plugin_of_nccls_gets_its_events() {
    let output = shared_run().stdout;
    for rank in 0..2 {
        assert_contains(&output, &format!("profiler: ReduceScatter on rank {rank}\n"));
    }
}
