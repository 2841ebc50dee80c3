//! RCCL's calls as plugins and the readers of rocprofv3's files get them.

use crate::harness::*;
use crate::launch::launch;

/// The calls of `rccl_habits first`.
const CALLS: &str = "ncclGetVersion ncclCommInitAll ncclGroupStart ncclAllReduce ncclAllReduce \
    ncclGroupEnd ncclCommDestroy ncclCommDestroy";

fn with_client(job: Job) -> Job {
    job.env("ROCP_TOOL_LIBRARIES", built("libcollectives_client.so").display())
}

fn lines_after<'a>(output: &'a str, word: &str) -> Vec<&'a str> {
    output.lines().filter_map(|line| line.strip_prefix(word)).collect()
}

fn names(lines: &[&str]) -> String {
    Vec::from_iter(lines.iter().map(|line| line.split(' ').next().unwrap())).join(" ")
}

#[test]
fn a_plugin_and_the_tracer_get_each_call_of_a_module_that_is_opened_later() {
    let job = Job::new(&format!("hip_opened module {} first", built("rccl_habits.so").display()));
    let run = with_client(job.with_rccl(2)).env("ROCPROF_TRACE", "rccl,kernel").run();
    let [callbacks, records] = ["callback ", "record "].map(|it| lines_after(&run.stdout, it));
    assert_eq!(names(&callbacks), CALLS);
    assert_eq!(records, callbacks);
    assert_eq!(lines_after(&run.stdout, "argument "), ["count=16"; 2]);

    let timeline = run.timeline();
    let operations = super::operations(&timeline);
    assert_eq!(operations.len(), 2);
    for operation in operations {
        assert!(callbacks.contains(&&*format!("ncclAllReduce {}", operation.number("call_id"))));
        super::kernel_of(&timeline, operation);
    }
}

#[test]
fn with_the_register_library_each_call_comes_once_and_the_plugin_gets_the_table() {
    let run = with_client(Job::new("rccl_registered").rocm(7)).run();
    assert_contains(&run.stdout, "registered with status 0\n");
    assert_eq!(lines_after(&run.stdout, "table of ").len(), 1);
    assert_eq!(names(&lines_after(&run.stdout, "callback ")), "ncclGetVersion ncclGetVersion");

    let alone = Job::new("rccl_registered").rocm(7).run();
    assert_eq!(alone.timeline().named("ncclGetVersion").len(), 2);
}

#[test]
fn the_flag_of_rocprofv3_gives_its_files_with_a_row_for_each_call() {
    let line = "--rccl-trace --stats -f csv json -d out -o app -- @rccl_habits first";
    let run = launch(line).with_rccl(2).run();
    let read = |name: &str| std::fs::read_to_string(run.path(&format!("out/app_{name}"))).unwrap();
    let calls = read("rccl_api_trace.csv");
    let functions = lines_after(&calls, "\"RCCL_API\",\"");
    let functions = Vec::from_iter(functions.iter().map(|row| row.split('"').next().unwrap()));
    assert_eq!((functions.join(" "), calls.lines().count()), (CALLS.to_owned(), 1 + 8));
    assert_contains(&read("rccl_api_stats.csv"), "\"ncclAllReduce\",2,");
    assert_contains(&read("domain_stats.csv"), "\"RCCL_API\",8,");

    let results: serde_json::Value = serde_json::from_str(&read("results.json")).unwrap();
    let process = &results["rocprofiler-sdk-tool"][0];
    assert_eq!(process["metadata"]["config"]["rccl_api_trace"], true);
    let records = process["buffer_records"]["rccl_api"].as_array().unwrap();
    let operations =
        Vec::from_iter(records.iter().map(|record| record["operation"].as_u64().unwrap()));
    assert_eq!(operations, [15, 18, 13, 1, 1, 14, 21, 21]);
    assert!(records.iter().all(|record| record["kind"] == 14));
}
