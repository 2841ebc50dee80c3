//! What legacy rocprof's files have besides names and times.

use super::readers::{Exported, list, number, text};
use super::rocprofv3::{header, streams_as};
use super::synthetic::SyntheticTrace;
use serde_json::{Value, json};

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

#[test]
fn a_calls_arguments_are_in_rocprofs_notation_and_a_launch_names_its_kernel() {
    let json = streams_as("rocprof").json(".json");
    let events = list(&json["traceEvents"]);
    assert_eq!(events[0], json!({}));
    let arguments = |name: &'static str| {
        events.iter().filter(move |it| it["name"] == name).map(|it| text(&it["args"]["args"]))
    };
    let copy: Vec<_> = arguments("hipMemcpyAsync").next().unwrap().split(' ').collect();
    let names: Vec<_> = copy.iter().map(|word| word.split('(').next().unwrap()).collect();
    assert_eq!(names, ["", "dst", "src", "sizeBytes", "kind", "stream"]);
    assert!(copy[0] == "(" && copy[3].ends_with(')') && copy[5].ends_with("))"), "{copy:?}");

    let is_programs =
        |it: &&Value| it["pid"] == 6 && it["ph"] == "X" && !text(&it["name"]).starts_with("__amd");
    let kernel =
        |it: &Value| format!("{} on {}", text(&it["name"]), text(&it["args"]["stream-id"]));
    let mut kernels: Vec<_> = events.iter().filter(is_programs).map(kernel).collect();
    let launch = |args: &str| {
        let (name, rest) =
            args.strip_prefix("( kernel(").unwrap().split_once(") function_address(").unwrap();
        assert!(
            rest.contains(" numBlocks({x(") && rest.contains(" z(1)}) dimBlocks({x("),
            "{rest}"
        );
        format!("{name} on {}", rest.rsplit(" stream(").next().unwrap().trim_end_matches(')'))
    };
    let mut launches: Vec<_> = arguments("hipLaunchKernel").map(launch).collect();
    kernels.sort();
    launches.sort();
    assert!(launches.len() >= 50);
    assert_eq!(launches, kernels);
}

#[test]
fn the_database_has_rocprofs_tables_with_the_events_of_the_timeline() {
    let legacy = streams_as("rocprof");
    let json = legacy.json(".json");
    for (table, section) in
        [("rocTX", 0), ("COPY", 1), ("HIP", 2), ("HSA", 3), ("OPS", 6), ("KERN", 6)]
    {
        let slices = list(&json["traceEvents"]).iter().filter(|it| it["pid"] == section);
        let duration = |it: &Value| it["args"]["DurationNs"].as_str()?.parse::<u64>().ok();
        let durations: Vec<u64> = slices.filter_map(duration).collect();
        assert_eq!(
            legacy
                .sqlite(&format!("SELECT count(*) AS n, sum(EndNs - BeginNs) AS ns FROM {table}")),
            json!([{"n": durations.len(), "ns": durations.iter().sum::<u64>()}]),
        );
    }
    let joined = legacy.sqlite(
        r#"SELECT count(*) >= 50 AS many, min(instr(args, OPS.Name)) AS at
        FROM HIP JOIN OPS USING (pid, "Index") WHERE HIP.Name = 'hipLaunchKernel'"#,
    );
    assert_eq!(joined, json!([{"many": 1, "at": "( kernel(".len() + 1}]));
}

#[test]
fn dispatches_are_in_the_order_of_their_launches() {
    let mut synthetic = SyntheticTrace::alone();
    for (name, dispatch, end) in [("second", 2, 10), ("third", 3, 20), ("first", 1, 30)] {
        synthetic.dispatch(name, [dispatch, 0], [0, end]);
    }
    let csv = Exported::new(synthetic.stored().path(), "rocprof", &[]).read(".csv");
    let rows: Vec<_> = csv.lines().skip(1).map(|line| line.split("\",").next().unwrap()).collect();
    assert_eq!(rows, ["0,\"first", "1,\"second", "2,\"third"]);
}
