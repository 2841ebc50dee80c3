//! `rocprof-rs diff`

use super::*;
use crate::formats::synthetic::{SECOND, SyntheticTrace};
use std::process::Command;

/// The simulator makes each of these kernels take exactly so long for each workgroup.
fn with_kernels_of(nanos: u64) -> Run {
    Job::new("hip_ranges_6")
        .rocm(6)
        .env("SIMGPU_KERNEL_NS", 1)
        .env("SIMGPU_WORKGROUP_NS", nanos)
        .run()
}

/// The exit status, standard output and standard error.
fn diff(before: &Path, after: &Path, flags: &str) -> (i32, String, String) {
    let mut command = Command::new(executable());
    let (status, stdout, stderr) =
        execute(command.arg("diff").args([before, after]).args(flags.split_whitespace()));
    (status.code().unwrap(), stdout, stderr)
}

fn save(run: &Run) -> std::path::PathBuf {
    std::fs::write(run.path("saved.json"), answers_of(run).to_string()).unwrap();
    run.path("saved.json")
}

#[test]
fn a_job_fails_when_a_kernel_is_slower_by_more_than_the_threshold() {
    let runs = [1_000_000, 1_200_000].map(with_kernels_of);
    let [fast, slow] = runs.each_ref().map(|run| run.path("trace"));
    let status =
        |before, after, flags| diff(before, after, &format!("--kind kernel --by mean {flags}")).0;
    assert_eq!(status(&fast, &slow, "--threshold 19"), 3);
    assert_eq!(status(&fast, &slow, "--threshold 21%"), 0);
    assert_eq!(status(&fast, &slow, "--threshold 19 --min-time 1s"), 0);
    assert_eq!(status(&fast, &slow, ""), 0);
    assert_eq!(status(&slow, &fast, "--threshold 0"), 0);

    let (_, text, _) = diff(&save(&runs[0]), &slow, "--kind kernel --threshold 19 --top 0");
    let failed: Vec<_> = text.lines().filter(|line| line.contains("FAIL kernel ")).collect();
    assert!(failed.len() == 2 && failed.iter().all(|line| line.contains("+20.0%")), "{text}");

    let (_, json, _) = diff(&fast, &slow, "--kind kernel --by median --json");
    let json: Value = serde_json::from_str(&json).unwrap();
    let worst = &json["changes"][0];
    assert_eq!([&json["compared"], &worst["after"]["count"]], [3, 11]);
    assert_within(1000, &worst["before"]["time_ns"], 4_000_000);
    assert_within(1000, &worst["after"]["time_ns"], 4_800_000);
}

#[test]
fn rows_of_one_run_alone_are_listed_and_a_check_of_nothing_is_an_error() {
    let runs = ["roctx_sleeps old 5", "roctx_sleeps new 5"].map(|line| Job::new(line).run());
    let [before, after] = runs.each_ref().map(|run| run.path("trace"));
    let (status, text, _) = diff(&before, &after, "");
    let (only_after, only_before) = text.split_once("only before").unwrap();
    assert!(status == 0 && only_after.contains("range new") && only_before.contains("range old"));
    let (status, _, error) = diff(&before, &after, "--threshold 1000");
    assert!(status == 1 && error.contains("nothing was checked"), "{error}");
    assert_eq!(diff(&before, &save(&runs[0]), "--threshold 0").0, 0);
}

#[test]
fn a_bad_baseline_or_threshold_gets_an_error_that_names_it() {
    let run = Job::new("roctx_sleeps step 1").run();
    let (trace, file) = (run.path("trace"), run.path("base.json"));
    assert_contains(&diff(&file, &trace, "").2, "base.json: No such file");
    std::fs::write(&file, "{\"traceEvents\": []}").unwrap();
    assert_contains(&diff(&file, &trace, "").2, "base.json: not from rocprof-rs summary --json");
    std::fs::write(&file, "{\"format\": 99}").unwrap();
    assert_contains(&diff(&file, &trace, "").2, "base.json: format 99 is newer");
    let (status, _, error) = diff(&trace, &trace, "--threshold nan");
    assert!(status == 2 && error.contains("expected a percentage"), "{error}");
}

/// Saves a summary in a style of names. The released version wrote the same, but with no symbols.
fn save_in_style(run: &Run, style: &str, is_released: bool) -> std::path::PathBuf {
    let mut answers = answers_with(&run.path("trace"), &["--kind=kernel", "--kernel-names", style]);
    for row in answers["sections"]["kernels"]["rows"].as_array_mut().unwrap() {
        row.as_object_mut().unwrap().retain(|key, _| key != "symbol" || !is_released);
    }
    let file = run.path(&format!("{style}-{is_released}.json"));
    std::fs::write(&file, answers.to_string()).unwrap();
    file
}

#[test]
fn kernels_are_compared_whatever_style_of_names_either_side_has() {
    let [fast, slow] = [1_000_000, 5_600_000].map(with_kernels_of);
    let forms = |run: &Run| {
        let styles = ["full", "truncated", "mangled"].into_iter();
        let saved = styles.flat_map(|style| [false, true].map(|is| save_in_style(run, style, is)));
        Vec::from_iter(saved.chain([run.path("trace")]))
    };
    let afters = forms(&slow);
    for (before, after) in
        forms(&fast).iter().flat_map(|it| afters.iter().map(move |after| (it, after)))
    {
        let flags = "--kind kernel --by mean --threshold 5 --min-time 0 --json";
        let (status, json, error) = diff(before, after, flags);
        assert_eq!(status, 3, "{before:?} {after:?} {error}");
        let json: Value = serde_json::from_str(&json).unwrap();
        let is_right = |it: &Value| it["change"].as_f64().is_some_and(|it| (it - 4.6).abs() < 0.01);
        assert!(json["compared"] == 3 && list(&json["changes"]).iter().all(is_right), "{json:#}");
    }
}

