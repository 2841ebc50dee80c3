//! Kernels and copies lead back to the HIP call, the stream and the graph that launched them.

use super::{directly_and_deferred, grid, habit, steps};
use crate::harness::*;
use crate::on_each_rocm;
use std::collections::{BTreeMap, BTreeSet};

const COPY_BYTES: u64 = 4 << 20;

on_each_rocm!(
    work_has_the_call_the_range_and_the_stream_that_caused_it,
    work_has_its_stream_when_calls_are_not_traced,
    each_kernel_of_a_graph_has_the_same_place_in_every_replay,
);

fn calls_by_id(timeline: &Timeline) -> BTreeMap<u64, &Event> {
    timeline.of_kind("hip").into_iter().map(|call| (call.correlation_id(), call)).collect()
}

/// Checks the numbers of the streams, and returns them by the grid that the program gives each.
/// It makes six, uses two per-thread streams and the default one, and then makes a last one.
fn assert_streams(kernels: &[&Event]) -> BTreeMap<u64, u64> {
    let pairs: BTreeSet<(u64, u64)> =
        kernels.iter().map(|kernel| (grid(kernel)[0], kernel.number("stream"))).collect();
    let mut streams: Vec<u64> = pairs.iter().map(|pair| pair.1).collect();
    streams[6..8].sort();
    assert_eq!(streams, [1, 2, 3, 4, 5, 6, 7, 8, 0, 9]);
    pairs.into_iter().collect()
}

fn work_has_the_call_the_range_and_the_stream_that_caused_it(rocm: u32) {
    let job = || habit(rocm, "streams 150");
    let intercepted = job().env("ROCPROF_INTERCEPT_QUEUES", 1).run();
    for run in directly_and_deferred(job).into_iter().chain([intercepted]) {
        let timeline = run.timeline();
        let (kernels, calls) = (steps(&run, &timeline), calls_by_id(&timeline));
        assert_eq!(kernels.len(), 1500);
        for kernel in &kernels {
            let call = calls[&kernel.correlation_id()];
            assert_eq!(grid(kernel), ["numBlocks.x", "numBlocks.y"].map(|name| call.number(name)));
            assert_eq!(kernel.args["range"], grid(kernel)[0].to_string());
        }

        let streams = assert_streams(&kernels);
        let mut copies = timeline.of_kind("copy");
        copies.retain(|copy| copy.number("bytes") > COPY_BYTES);
        assert_eq!(copies.len(), 10);
        for copy in copies {
            let (call, bytes) = (calls[&copy.correlation_id()], copy.number("bytes"));
            assert_eq!((&*call.name, call.number("sizeBytes")), ("hipMemcpyAsync", bytes));
            assert_eq!(copy.number("stream"), streams[&(bytes - COPY_BYTES)]);
        }
    }
}

fn work_has_its_stream_when_calls_are_not_traced(rocm: u32) {
    for run in directly_and_deferred(|| habit(rocm, "streams 20").env("ROCPROF_TRACE", "kernel")) {
        assert_streams(&steps(&run, &run.timeline()));
    }
}

fn each_kernel_of_a_graph_has_the_same_place_in_every_replay(rocm: u32) {
    // With no profiler too, HIP 5.2 hangs on a graph with branches when it defers its work.
    for (direct, branches) in [(1, 3), (0, if rocm == 5 { 1 } else { 3 })] {
        let job = habit(rocm, &format!("graphs 4096 {branches}"));
        let run = job.env("AMD_DIRECT_DISPATCH", direct).run();
        let timeline = run.timeline();
        let (kernels, calls) = (steps(&run, &timeline), calls_by_id(&timeline));
        assert_eq!(kernels.len(), 3 * (4096 + 1 + 9));
        let mut launches: BTreeMap<u64, BTreeMap<u64, u64>> = BTreeMap::new();
        for kernel in kernels {
            let (call, [node, row]) = (calls[&kernel.correlation_id()], grid(kernel));
            assert_eq!(kernel.number("stream"), 1);
            if row == 3 {
                assert!(call.name == "hipLaunchKernel" && !kernel.args.contains_key("graph"));
                continue;
            }
            assert_eq!((&*call.name, kernel.number("graph")), ("hipGraphLaunch", row));
            let places = launches.entry(call.correlation_id()).or_default();
            assert_eq!(places.insert(kernel.number("graph_node"), node), None);
        }

        let launches: Vec<_> = launches.into_values().collect();
        assert!(launches[0].iter().all(|(place, node)| place == node));
        assert!(launches[1].keys().copied().eq(1..=9));
        assert!(launches.len() == 6 && launches[2..] == launches[..4]);
    }
}
