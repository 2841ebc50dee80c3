//! What rocprofv3's files have besides names and times.

use super::STREAMS;
use super::readers::{Exported, list, number, text};
use super::synthetic::{SECOND, SyntheticTrace};
use crate::harness::*;
use rocprof_record::definition::Agent;
use rocprof_record::{HsaFunction, Op, TextId, TextRole};
use serde_json::{Value, json};

pub(super) fn streams_as(format: &'static str) -> Exported {
    Exported::new(&STREAMS.path("trace"), format, &[])
}

pub(super) fn header(exported: &Exported, suffix: &str) -> String {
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
    let has_call = |copy: &&Value| {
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
    assert_eq!(tables, json!([{"tables": 21}]));
}

fn first_process(trace: &std::path::Path, flags: &[&str]) -> Value {
    Exported::new(trace, "json", flags).json("")["rocprofiler-sdk-tool"][0].take()
}

#[test]
fn json_has_each_records_size_and_the_host_function_of_each_launch() {
    let process = first_process(&STREAMS.path("trace"), &[]);
    let records = &process["buffer_records"];
    let kernel = &records["kernel_dispatch"][0];
    assert_eq!([&kernel["size"], &kernel["dispatch_info"]["size"]], [184, 72]);
    assert!(records.as_object().unwrap().values().flat_map(list).all(|it| number(&it["size"]) > 0));

    let operations = &process["strings"]["buffer_records"][21]["operations"];
    let is_launch = |call: &&Value| {
        call["kind"] == 21 && operations[number(&call["operation"]) as usize] == "hipLaunchKernel"
    };
    let launches: Vec<_> = list(&records["hip_api"]).iter().filter(is_launch).collect();
    assert!(launches.len() >= 50);
    for call in launches {
        let has_id =
            |it: &&Value| it["correlation_id"]["internal"] == call["correlation_id"]["internal"];
        let kernel = list(&records["kernel_dispatch"]).iter().rfind(has_id).unwrap();
        assert_eq!(call["stream_id"], kernel["stream_id"]);
        let mut functions = list(&process["host_functions"]).iter().enumerate();
        let (index, function) = functions
            .find(|(_, it)| it["kernel_id"] == kernel["dispatch_info"]["kernel_id"])
            .unwrap();
        assert_eq!(function["host_function_id"], index);
        assert_eq!(
            call["args"][0]["value"],
            format!("{:#x}", number(&function["host_function"]["handle"]))
        );
        let symbol = &process["kernel_symbols"][number(&function["kernel_id"]) as usize];
        assert_eq!(function["truncated_host_function_name"], symbol["truncated_kernel_name"]);
    }
}

#[test]
fn a_mangled_kernel_ends_in_kd_and_a_renamed_one_has_an_external_id() {
    let mut synthetic = SyntheticTrace::alone();
    synthetic.kernel("_Z5scalePf", [0, 10]);
    let (id, range) =
        (synthetic.symbol(b"_Z5scalePf").1, synthetic.text(b"step", TextRole::Message));
    for start in [20, 40] {
        synthetic.event(
            Op::KERNEL,
            0,
            [start, start + 10],
            &[range, start, SECOND + start, 0, 0, id],
        );
    }
    let (trace, mangled) = (synthetic.stored(), ["--kernel-names", "mangled"]);
    let names = |format| -> Vec<String> {
        Exported::new(trace.path(), format, &mangled)
            .rows()
            .into_iter()
            .map(|row| row.name)
            .collect()
    };
    assert_eq!(names("csv"), ["_Z5scalePf.kd", "step", "step"]);
    assert_eq!(names("json"), ["_Z5scalePf.kd"; 3]);
    assert_eq!(names("chrome"), ["_Z5scalePf", "step", "step"]);

    let process = first_process(trace.path(), &[]);
    let kernels = list(&process["buffer_records"]["kernel_dispatch"]).iter();
    let ids: Vec<u64> = kernels.map(|it| number(&it["correlation_id"]["external"])).collect();
    assert!(ids[0] == 0 && ids[1] > 0 && ids[1] == ids[2], "{ids:?}");
    let listed = &process["strings"]["correlation_id"]["external"];
    assert_eq!(*listed, json!([{"key": ids[1], "value": "step"}]));
    let in_rocpd = Exported::new(trace.path(), "rocpd", &mangled)
        .sqlite("SELECT DISTINCT name, region, corr_id FROM kernels WHERE corr_id > 0");
    assert_eq!(in_rocpd, json!([{"name": "_Z5scalePf.kd", "region": "step", "corr_id": ids[1]}]));
}

#[test]
fn no_call_lasts_zero_nanoseconds() {
    let mut synthetic = SyntheticTrace::alone();
    synthetic.event(HsaFunction::hsa_signal_load_relaxed.op(), 0, [5, 5], &[]);
    synthetic.marker(Op::MARK, "mark", 0, [7, 7]);
    let csv = Exported::new(synthetic.stored().path(), "csv", &[]);
    let shortest =
        |file| csv.duckdb(&format!("SELECT MinNs FROM 'out_{file}_stats.csv'"))[0]["MinNs"].take();
    assert_eq!(["hsa_api", "marker_api"].map(shortest), [1, 0]);
}

#[test]
fn an_agent_in_rocpd_has_every_key_that_amds_converter_reads() {
    let agents =
        streams_as("rocpd").sqlite("SELECT extdata FROM rocpd_info_agent WHERE type = 'GPU'");
    let agent: Value = serde_json::from_str(text(&agents[0]["extdata"])).unwrap();
    assert_eq!(
        [&agent["size"], &agent["cu_count"], &agent["capability"]["DoorbellType"]],
        [312, 104, 2]
    );
    assert_eq!(agent["capability"]["DebugSupportedFirmware"], 1);
    assert!(
        agent["fw_version"]["uCode"].is_u64() && agent["sdma_fw_version"]["uCodeSDMA"].is_u64()
    );
    for key in ["mem_banks", "caches", "io_links"] {
        assert_eq!(agent[format!("{key}_count")], list(&agent[key]).len());
    }
}

/// It has an allocation and a free of scratch memory, and a graph's launch with its second kernel.
fn scratch_and_graph() -> tempfile::TempDir {
    let mut synthetic = SyntheticTrace::alone();
    let (name, product) = (TextId::NONE, TextId::NONE);
    synthetic.define(Agent {
        index: 1,
        handle: 9,
        is_gpu: true,
        node: 4,
        name,
        product,
        compute_units: 1,
    });
    synthetic.event(Op::SCRATCH_ALLOCATE, 0, [10, 20], &[1, 3, 1, 4096]);
    synthetic.event(Op::SCRATCH_FREE, 0, [30, 40], &[1, 3, 1, 0]);
    let launch = rocprof_record::GraphLaunchArgs { graph: 6, stream: 2, kernels: 5 }.pack();
    synthetic.event(Op::GRAPH_LAUNCH, 0, [50, 60], &[&launch[..], &[1]].concat());
    let (kernel, kernel_id) = synthetic.symbol(b"node");
    let (kernel, kernel_id) = (TextId(kernel), kernel_id as u32);
    let args = rocprof_record::KernelArgs {
        kernel,
        kernel_id,
        agent: 1,
        graph: 6,
        graph_node: 2,
        ..Default::default()
    };
    synthetic.event(Op::KERNEL, 0, [70, 80], &args.pack());
    synthetic.stored()
}

#[test]
fn scratch_memory_and_graph_launches_have_their_files_records_and_tables() {
    let trace = scratch_and_graph();
    let export = |format| Exported::new(trace.path(), format, &[]);
    let rows = |suffix| export("csv").read(suffix).replace('"', "").replace("10000000", "");
    assert_eq!(
        rows("_scratch_memory_trace.csv"),
        "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Alloc_Flags,Start_Timestamp,End_Timestamp,Allocation_Size\n\
        SCRATCH_MEMORY,SCRATCH_MEMORY_ALLOC,Agent 4,3,7,1,10,20,4096\n\
        SCRATCH_MEMORY,SCRATCH_MEMORY_FREE,Agent 4,3,7,1,30,40,0\n"
    );
    assert!(rows("_hip_graph_trace.csv").ends_with("\nHIP_GRAPH,3,7,Agent 4,6,5,50,60\n"));

    let records = first_process(trace.path(), &[])["buffer_records"].take();
    let pick = |kind: &str, keys: &[&str]| {
        Value::from_iter(keys.iter().map(|&key| records[kind][0][key].clone()))
    };
    let scratch =
        pick("scratch_memory", &["kind", "operation", "queue_id", "flags", "allocation_size"]);
    assert_eq!(scratch, json!([12, 1, {"handle": 3}, 1, 4096]));
    let launch =
        pick("hip_graph", &["size", "kind", "operation", "graph_exec_id", "kernel_dispatch_count"]);
    assert_eq!(launch, json!([96, 33, 3, {"handle": 6}, 5]));
    assert_eq!(pick("kernel_dispatch", &["graph_exec_id", "graph_node_id"]), json!([6, 1]));

    let rocpd = export("rocpd");
    assert_eq!(
        rocpd.sqlite("SELECT operation || ' ' || alloc_flags || ' ' || size || ' ' || queue_id AS it FROM scratch_memory"),
        json!([{"it": "ALLOC 1 4096 3"}, {"it": "FREE 1 0 3"}])
    );
    assert_eq!(
        rocpd.sqlite("SELECT name, graph_node_id, kernel_dispatch_count FROM kernels JOIN rocpd_graph_launch USING (guid, graph_exec_id)"),
        json!([{"name": "node", "graph_node_id": 1, "kernel_dispatch_count": 5}])
    );
    let slices = export("pftrace").perfetto();
    let categories =
        list(&slices["slices"]).iter().map(|it| text(&it["kind"])).filter(|&it| it != "launch");
    assert_eq!(
        Vec::from_iter(categories),
        ["scratch_memory", "scratch_memory", "hip_graph", "kernel_dispatch"]
    );
    assert_contains(&export("rocprof").read(".json"), r#"{"name":"scratch"}"#);
}
