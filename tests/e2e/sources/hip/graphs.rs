//! The numbers of graphs and their nodes, and the records of their launches.

use super::{directly_and_deferred, grid, steps};
use crate::harness::*;
use crate::on_each_rocm;

on_each_rocm!(
    graphs_are_numbered_as_they_are_instantiated_and_a_copy_is_a_node,
    a_graph_launch_counts_its_kernels_even_if_they_are_not_traced,
);

/// Returns the graph and the number of kernels of each launch that succeeds. ROCm 7 runs the second
/// graph's copy as a kernel.
pub fn launches(rocm: u32) -> [[u64; 2]; 4] {
    let second = [2, if rocm == 7 { 3 } else { 2 }];
    [second, [1, 2], second, [3, 1]]
}

fn job(rocm: u32, kinds: &str) -> Job {
    Job::new(&format!("hip_graphs_{rocm}")).rocm(rocm).env("ROCPROF_TRACE", kinds)
}

fn graphs_and_kernels(launches: &[&Event]) -> Vec<[u64; 2]> {
    launches.iter().map(|launch| ["graph", "kernels"].map(|name| launch.number(name))).collect()
}

fn graphs_are_numbered_as_they_are_instantiated_and_a_copy_is_a_node(rocm: u32) {
    let run = job(rocm, "hip,graph,kernel,copy").run();
    let timeline = run.timeline();
    let place = |work: &Event| ["graph_node", "graph"].map(|name| work.number(name));
    let kernels = steps(&run, &timeline);
    assert_eq!(kernels.len(), 7);
    for kernel in kernels {
        assert_eq!(place(kernel), grid(kernel));
    }
    let mut copies = [timeline.of_kind("copy"), timeline.of_kind("kernel")].concat();
    copies.retain(|work| work.args.contains_key("graph") && work.args.contains_key("bytes"));
    assert_eq!(copies.into_iter().map(place).collect::<Vec<_>>(), [[2, 2]; 2]);

    let (records, mut calls) = (timeline.of_kind("graph"), timeline.named("hipGraphLaunch"));
    calls.retain(|call| call.number("result") == 0);
    assert_eq!(graphs_and_kernels(&records), launches(rocm));
    for (launch, call) in records.into_iter().zip(calls) {
        assert_eq!(launch.correlation_id(), call.correlation_id());
        assert!(call.contains(launch));
        assert_eq!(launch.number("stream"), 1);
    }
}

fn a_graph_launch_counts_its_kernels_even_if_they_are_not_traced(rocm: u32) {
    let [direct, deferred] = directly_and_deferred(|| job(rocm, "graph")).map(|run| run.timeline());
    for timeline in [&direct, &deferred] {
        assert_eq!(graphs_and_kernels(&timeline.of_kind("graph")), launches(rocm));
        assert!(timeline.of_kind("kernel").is_empty());
    }
    assert!(direct.of_kind("graph").iter().all(|launch| launch.number("agent") == 1));
}
