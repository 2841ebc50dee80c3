//! `rocprof-rs diff`

use super::*;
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
