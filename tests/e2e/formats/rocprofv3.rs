//! What rocprofv3's and rocprof's files have besides names and times.

use super::STREAMS;
use super::readers::{Exported, list, number};
use super::synthetic::SyntheticTrace;
use serde_json::json;

fn streams_as(format: &'static str) -> Exported {
    Exported::new(&STREAMS.path("trace"), format, &[])
}

fn header(exported: &Exported, suffix: &str) -> String {
    exported.read(suffix).lines().next().unwrap().replace("\",\"", " ").replace('"', "")
}

#[test]
fn csv_has_the_columns_of_rocprofv3_with_the_facts_of_the_gpu() {
    let csv = streams_as("csv");
    assert_eq!(
        header(&csv, "_kernel_trace.csv"),
        "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name \
        Correlation_Id Start_Timestamp End_Timestamp LDS_Block_Size Scratch_Size VGPR_Count \
        Accum_VGPR_Count SGPR_Count Workgroup_Size_X Workgroup_Size_Y Workgroup_Size_Z Grid_Size_X \
        Grid_Size_Y Grid_Size_Z"
    );
    assert_eq!(
        header(&csv, "_hip_api_trace.csv"),
        "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp"
    );
    let launches = csv.duckdb(
        "SELECT count(*) >= 50 AS all_there, count(DISTINCT Stream_Id) AS streams,
            min(VGPR_Count) > 0 AND min(SGPR_Count) > 0 AS has_registers, Domain, Name, Cu_Count,
            Wave_Front_Size, Gfx_Target_Version
        FROM 'out_kernel_trace.csv'
        JOIN 'out_hip_api_trace.csv' USING (Correlation_Id)
        JOIN (SELECT * EXCLUDE Domain FROM 'out_agent_info.csv') ON Agent_Id = 'Agent ' || Logical_Node_Id
        WHERE Function = 'hipLaunchKernel' GROUP BY ALL",
    );
    let expected = json!([{
        "all_there": true, "streams": 10, "has_registers": true, "Domain": "HIP_RUNTIME_API_EXT",
        "Name": "gfx90a", "Cu_Count": 104, "Wave_Front_Size": 64, "Gfx_Target_Version": 90010,
    }]);
    assert_eq!(launches, expected);
}

#[test]
fn statistics_are_sorted_and_printed_as_each_tool_does() {
    let mut synthetic = SyntheticTrace::alone();
    [[0, 10], [20, 40], [50, 90]].into_iter().for_each(|times| synthetic.kernel("short", times));
    synthetic.kernel("long", [100, 1_000_030]);
    synthetic.range("range", [0, 3_000_000]);
    let trace = synthetic.stored();
    let rows =
        |exported: &Exported, suffix| exported.read(suffix).split_once('\n').unwrap().1.to_owned();

    let csv = Exported::new(trace.path(), "csv", &[]);
    assert_eq!(
        rows(&csv, "_kernel_stats.csv"),
        "\"long\",1,999930,999930.000000,99.99,999930,999930,0.00000000e+00\n\
        \"short\",3,70,23.333333,7.000e-03,10,40,15.275252\n"
    );
    assert!(
        rows(&csv, "_domain_stats.csv")
            .starts_with("\"MARKER_API\",1,3000000,3000000.000000,75.00,")
    );
    let legacy = Exported::new(trace.path(), "rocprof", &[]);
    assert_eq!(
        rows(&legacy, ".stats.csv"),
        "\"long\",1,999930,999930,99.993\n\"short\",3,70,23,0.007\n"
    );
    let top = Exported::new(trace.path(), "rocpd", &[])
        .sqlite("SELECT name, total_calls, round(total_duration, 2) AS us, round(percentage, 3) AS share FROM top_kernels");
    assert_eq!(list(&top).len(), 2);
    assert_eq!((&top[1]["name"], &top[1]["total_calls"]), (&json!("short"), &json!(3)));
    let near = |key: &str, expected: f64| (top[1][key].as_f64().unwrap() - expected).abs() < 1e-9;
    assert!(near("us", 0.07) && near("share", 0.007), "{top}");
    let json = Exported::new(trace.path(), "json", &[]).json("");
    let summary = &json["rocprofiler-sdk-tool"][0]["summary"][0];
    assert_eq!(
        (&summary["domain"], &summary["stats"]["sum"]),
        (&json!("KERNEL_DISPATCH"), &json!(1_000_000))
    );
    assert_eq!(summary["stats"]["operations"][1]["value"]["sqr"], 2100.0);
}

