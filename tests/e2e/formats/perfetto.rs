//! The export for Perfetto, as Perfetto's own reader sees it.

use super::STREAMS;
use super::readers::{Exported, list, number, text};
use super::synthetic::SyntheticTrace;
use crate::answers::answers_with;
use crate::harness::*;
use rocprof_record::Op;
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// What Perfetto reads in the export of [`STREAMS`].
static TRACE: LazyLock<Value> = LazyLock::new(|| {
    let directory = shared_directory("streams-in-perfetto", |directory| {
        let trace = Exported::new(&STREAMS.path("trace"), "pftrace", &[]).perfetto();
        std::fs::write(directory.join("trace.json"), trace.to_string()).unwrap();
    });
    serde_json::from_slice(&std::fs::read(directory.join("trace.json")).unwrap()).unwrap()
});

fn of_kind(kind: &str) -> impl Iterator<Item = &'static Value> {
    list(&TRACE["slices"]).iter().filter(move |slice| slice["kind"] == kind)
}

#[test]
fn gpu_work_is_on_the_track_of_its_stream_or_else_of_its_queue() {
    let mut streams = BTreeSet::new();
    for work in of_kind("kernel_dispatch").chain(of_kind("memory_copy")) {
        let (track, stream) = (text(&work["track"]["name"]), number(&work["args"]["stream_ID"]));
        let expected = match (stream, text(&work["kind"])) {
            (0, "kernel_dispatch") => format!("GPU 0 queue {}", work["args"]["queue"]),
            (0, _) => "copies from ".to_owned(),
            _ => format!("GPU 0 stream {stream}"),
        };
        assert!(track.starts_with(&expected) && work["depth"] == 0, "{work}");
        streams.insert(stream);
    }
    assert_eq!(streams.len(), 10);
}

/// Returns the slice from which an arrow leads to this one.
fn source<'a>(trace: &'a Value, slice: &Value) -> &'a Value {
    &trace["slices"][number(&slice["arrow_from"]) as usize]
}

#[test]
fn an_arrow_leads_from_each_launching_call_to_its_kernel() {
    let kernels = of_kind("kernel_dispatch").filter(|it| !text(&it["name"]).starts_with("__amd"));
    let mut launches = 0;
    for kernel in kernels {
        let call = source(&TRACE, kernel);
        assert_eq!([&call["name"], &call["track"]["name"]], ["hipLaunchKernel", "hip_habits_6"]);
        let (call, kernel) = (&call["args"], &kernel["args"]);
        assert_eq!(
            [&call["corr_id"], &call["stream_ID"]],
            [&kernel["corr_id"], &kernel["stream_ID"]]
        );
        assert_eq!(
            number(&call["numBlocks.x"]) * number(&kernel["workgroup_x"]),
            number(&kernel["grid_x"])
        );
        launches += 1;
    }
    assert!(launches >= 50);
    assert_eq!(of_kind("launch").count(), 0);
}

#[test]
fn without_its_call_an_arrow_leads_from_the_moment_of_the_launch() {
    let trace = Exported::new(&STREAMS.path("trace"), "pftrace", &["--kind", "kernel"]).perfetto();
    let is_programs =
        |it: &&Value| it["kind"] == "kernel_dispatch" && !text(&it["name"]).starts_with("__amd");
    let kernels: Vec<_> = list(&trace["slices"]).iter().filter(is_programs).collect();
    assert!(kernels.len() >= 50);
    for kernel in kernels {
        let launch = source(&trace, kernel);
        assert_eq!([&launch["name"], &launch["track"]["name"]], ["launch", "hip_habits_6"]);
        assert!(number(&kernel["args"]["launched"]) - number(&launch["start"]) <= 1);
    }
}

