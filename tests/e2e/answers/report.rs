//! The HTML page, in Chromium.

use super::*;

/// What `tests/readers/report.py` sees in the run's report.
fn in_browser(run: &Run, filter: &str) -> Value {
    let page = run.path("out/report.html");
    let (status, _, stderr) = tool(&[&"report", &run.path("trace"), &"-o", &page]);
    assert!(status.success(), "{stderr}");
    let stdout = output_of(reader("report.py").arg(&page).args(["--filter", filter]));
    let seen: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(seen["errors"], serde_json::json!([]));
    assert_eq!(list(&seen["requests"]).len(), 1, "{}", seen["requests"]);
    assert_eq!(seen["overflows"], false);
    seen
}

fn names(rows: &Value) -> Vec<&str> {
    list(rows).iter().map(|row| row["name"].as_str().unwrap()).collect()
}

#[test]
fn the_page_draws_the_run_to_scale_and_its_tables_sort_and_filter() {
    let run = Job::new("hsa_gaps").rocm(6).run();
    let (seen, answers, timeline) =
        (in_browser(&run, "LOAD INP"), answers_of(&run), run.timeline());
    let part = |nanos: u64| nanos as f64 / number(&answers["elapsed_ns"]) as f64;
    let assert_drawn = |found: &Value, truth: f64| {
        assert!((found.as_f64().unwrap() - truth).abs() < 0.02, "{found} is not {truth}");
    };
    let loading = list(&seen["phases"]).iter().find(|phase| phase["name"] == "load input").unwrap();
    assert_drawn(&loading["width"], part(timeline.only("load input").duration()));
    assert_drawn(&seen["lanes"]["GPU 0 kernels"], part(number(&answers["gpus"][0]["kernels_ns"])));

    let tables = &seen["tables"];
    assert_eq!(tables["kernels"][0]["cells"][0], "103");
    assert_eq!(tables["copies"][0]["cells"][7], "15.9 GB/s");
    let ranges = &tables["ranges by name"];
    let total = |name| number(&row(&answers["sections"]["ranges"], name)["total_ns"]) as f64;
    let second = names(ranges)[1];
    assert_drawn(&ranges[1]["bar"], total(second) / total("whole run"));
    assert_eq!(names(&seen["sorted_up"]["ranges by name"])[2], "whole run");
    assert_eq!(names(&seen["filtered"]["ranges by name"]), ["load input"]);
    assert!(seen["filtered"]["kernels"].is_null());
    assert!(seen["cursor"].as_str().unwrap().ends_with('s'), "{}", seen["cursor"]);
}

#[test]
fn names_stay_text_on_the_page() {
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join("<i>&amp;<script>");
    std::fs::copy(built("roctx_sleeps"), &program).unwrap();
    let run = with_hostile_names(program.to_str().unwrap()).run();
    let seen = in_browser(&run, "");
    let mut expected =
        HOSTILE_NAMES.map(|name| name.replace('\n', "\\n").replace('\u{1b}', "\\u{1b}"));
    expected.sort();
    for rows in [&seen["tables"]["ranges"], &seen["tables"]["ranges by name"], &seen["phases"]] {
        let mut found = names(rows);
        found.sort_unstable();
        assert_eq!(found, expected);
    }
    let title =
        format!("{} · rocprof-rs", answers_of(&run)["processes"][0]["program"].as_str().unwrap());
    assert_eq!(seen["title"], title);
    assert_eq!(seen["active_elements"], 1);
}