#[test]
fn a_copy_leads_to_the_arguments_of_its_call_in_each_format_that_has_them() {
    let big = 4 << 20;
    let of_ten = json!([{"copies": 10}]);
    let in_rocpd = streams_as("rocpd").sqlite(&format!(
        "SELECT count(*) AS copies FROM memory_copies copy JOIN regions call USING (guid, stack_id)
        JOIN region_args arg ON arg.id = call.id
        WHERE size > {big} AND call.name = 'hipMemcpyAsync' AND arg.name = 'sizeBytes' AND value = size"
    ));
    assert_eq!(in_rocpd, of_ten);
    let in_parquet = streams_as("parquet").duckdb(&format!(
        "WITH events AS (FROM read_parquet('out'))
        SELECT count(*) AS copies FROM events work JOIN events api USING (correlation_id)
        WHERE work.kind = 'copy' AND work.bytes > {big} AND api.name = 'hipMemcpyAsync'
            AND (api.args ->> 'sizeBytes')::BIGINT = work.bytes"
    ));
    assert_eq!(in_parquet, of_ten);

    let json = streams_as("json").json("");
    let records = &json["rocprofiler-sdk-tool"][0]["buffer_records"];
    let copies = list(&records["memory_copy"]).iter().filter(|copy| number(&copy["bytes"]) > big);
    let has_call = |copy: &&serde_json::Value| {
        let id = &copy["correlation_id"]["internal"];
        let call =
            list(&records["hip_api"]).iter().find(|call| call["correlation_id"]["internal"] == *id);
        let size = &call.unwrap()["args"][2];
        size["name"] == "sizeBytes" && size["value"] == *copy["bytes"].to_string()
    };
    assert_eq!(copies.filter(has_call).count(), 10);
}

#[test]
fn every_view_of_rocpd_can_be_queried() {
    let rocpd = streams_as("rocpd");
    let filled = "processes threads code_objects kernel_symbols regions regions_and_samples \
        region_args events_args kernels memory_copies memory_allocations top_kernels top busy";
    let empty = "scratch_memory pmc_info pmc_events counters_collection stream_args";
    for (views, has_rows) in [(filled, true), (empty, false)] {
        for view in views.split(' ') {
            let rows = rocpd.sqlite(&format!("SELECT * FROM {view} LIMIT 1"));
            assert_eq!(list(&rows).len(), usize::from(has_rows), "{view}");
        }
    }
    // rocpd's own views join on these, and lose the rows that have no match.
    let unmatched = rocpd.sqlite(
        "SELECT count(*) AS kernels FROM kernels LEFT JOIN threads USING (guid, tid)
        WHERE coalesce(threads.pid + agent_abs_index + vgpr_count + length(region || queue || stream), 0) = 0",
    );
    assert_eq!(unmatched, json!([{"kernels": 0}]));
    let tables = rocpd.sqlite(
        "SELECT count(*) AS tables FROM sqlite_master, rocpd_metadata
        WHERE type = 'table' AND tag = 'uuid' AND name LIKE 'rocpd_%' || value",
    );
    assert_eq!(tables, json!([{"tables": 20}]));
}

#[test]
fn legacy_files_have_the_names_and_the_layout_of_rocprof() {
    let legacy = streams_as("rocprof");
    assert_eq!(
        header(&legacy, ".csv"),
        "Index KernelName gpu-id queue-id queue-index pid tid grd wgr lds scr arch_vgpr accum_vgpr \
        sgpr wave_size sig obj DispatchNs BeginNs EndNs CompleteNs DurationNs"
    );
    for suffix in [".stats.csv", ".hip_stats.csv", ".hsa_stats.csv", ".copy_stats.csv"] {
        assert_eq!(header(&legacy, suffix), "Name Calls TotalDurationNs AverageNs Percentage");
    }
    let agree = legacy.duckdb(
        "SELECT (SELECT sum(DurationNs) FROM 'out.csv') = sum(TotalDurationNs) AS agree FROM 'out.stats.csv'",
    );
    assert_eq!(agree, json!([{"agree": true}]));

    let json = legacy.json(".json");
    let events = list(&json["traceEvents"]);
    let sections = events.iter().filter(|event| event["name"] == "process_name");
    let sections: Vec<_> =
        sections.map(|event| json!([event["pid"], event["args"]["name"]])).collect();
    let expected = json!([
        [0, "Markers and Ranges"],
        [1, "COPY"],
        [2, "CPU HIP API"],
        [3, "CPU HSA API"],
        [5, "Memory"],
        [6, "GPU0"],
    ]);
    assert_eq!(json!(sections), expected);
    let count = |phase: &str, pids: &[u64]| {
        events
            .iter()
            .filter(|event| event["ph"] == phase && pids.contains(&number(&event["pid"])))
            .count()
    };
    assert_eq!([count("s", &[2, 3]), count("t", &[1, 6])], [count("X", &[1, 6]); 2]);
}
