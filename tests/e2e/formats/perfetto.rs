//! The export for Perfetto, as Perfetto's own reader sees it.

use super::STREAMS;
use super::readers::{Exported, list, number, text};
use super::synthetic::SyntheticTrace;
use crate::harness::*;
use rocprof_record::Op;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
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
    for work in of_kind("kernel").chain(of_kind("copy")) {
        let (track, stream) = (text(&work["track"]["name"]), number(&work["args"]["stream"]));
        let expected = match (stream, text(&work["kind"])) {
            (0, "kernel") => format!("GPU 0 queue {}", work["args"]["queue"]),
            (0, _) => "copies from ".to_owned(),
            _ => format!("GPU 0 stream {stream}"),
        };
        assert!(track.starts_with(&expected) && work["depth"] == 0, "{work}");
        streams.insert(stream);
    }
    assert_eq!(streams.len(), 10);
}

#[test]
fn an_arrow_leads_from_inside_each_launching_call_to_its_kernel() {
    let launches: BTreeMap<u64, &Value> =
        of_kind("launch").map(|launch| (number(&launch["flows_out"][0]), launch)).collect();
    let calls: BTreeMap<u64, &Value> =
        of_kind("hip").map(|call| (number(&call["args"]["correlation_id"]), call)).collect();
    let mut launched_by_the_program = 0;
    for kernel in of_kind("kernel") {
        let launch = launches[&number(&kernel["flows_in"][0])];
        assert_eq!(launch["start"], kernel["args"]["launched"]);
        let call = calls[&number(&kernel["args"]["correlation_id"])];
        if call["name"] == "hipLaunchKernel" && !text(&kernel["name"]).starts_with("__amd") {
            assert_eq!(
                (&launch["track"], &call["track"]["name"]),
                (&call["track"], &"hip_habits_6".into())
            );
            assert!(number(&launch["depth"]) > number(&call["depth"]));
            let args = (&call["args"], &kernel["args"]);
            assert_eq!(
                number(&args.0["numBlocks.x"]) * number(&args.1["workgroup_x"]),
                number(&args.1["grid_x"])
            );
            launched_by_the_program += 1;
        }
    }
    assert!(launched_by_the_program >= 50);
}

#[test]
fn counters_show_the_bandwidth_of_each_copy_and_the_memory_in_use() {
    let counters = list(&TRACE["counters"]);
    for copy in of_kind("copy") {
        let name = format!("{}: bandwidth", text(&copy["track"]["name"]));
        let at = |time: &Value| {
            let mut values = counters.iter().filter(|value| value["track"]["name"] == *name);
            values.rfind(|value| value["start"] == *time).unwrap()["value"].as_f64().unwrap()
        };
        let nanos = number(&copy["end"]) - number(&copy["start"]);
        assert_eq!(
            (at(&copy["start"]) * nanos as f64).round() as u64,
            number(&copy["args"]["bytes"])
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
