//! The `rocprof-rs` command, on stored, damaged and foreign files.

use crate::harness::*;
use std::path::Path;

fn error_of(trace: &Path) -> String {
    let (status, stdout, stderr) = tool(&[&"summary", &trace]);
    assert_eq!((status.code(), &*stdout), (Some(1), ""));
    stderr
}

#[test]
fn traces_of_format_version_1_open_whole() {
    let samples = repository().join("tests/samples/v1");
    let timeline = Timeline::export(&samples);
    assert_eq!(timeline.dropped(), 0);
    assert_eq!(
        timeline.counts("kernel"),
        [("offset", 3), ("reverse", 2), ("scale", 4), ("spill", 2)].into()
    );
    let counts =
        ["copy", "memory", "hsa", "ompt", "marker"].map(|kind| timeline.of_kind(kind).len());
    assert_eq!(counts, [3, 10, 122, 166, 1201]);
    assert_eq!(timeline.only("copy_device_to_host").duration(), 66_560);
    assert_eq!(timeline.only("omp_error (warning)").args["message"], "mind the \"gap\"");

    // This process was killed, and these come from its live file.
    assert_eq!(timeline.named("marking").iter().filter(|range| range.is_unfinished()).count(), 2);
    assert_contains(&summary_of(&samples), "3 processes");
}

#[test]
fn traces_of_format_version_2_open_whole() {
    let samples = repository().join("tests/samples/v2");
    let timeline = Timeline::export(&samples);
    let kinds = ["kernel", "copy", "memory", "hip", "ompt", "marker"];
    assert_eq!(kinds.map(|kind| timeline.of_kind(kind).len()), [78, 20, 56, 30, 345, 1538]);
    assert_eq!(timeline.dropped(), 0);
    assert_eq!(timeline.named("hipLaunchKernel")[0].number("numBlocks.y"), 3);
    let fourth = timeline.named("_Z4stepv")[3];
    assert_eq!(["stream", "graph", "graph_node"].map(|name| fourth.number(name)), [1, 1, 4]);

    // One process was killed, and another's 42 records are only in its totals.
    assert_eq!(timeline.named("marking").iter().filter(|range| range.is_unfinished()).count(), 2);
    assert_contains(&summary_of(&samples), "4 processes: 2,109 records");
}

#[test]
fn the_live_file_of_each_version_adds_the_records_of_its_rings_and_slots() {
    for (version, name, expected) in [
        ("v1", "roctx_numbered-vm-2260", [688, 2]),
        ("v2", "roctx_numbered-vm-29157", [789, 2]),
        ("v3", "roctx_past_the_cap-vm-12", [502, 2]),
    ] {
        let sample = repository().join("tests/samples").join(version).join(name);
        let (sample, alone) = (sample.with_extension("rptrace"), tempfile::tempdir().unwrap());
        std::fs::copy(&sample, alone.path().join("copy.rptrace")).unwrap();
        let [with, without] = [&sample, alone.path()].map(|path| {
            let process = &rocprof_trace::Trace::open(path).unwrap().processes[0];
            [process.finished_events(), process.open_events().count() as u64]
        });
        assert_eq!([with[0] - without[0], with[1] - without[1]], expected, "{version}");
    }
}

#[test]
fn a_trace_of_format_version_2_with_two_passes_of_counters_opens_whole() {
    let samples = repository().join("tests/samples/v2-counters");
    let metric = "Ratio=TA_FLAT_READ_WAVEFRONTS/SQ_WAVES";
    let (_, table, stderr) =
        tool(&[&"export", &samples, &"-f", &"counters", &"--metric", &metric, &"-o", &"-"]);
    let values: Vec<_> = table.lines().map(|row| row.splitn(17, ',').last().unwrap()).collect();
    let wanted = [
        "1,27,952,2156,127,2156",
        "2,27,1176,3584,230,1792",
        "3,27,1400,5012,333,1670.6666666666667",
        "4,27,1624,6440,436,1610",
        "16,27,4312,23576,1672,1473.5",
    ];
    assert_eq!((&values[1..], &*stderr), (&wanted[..], ""));
}