#[test]
fn slices_have_the_categories_the_names_and_the_arguments_of_rocprofv3() {
    let json = Exported::new(&STREAMS.path("trace"), "json", &[]).json("");
    let process = &json["rocprofiler-sdk-tool"][0];
    for category in
        ["hip_api", "hsa_api", "marker_api", "kernel_dispatch", "memory_copy", "memory_allocation"]
    {
        let of_record = |it: &Value| {
            let id = &it["correlation_id"]["internal"];
            [&it["start_timestamp"], id, &it["thread_id"], &it["kind"], &it["operation"]]
                .map(number)
        };
        let of_slice = |slice: &Value| {
            let [start, end] = [&slice["start"], &slice["end"]].map(number);
            let args = &slice["args"];
            assert_eq!([&args["end_ns"], &args["delta_ns"]].map(number), [end, end - start]);
            assert_eq!(args["agent"].is_string(), category == "kernel_dispatch", "{slice}");
            ["begin_ns", "corr_id", "tid", "kind", "operation"].map(|key| number(&args[key]))
        };
        let records: BTreeSet<_> =
            list(&process["buffer_records"][category]).iter().map(of_record).collect();
        assert!(!records.is_empty(), "{category}");
        assert_eq!(of_kind(category).map(of_slice).collect::<BTreeSet<_>>(), records, "{category}");
    }
    for kernel in of_kind("kernel_dispatch").map(|it| &it["args"]) {
        let symbol = &process["kernel_symbols"][number(&kernel["kernel_id"]) as usize];
        assert_eq!(kernel["VGPR_Count"], symbol["arch_vgpr_count"]);
        assert_eq!(kernel["SGPR_Count"], symbol["sgpr_count"]);
        assert_eq!([&kernel["agent"], &kernel["agent_type"]], ["Agent-1", "GPU"]);
        let sides = ["grid_x", "grid_y", "grid_z"].map(|side| number(&kernel[side]));
        assert_eq!(kernel["grid_size"], sides.iter().product::<u64>());
        assert!(kernel["LDS_Block_Size"].is_u64() && kernel["Scratch_Size"].is_u64());
    }
    let copy =
        of_kind("memory_copy").find(|it| it["name"] == "MEMORY_COPY_HOST_TO_DEVICE").unwrap();
    assert_eq!([&copy["args"]["src_agent"], &copy["args"]["dst_agent"]], ["Agent-0", "Agent-1"]);
    let call = of_kind("hip_api").find(|it| it["name"] == "hipMemcpyAsync").unwrap();
    assert!(call["args"]["arg_kind"].is_number(), "{call}");
}

#[test]
fn openmp_regions_are_named_by_their_place_as_in_the_summary() {
    let run = Job::new("omp_places").run();
    let trace = Exported::new(&run.path("trace"), "pftrace", &[]).perfetto();
    let names = list(&trace["slices"]).iter().filter(|it| it["kind"] == "openmp");
    let names = names.map(|it| text(&it["name"])).filter(|name| name.starts_with("omp_parallel"));
    let (regions, answers) =
        (BTreeSet::from_iter(names), answers_with(&run.path("trace"), &["--top", "100"]));
    assert!(regions.len() > 1, "{regions:?}");
    for region in regions {
        assert_contains(region, " at omp_places.c:");
        assert_contains(&answers.to_string(), region);
    }
}

#[test]
fn counters_show_the_bandwidth_of_each_copy_and_the_memory_in_use() {
    let counters = list(&TRACE["counters"]);
    for copy in of_kind("memory_copy") {
        let name = format!("{}: bandwidth", text(&copy["track"]["name"]));
        let at = |time: &Value| {
            let mut values = counters.iter().filter(|value| value["track"]["name"] == *name);
            values.rfind(|value| value["start"] == *time).unwrap()["value"].as_f64().unwrap()
        };
        let nanos = number(&copy["end"]) - number(&copy["start"]);
        assert_eq!(
            (at(&copy["start"]) * nanos as f64).round() as u64,
            number(&copy["args"]["copy_bytes"])
        );
    }

    let mut synthetic = SyntheticTrace::alone();
    // As if from two threads, of which the one that frees was stored first.
    synthetic.event(Op::FREE, 0, [50, 60], &[1, 300, 0xa000]);
    synthetic.event(Op::ALLOCATE, 0, [10, 20], &[1, 300, 0xa000]);
    synthetic.event(Op::ALLOCATE, 0, [30, 40], &[1, 500, 0xb000]);
    let trace = Exported::new(synthetic.stored().path(), "pftrace", &[]).perfetto();
    let levels: Vec<_> =
        list(&trace["counters"]).iter().map(|level| level["value"].as_f64()).collect();
    assert_eq!(levels, [300.0, 800.0, 500.0].map(Some));
}

#[test]
fn slices_keep_their_names_and_times_when_they_tie_cross_or_overlap() {
    let mut synthetic = SyntheticTrace::alone();
    // In the order of their ends. The numbers stand for the ranges around them.
    let nested = [
        ("first in the inner", 2, [100, 110]),
        ("second in the inner", 2, [110, 120]),
        ("empty", 2, [125, 125]),
        ("third in the inner", 2, [130, 140]),
        ("inner", 1, [100, 140]),
        ("beside the inner", 1, [140, 150]),
        ("outer", 0, [100, 200]),
        ("crossing", 0, [190, 300]),
    ];
    nested
        .into_iter()
        .for_each(|(name, ancestor, times)| synthetic.marker(Op::RANGE, name, ancestor, times));
    for index in 0..300 {
        synthetic.marker(Op::PROCESS_RANGE, format!("free {index}"), 0, [index, 1000 + index]);
    }
    // Stored out of order, and touching.
    [[50, 60], [20, 30], [40, 50], [30, 35]]
        .into_iter()
        .for_each(|times| synthetic.kernel("kernel", times));
    synthetic.rows.sort();
    let trace = synthetic.stored();
    assert_eq!(Exported::new(trace.path(), "pftrace", &[]).rows(), synthetic.rows);
    Timeline::export(trace.path()).assert_nested();
}
