//! The HTML page, in Chromium.

use super::*;
use crate::formats::synthetic::{SECOND, SyntheticTrace};

/// What `tests/readers/report.py` sees in the run's report.
fn in_browser(run: &Run, filter: &str) -> Value {
    seen_in(&run.path("trace"), &["--filter", filter])
}

pub(super) fn seen_in(trace: &Path, flags: &[&str]) -> Value {
    let directory = tempfile::tempdir().unwrap();
    let page = directory.path().join("out/report.html");
    let (status, _, stderr) = tool(&[&"report", &trace, &"-o", &page]);
    assert!(status.success(), "{stderr}");
    assert!(page.metadata().unwrap().len() <= 20_000_000);
    let stdout = output_of(reader("report.py").arg(&page).args(flags));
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

const PERIOD: u64 = 10_000;

/// Opens the report of that many kernels, one in each period, and zooms in at three tenths of the
/// run. They take turns at seven names, and the kernel `kernel_N` lasts 3 + N microseconds.
fn timeline_of_kernels(count: u64) -> Value {
    let mut synthetic = SyntheticTrace::alone();
    let names = [0, 1, 2, 3, 4, 5, 6].map(|n| synthetic.symbol(format!("kernel_{n}").as_bytes()).0);
    for index in 0..count {
        let (start, n) = (SECOND + index * PERIOD, index % 7);
        let args = [names[n as usize], index, SECOND + start];
        synthetic.event(rocprof_record::Op::KERNEL, 0, [start, start + 3000 + 1000 * n], &args);
        if index % 10_000 == 0 {
            synthetic.next_chunk();
        }
    }
    seen_in(synthetic.stored().path(), &["--window", "0.2", "0.4"])["timeline"].take()
}

fn window(view: &Value) -> [f64; 2] {
    [0, 1].map(|end| view["window"][end].as_f64().unwrap())
}

#[test]
fn the_timeline_zooms_and_pans_down_to_named_kernels() {
    let seen = timeline_of_kernels(50_000);
    let ([start, end], zoomed) = (window(&seen["whole"]), &seen["zoomed"]);
    let assert_near = |found: f64, truth: f64, length: f64| {
        assert!((found - truth).abs() < length / 200.0, "{found} is not {truth}: {seen:#}");
    };
    let length = end - start;
    assert_near(length, 50_000.0 * PERIOD as f64, length);
    assert!(list(&seen["whole"]["drawn"]).is_empty());
    assert_near(window(&seen["chosen"])[0], start + 0.2 * length, length);
    assert_near(window(&seen["chosen"])[1], start + 0.4 * length, length);
    let [from, to] = window(zoomed);
    assert_near(from.midpoint(to), start + 0.3 * length, length);

    // The pointer is on a kernel whose name and duration are those of its moment.
    let hovered = zoomed["hovered"].as_str().unwrap();
    let (_, moment) = hovered.split_once(" s:").unwrap().0.split_once(" at ").unwrap();
    let n = ((moment.parse::<f64>().unwrap() * 1e9 - start) / PERIOD as f64).round() as u64 % 7;
    assert!(hovered.starts_with(&format!("{} us at ", 3 + n)), "{hovered}");
    assert!(hovered.ends_with(&format!(": kernel_{n}")), "{hovered}");
    assert_eq!(*names(&zoomed["drawn"]).last().unwrap(), format!("kernel_{n}"));
    assert_eq!(zoomed["says_merged"], false);

    assert_near(window(&seen["panned"])[0], from.midpoint(to), to - from);
    assert_eq!(window(&seen["reset"]), [start, end]);
}

#[test]
fn the_timeline_of_a_large_trace_merges_short_events_and_says_how_to_see_them() {
    let zoomed = &timeline_of_kernels(1_200_000)["zoomed"];
    assert_contains(zoomed["hovered"].as_str().unwrap(), "the longest: kernel_");
    assert_eq!(zoomed["says_merged"], true);
}

#[test]
fn the_page_has_a_roofline_and_tiles_about_the_program() {
    let seen = in_browser(&super::kernels::counted_for_a_roofline(), "");
    let (kernels, roofs) = (list(&seen["roofline"]["kernels"]), list(&seen["roofline"]["roofs"]));
    assert_eq!(kernels.len(), 4);
    // The simulator counts every precision, whose peaks are 128, 256 and 1,024 operations a cycle.
    let [low, middle, high] = [0, 1, 2].map(|index| roofs[index].as_f64().unwrap());
    assert!(((middle - high) - 2.0 * (low - middle)).abs() <= 3.0 && low > middle, "{roofs:?}");
    assert!(names(&seen["roofline"]["kernels"]).iter().any(|name| name.starts_with("with_lds: ")));
    assert!(list(&seen["tiles"]).contains(&"kernels run".into()), "{}", seen["tiles"]);
    assert!(!list(&seen["tiles"]).contains(&"records".into()));
}