/// Stores a job in which each rank has a kernel of that name and length, and rank 0 alone has a range.
fn job_of(ranks: u32, (kernel, kernel_ms): (&str, u64), output_ms: u64) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for rank in 0..ranks {
        let mut synthetic = SyntheticTrace::new("host", rank, SECOND);
        synthetic.kernel(kernel, [0, kernel_ms * 1_000_000]);
        synthetic.kernel(format!("{kernel}_edges"), [SECOND, SECOND + 1_000_000]);
        if rank == 0 {
            synthetic.range("output", [0, output_ms * 1_000_000]);
        }
        synthetic.range("main", [0, 2 * SECOND]);
        synthetic.store(directory.path());
    }
    directory
}

#[test]
fn equal_work_passes_on_any_number_of_ranks_and_a_slowdown_fails() {
    let failures = |before: &Path, after: &Path| {
        let json: Value =
            serde_json::from_str(&diff(before, after, "--threshold 5 --json").1).unwrap();
        let failed = list(&json["changes"]).iter().filter(|it| it["over_threshold"] == true);
        Vec::from_iter(
            failed.map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["added_ns"])),
        )
    };
    for (old_ranks, new_ranks) in [(2, 4), (4, 2), (1, 2)] {
        let baseline = job_of(old_ranks, ("solve", 100), 50);
        let saved = baseline.path().join("saved.json");
        std::fs::write(&saved, answers_with(baseline.path(), &[]).to_string()).unwrap();
        for before in [baseline.path(), &saved] {
            let after = |kernel_ms, output_ms| job_of(new_ranks, ("solve", kernel_ms), output_ms);
            assert_eq!(failures(before, after(100, 50).path()), [""; 0]);
            assert_eq!(
                failures(before, after(110, 50).path()),
                ["all kernels 10000000", "solve 10000000"]
            );
            assert_eq!(failures(before, after(100, 60).path()), ["output 10000000"]);
        }
    }
}

#[test]
fn kernels_that_have_all_been_renamed_never_pass_unchecked() {
    let [before, after] = [("old", 100), ("new", 560)].map(|kernel| job_of(1, kernel, 50));
    let (status, text, _) = diff(before.path(), after.path(), "--threshold 5");
    assert!(status == 3 && text.contains("FAIL all kernels"), "{text}");
    let (status, _, error) = diff(before.path(), after.path(), "--threshold 5 --by median");
    assert!(status == 1 && error.contains("no kernel in common"), "{error}");
}

#[test]
fn runs_of_one_directory_are_compared_with_each_other_and_never_summed() {
    let launch = |nanos| {
        format!("rocprof-rs -d out -f none -- @6 SIMGPU_KERNEL_NS={nanos} @hsa_flood 5 64 ;")
    };
    let launches = [2_000_000, 2_000_000, 3_000_000].map(launch).join(" ");
    let run = crate::launch::script(&crate::launch::words(&launches).join(" ")).run();
    let status = |arguments: &str| {
        let mut command = Command::new(executable());
        command.args(["diff", "--kind=kernel", "--by=mean", "--threshold=5"]);
        execute(command.args(arguments.split_whitespace()).current_dir(run.path("."))).0.code()
    };
    for (arguments, expected) in [
        ("out out", 3),
        ("out", 3),
        ("", 3),
        ("out out --run 2", 0),
        ("out out --before-run 3 --run 1", 0),
        ("out out --before-run 1", 3),
        ("out out --run 1", 1),
    ] {
        assert_eq!(status(arguments), Some(expected), "{arguments}");
    }
    let first = &run.files("out")[0];
    assert_contains(&summary_of(&run.path("out")), "\n  run 3 of 3: 2");
    assert_contains(&summary_of(first), "\n  run: 2");
}

#[test]
fn a_baseline_with_a_row_for_each_step_is_compared_with_the_row_that_the_steps_share() {
    // The released version saved these keys, among others.
    let row = |step: u64| {
        let time = step * SECOND;
        serde_json::json!({"name": format!("step {step}"), "count": 1, "total_ns": time, "mean_ns": time,
            "min_ns": time, "median_ns": time, "p99_ns": time, "max_ns": time})
    };
    let ranges = serde_json::json!({"count": 20, "total_ns": 210 * SECOND, "of": 20, "rows": Vec::from_iter((1..=20).map(row))});
    let saved = serde_json::json!({"format": 1, "elapsed_ns": 999 * SECOND, "dropped": 0, "warnings": [],
        "ranks": null, "sections": {"ranges": ranges}});
    let mut synthetic = SyntheticTrace::alone();
    for step in 1..=20 {
        synthetic.range(
            format!("step {step}"),
            [30 * step * SECOND, 30 * step * SECOND + step * SECOND * 5 / 4],
        );
    }
    let directory = synthetic.stored();
    let baseline = directory.path().join("baseline.json");
    std::fs::write(&baseline, saved.to_string()).unwrap();
    for measure in ["total", "mean", "median", "p99"] {
        let (status, text, _) =
            diff(&baseline, directory.path(), &format!("--threshold 24 --by {measure}"));
        let is_failure =
            |line: &str| line.contains("+25.0%") && line.ends_with("FAIL range step *");
        assert!(status == 3 && text.lines().any(is_failure), "{text}");
    }
}