#[test]
fn traces_of_format_version_3_open_whole() {
    let samples = repository().join("tests/samples/v3");
    let timeline = Timeline::export(&samples);
    assert_eq!([timeline.of_kind("marker").len() as u64, timeline.dropped()], [6505, 6308]);

    // Two were killed. One has been folded, and the other's records are all in its live file.
    assert_eq!(timeline.named("allreduce").iter().filter(|it| it.is_unfinished()).count(), 2);
    let status = tool(&[&"status", &samples]).1;
    assert_contains(&status, "(pid 5) died, or called exec: 302 finished");
    assert_contains(&status, "or is still running on vm: 502 finished");

    // One reached its size cap, and one ended as a Go program does.
    let summary = summary_of(&samples);
    let is_total = |line: &str| line.trim().starts_with("12,800 ") && line.ends_with("  step");
    assert!(summary.lines().any(is_total), "{summary}");
    assert_contains(&summary, "1 process ended without calling exit");
    assert_contains(&summary, "2.77 ms for room in a full ring");
}

#[test]
fn what_is_not_a_trace_gets_an_error_that_says_why() {
    let run = Job::new("roctx_lifetime").run();
    assert_contains(&error_of(&run.path("missing")), "missing: No such file or directory");
    std::fs::create_dir(run.path("empty")).unwrap();
    assert_contains(&error_of(&run.path("empty")), "no trace here");
    assert_contains(&error_of(Path::new("/etc/passwd")), "not a rocprof-rs trace");

    let file = &run.files("trace")[0];
    let good = std::fs::read(file).unwrap();
    let with_byte = |offset: usize, byte: u8| {
        std::fs::write(file, [&good[..offset], &[byte], &good[offset + 1..]].concat()).unwrap();
        error_of(&run.path("trace"))
    };
    assert_contains(&with_byte(8, 99), "format version 99 is newer");
    assert_contains(&with_byte(100, 0), "the header is damaged");
}

#[test]
fn damage_costs_its_own_chunks_and_is_counted() {
    let run = Job::new("roctx_loop 100000").run();
    let file = &run.files("trace")[0];
    let mut bytes = std::fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 30_000].fill(0x55);
    std::fs::write(file, &bytes).unwrap();
    let timeline = run.timeline();
    let stored = timeline.named("solver step").len() as u64;
    assert!((85_000..100_001).contains(&stored), "{stored}");
    assert_eq!(stored + timeline.dropped(), 100_001);
    assert_contains(&run.summary(), "is damaged");

    std::fs::write(file, &bytes[..middle]).unwrap();
    assert!(run.timeline().named("solver step").len() > 40_000);
    assert_contains(&run.summary(), "its last records are missing");
}

#[test]
fn an_export_never_harms_a_trace_and_names_a_file_that_it_cannot_write() {
    let run = Job::new("roctx_lifetime").run();
    let export_to =
        |file: &Path| tool(&[&"export", &run.path("trace"), &"--format", &"chrome", &"-o", &file]);
    assert_contains(&export_to(&run.files("trace")[0]).2, "that is the name of a trace file");
    let (status, _, stderr) = export_to(Path::new("/dev/full"));
    assert_eq!(status.code(), Some(1));
    assert_contains(&stderr, "cannot write /dev/full: No space left");
    assert_contains(&export_to(Path::new("-")).1, "\"whole life\"");
}

#[test]
fn the_readmes_first_command_profiles_the_example() {
    // The time limit is not for building.
    library();
    let (status, stdout, stderr) =
        execute(&mut std::process::Command::new(repository().join("scripts/demo")));
    assert!(status.success(), "{stderr}");
    assert_contains(&stdout, "step 300: heat 1042640");
    ["  diffuse\n", "omp_parallel at heat.c:11 in diffuse\n", "/trace.pftrace\n"]
        .iter()
        .for_each(|part| assert_contains(&stderr, part));
}
