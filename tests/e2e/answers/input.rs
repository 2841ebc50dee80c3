//! Traces that are damaged, cut short, old, large or full of odd names.

use super::*;
use std::collections::BTreeMap;

#[test]
fn names_stay_text_in_json_and_on_their_line_in_a_terminal() {
    let run = with_hostile_names("roctx_sleeps").run();
    let (answers, summary) = (answers_of(&run), run.summary());
    for name in HOSTILE_NAMES {
        assert_eq!(row(&answers["sections"]["ranges"], name)["name"], name);
        assert_eq!(row(&answers["range_tree"], name)["calls"], 1);
    }
    assert_contains(&summary, "  two\\nlines\\u{1b}[2J\n");
    assert!(!summary.contains('\u{1b}'));
}

#[test]
fn a_damaged_trace_gives_its_intact_records_and_counts_the_rest_in_every_form() {
    let run = Job::new("roctx_loop 200000").run();
    let file = &run.files("trace")[0];
    let mut bytes = std::fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 30_000].fill(0x55);
    std::fs::write(file, &bytes).unwrap();
    std::fs::write(run.path("trace/other.rptrace"), "something else").unwrap();

    let answers = answers_of(&run);
    let stored = number(&row(&answers["sections"]["ranges"], "solver step")["count"]);
    let lost = number(&answers["dropped"]);
    assert!(lost > 0 && stored > 150_000 && stored + lost == 200_001, "{stored} and {lost}");
    assert_eq!(
        answers["drops"],
        serde_json::json!([{"records": lost, "cause": "the file is damaged"}])
    );
    let trace = run.path("trace");
    let page = tool(&[&"report", &trace, &"-o", &"-"]).1;
    for text in [answers["warnings"].to_string(), page, tool(&[&"diff", &trace, &trace]).2] {
        assert_contains(&text, &format!("{lost} records are lost"));
        assert_contains(&text, "other.rptrace: not a rocprof-rs trace");
    }
}

#[test]
fn traces_of_format_version_1_have_all_the_answers() {
    let answers = answers_with(&repository().join("tests/samples/v1"), &[]);
    assert_eq!(answers["sections"]["kernels"]["count"], 11);
    assert_eq!(answers["launch_latency"]["all"]["count"], 11);
    assert_eq!(row(&answers["sections"]["copies"], "device_to_host")["total_ns"], 66_560);
    assert!(
        number(&answers["openmp"]["barrier_wait_ns"]) > 0 && !list(&answers["gaps"]).is_empty()
    );
}

#[test]
fn a_filter_that_leaves_nothing_gives_empty_answers() {
    let trace = repository().join("tests/samples/v1");
    assert_eq!(answers_with(&trace, &["--name", "no such name"])["records"], 0);
    let (status, page, _) = tool(&[&"report", &trace, &"--name", &"no such name", &"-o", &"-"]);
    assert!(status.success() && page.contains("There are no records"));
}

#[test]
fn a_window_of_time_is_all_that_has_elapsed() {
    let run = Job::new("roctx_sleeps long 200").run();
    let start = number(&answers_of(&run)["processes"][0]["start_ns"]);
    let [from, to] = [50_000_000, 80_000_000].map(|after| format!("{}ns", start + after));
    let answers = answers_with(&run.path("trace"), &["--from", &from, "--to", &to]);
    assert_within(2, &answers["elapsed_ns"], 30_000_000);
}

#[test]
fn a_trace_of_totals_has_no_quantiles_and_filters_by_all_but_time() {
    let run = Job::new("roctx_sleeps one 5 other 1 one 5").env("ROCPROF_TOTALS_ONLY", 1).run();
    let trace = run.path("trace");
    let ranges = &answers_with(&trace, &["--name", "^one"])["sections"]["ranges"];
    let one = row(ranges, "one");
    assert!(ranges["of"] == 1 && one["count"] == 2 && one["median_ns"].is_null(), "{ranges:#}");
    assert!(number(&one["total_ns"]) >= 10_000_000);
    assert_eq!(answers_with(&trace, &["--kind", "kernel"])["records"], 0);
    assert_contains(
        &tool(&[&"summary", &trace, &"--from", &"1ms"]).2,
        "cannot be filtered by time",
    );
    assert_contains(&tool(&[&"diff", &trace, &trace, &"--by", &"p99"]).2, "has no p99");
    assert_contains(&tool(&[&"report", &trace, &"-o", &"-"]).1, "kept only its totals");
}

