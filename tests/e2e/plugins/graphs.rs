//! What clients receive of HIP's graphs.

use super::client_log::sorted;
use super::with_plugins;
use crate::harness::*;
use crate::on_each_rocm;
use crate::sources::hip::graphs::launches;
use std::collections::BTreeSet;

on_each_rocm!(a_client_follows_graphs_and_numbers_their_nodes_from_zero);

fn run(rocm: u32, variables: &[&str]) -> String {
    let job = Job::new(&format!("hip_graphs_{rocm}")).rocm(rocm);
    let job = variables.iter().fold(job, |job, name| job.env(name, 1));
    with_plugins(job, &["libgraph_client.so"]).run().stdout
}

fn assert_callbacks(output: &str) {
    let launch = |graph| [1, 2].map(|phase| format!("LAUNCH {graph} in phase {phase}")).join("\n");
    let expected = format!(
        "CREATE 1 in phase 0\nCREATE 2 in phase 0\n{}\n{}\n{}\nDESTROY 1 in phase 0\n\
         CREATE 3 in phase 0\n{}",
        launch(2),
        launch(1),
        launch(2),
        launch(3)
    );
    let callbacks = output.lines().filter_map(|it| it.strip_prefix("HIP_GRAPH_OPERATION_EXEC_"));
    assert_eq!(Vec::from_iter(callbacks), Vec::from_iter(expected.lines()));
}

fn a_client_follows_graphs_and_numbers_their_nodes_from_zero(rocm: u32) {
    let output = run(rocm, &[]);
    assert_callbacks(&output);

    // Each record ends with its call's correlation ID and its agent.
    let records = |start: &str| -> (Vec<&str>, BTreeSet<&str>) {
        let lines = output.lines().filter(|line| line.starts_with(start));
        lines.map(|line| line.split_once("; ").unwrap()).unzip()
    };
    let ((of_launches, calls), (nodes, calls_of_nodes)) = (records("launch "), records("node "));
    let expected = launches(rocm).map(|[id, count]| format!("launch of {id} with {count} kernels"));
    assert_eq!(of_launches, expected);
    assert!(calls.len() == 4 && calls == calls_of_nodes, "{output}");
    let expected = [(0, 2), (2, 2), (0, 1), (1, 1), (0, 2), (2, 2), (0, 3)].map(|(node, graph)| {
        format!("node {node} of {graph} has the grid {} by {graph}", node + 1)
    });
    // A kernel is recorded by whichever thread first sees it finished, so the order varies.
    assert_eq!(sorted(nodes), sorted(expected.into()));

    for runtime in [format!("hip of version {rocm}"), "hsa of version 1".into()] {
        assert!(output.contains(&format!("runtime {runtime} with 1 tables\n")), "{output}");
    }
}

#[test]
fn a_client_that_asks_only_for_graph_callbacks_gets_them() {
    assert_callbacks(&run(6, &["ONLY_GRAPH_CALLBACKS"]));
}
