//! Plugins and a second OMPT tool, beside the tracer.

use super::*;
use serde_json::Value;
use std::collections::BTreeSet;

/// Returns the buffer records that `liblogging_client.so` got, in order.
fn logged_records(run: &Run) -> Vec<Value> {
    let text = std::fs::read_to_string(run.path("client_log.jsonl")).unwrap();
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["by"] == "buffer").collect()
}

/// Returns one ID field of each record of a kind or an operation.
fn ids(records: &[Value], what: &str, field: &str) -> BTreeSet<u64> {
    let matching = records.iter().filter(|line| line["kind"] == what || line["operation"] == what);
    matching.map(|line| line[field].as_u64().unwrap()).collect()
}

fn with_logging_client(kinds: &str, traced: &str) -> (Run, Vec<Value>) {
    let run = on_two_gpus("omp_offload", 6)
        .env("ROCP_TOOL_LIBRARIES", built("liblogging_client.so").display())
        .env("LOGGED_KINDS", kinds)
        .env("ROCPROF_TRACE", traced)
        .run();
    let records = logged_records(&run);
    let (mut seen, mut retired) = (BTreeSet::new(), BTreeSet::new());
    for record in &records {
        let id = record["id"].as_u64().unwrap();
        assert!(!retired.contains(&id), "{record} follows its retirement");
        let is_retirement = record["kind"] == "CORRELATION_ID_RETIREMENT";
        let ids = if is_retirement { &mut retired } else { &mut seen };
        ids.insert(id);
    }
    assert!(seen.is_subset(&retired));
    (run, records)
}

#[test]
fn the_tracer_and_a_plugin_know_a_construct_by_one_id() {
    for (traced, has_hsa_calls) in [("kernel,copy,ompt,marker", false), ("all", true)] {
        let (run, records) = with_logging_client("OMPT KERNEL_DISPATCH MEMORY_COPY", traced);
        assert_connected(&run, has_hsa_calls);
        let timeline = run.timeline();
        for operation in ["omp_target", "omp_target_data_op", "omp_target_submit"] {
            let traced = timeline.of_operation(operation).into_iter().map(Event::correlation_id);
            assert_eq!(ids(&records, &format!("{operation}_emi"), "id"), traced.collect());
        }
        let submits = ids(&records, "omp_target_submit_emi", "id");
        assert_eq!(ids(&records, "KERNEL_DISPATCH", "id") == submits, !has_hsa_calls);
        let regions = ids(&records, "omp_target_emi", "id");
        assert!(ids(&records, "omp_target_submit_emi", "ancestor").is_subset(&regions));
    }
}

#[test]
fn a_plugin_that_wants_only_kernels_leaves_the_timeline_connected() {
    let (run, records) = with_logging_client("KERNEL_DISPATCH", "kernel,copy,ompt,marker");
    assert_connected(&run, false);
    assert_eq!(ids(&records, "KERNEL_DISPATCH", "id").len(), SUBMITS);
}

#[test]
fn a_tool_with_the_older_callbacks_gets_what_it_would_without_us() {
    let job = || {
        let tool = built("libompt_older_tool.so");
        on_two_gpus("omp_target", 6).env("OMP_TOOL_LIBRARIES", tool.display())
    };
    let alone = job().untraced().env("LD_LIBRARY_PATH", LLVM_LIBRARIES).run();
    assert_contains(&alone.stdout, "10 regions, 12 data operations, 4 submits, 0 strays");
    let beside = job().run();
    assert_eq!(beside.stdout, alone.stdout);
    assert_eq!(beside.timeline().of_operation("omp_target").len(), 10);
}