#[test]
fn what_a_dead_process_had_open_is_in_the_json_and_on_the_page() {
    let trace = repository().join("tests/samples/v1");
    let account = answers_with(&trace, &[])["accounts"].to_string();
    for text in [account, tool(&[&"report", &trace, &"-o", &"-"]).1] {
        assert_contains(&text, "open in roctx_numbered (pid 2260):");
        assert_contains(&text, "range marking");
    }
}

#[test]
fn names_beyond_the_limit_are_summed_and_none_is_lost() {
    let run = Job::new("roctx_numbered 30000").env("NUMBER_PREFIX", "n").run();
    let marks = &answers_of(&run)["sections"]["marks"];
    let kept = number(&marks["of"]) - 1;
    assert!(marks["count"] == 60_000 && kept == 8192, "{kept}");
    assert_eq!(row(marks, "(other names)")["count"], 60_000 - kept);
}

/// Returns the count and the total time of each marker name in a summary.
fn markers_of(answers: &Value) -> BTreeMap<String, [u64; 2]> {
    let mut markers = BTreeMap::<String, [u64; 2]>::new();
    for row in ["marks", "ranges"].iter().flat_map(|key| list(&answers["sections"][key]["rows"])) {
        let [count, nanos] = markers.entry(row["name"].as_str().unwrap().into()).or_default();
        *count += number(&row["count"]);
        *nanos += number(&row["total_ns"]);
    }
    markers
}

#[test]
fn the_summary_the_statistics_and_the_stored_totals_keep_the_same_number_of_names() {
    let job = || Job::new("roctx_numbered 10000").env("NUMBER_PREFIX", "n");
    let markers = |run: &Run| markers_of(&answers_with(&run.path("trace"), &["--top", "99999"]));
    let (whole, only_totals) = (job().run(), job().env("ROCPROF_TOTALS_ONLY", 1).run());
    let (summary, totals) = (markers(&whole), markers(&only_totals));
    // Each of the two threads ends its range after more marks than have rows.
    for rows in [&summary, &totals] {
        assert_eq!((rows.len(), rows["(other names)"][0]), (8192 + 1, 20_002 - 8192));
    }

    let (trace, stem) = (whole.path("trace"), whole.path("all"));
    let (status, _, stderr) = tool(&[&"export", &"--format", &"csv", &trace, &"-o", &stem]);
    assert!(status.success(), "{stderr}");
    let statistics = std::fs::read_to_string(whole.path("all_marker_api_stats.csv")).unwrap();
    assert_eq!(statistics.lines().count(), 1 + summary.len());
    for line in statistics.lines().skip(1) {
        let cells: Vec<&str> = line.split(',').collect();
        let [count, nanos] = summary[cells[0].trim_matches('"')];
        assert_eq!(cells[1].parse(), Ok(count), "{line}");
        // The summary converts ticks at the run's mean rate, and an export between clock readings.
        let exported: u64 = cells[2].parse().unwrap();
        assert!(exported.abs_diff(nanos) <= nanos / 100, "{line} is not {nanos}");
    }
}

#[test]
fn the_overhead_is_the_measured_time_of_the_waits_for_the_profiler() {
    let run = Job::new("roctx_loop 99999").env("ROCPROF_RING_SIZE", "64K").run();
    let answers = answers_of(&run);
    let waits = answers["waits"].as_array().unwrap();
    let each = |key: &'static str| waits.iter().map(move |wait| number(&wait[key]));
    let overhead = &answers["overhead"];
    assert!(number(&overhead["total_ns"]) > 0, "{answers:#}");
    assert_eq!(overhead["total_ns"], each("total_ns").sum::<u64>());
    assert_eq!(overhead["busiest_thread_ns"], each("longest_ns").max().unwrap());
    assert_contains(overhead["method"].as_str().unwrap(), "measured");
    assert!(!run.summary().contains("estimated"));
}
