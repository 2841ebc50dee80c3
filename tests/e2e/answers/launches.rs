//! Launches whose kernels the trace lacks, and kernels that are copies.

use super::*;
use crate::on_each_rocm;

on_each_rocm!(
    launches_that_submit_nothing_are_no_missing_kernels,
    a_copy_that_hip_does_with_a_kernel_counts_as_a_copy,
);

fn launches(mode: &str, rocm: u32) -> Job {
    Job::new(&format!("hip_launches_{rocm} {mode}")).rocm(rocm)
}

/// Only that many of HIP's queues go through the HSA table.
fn with_visible_queues(count: u32, job: Job) -> Job {
    let preload = [library(), built("libhidden_queues.so")].map(|it| it.display().to_string());
    job.env("LD_PRELOAD", preload.join(":")).env("VISIBLE_QUEUES", count)
}

#[track_caller]
fn assert_nothing_is_missing(answers: &Value) {
    assert_eq!(answers["processes"][0]["missing_kernels"], 0, "{answers:#}");
    assert!(!answers["warnings"].to_string().contains("missing"), "{answers:#}");
}

#[test]
fn missing_kernels_are_the_first_warning_and_nothing_is_said_of_idle_time() {
    let whole = answers_of(&with_visible_queues(9, launches("streams", 6)).run());
    assert_nothing_is_missing(&whole);
    assert!(topics(&whole).contains(&"gpu_idle"), "{whole:#}");

    for (rocm, mode, visible, missing) in [(6, "streams", 1, 7), (7, "idle", 0, 17)] {
        let run = with_visible_queues(visible, launches(mode, rocm)).run();
        let answers = answers_of(&run);
        let warning = format!("kernels are missing: {missing} HIP launches have no kernel");
        assert!(answers["warnings"][0].as_str().unwrap().starts_with(&warning), "{answers:#}");
        assert_eq!(answers["processes"][0]["missing_kernels"], missing);
        assert!(list(&answers["gpus"]).is_empty() && list(&answers["gaps"]).is_empty());
        assert!(topics(&answers).iter().all(|&topic| topic == "overhead"), "{answers:#}");
        assert_contains(&run.stderr, &warning);
    }
}

fn launches_that_submit_nothing_are_no_missing_kernels(rocm: u32) {
    for direct in [1, 0] {
        let answers = answers_of(&launches("idle", rocm).env("AMD_DIRECT_DISPATCH", direct).run());
        assert_eq!(row(&answers["sections"]["hip_calls"], "hipLaunchKernel")["count"], 23);
        assert_eq!(answers["sections"]["kernels"]["count"], 17);
        assert_nothing_is_missing(&answers);
    }
}

#[test]
fn kernels_that_the_user_left_out_are_not_missing() {
    let settings = [
        ("ROCPROF_TRACE", "hip"),
        ("ROCPROF_EXCLUDE", "kernel_dispatch"),
        ("ROCPROF_INCLUDE", "hipLaunchKernel"),
        ("ROCPROF_KERNEL_FILTER_INCLUDE_REGEX", "second"),
        ("ROCPROF_KERNEL_FILTER_EXCLUDE_REGEX", "second"),
        ("ROCPROF_KERNEL_FILTER_RANGE", "2"),
        ("ROCPROF_TOTALS_ONLY", "1"),
    ];
    let jobs = settings.map(|(name, value)| launches("idle", 6).env(name, value));
    for job in jobs.into_iter().chain([launches("paused", 6)]) {
        let answers = answers_of(&job.run());
        assert!(number(&row(&answers["sections"]["hip_calls"], "hipLaunchKernel")["count"]) > 0);
        assert_nothing_is_missing(&answers);
    }
    let run = launches("streams", 6).run();
    for flags in [["--kind", "hip"], ["--exclude-name", "second"]] {
        assert_nothing_is_missing(&answers_with(&run.path("trace"), &flags));
    }
}

fn a_copy_that_hip_does_with_a_kernel_counts_as_a_copy(rocm: u32) {
    let run = launches("copies", rocm).run();
    let (answers, copies) = (answers_of(&run), ["fill", "copy_device_to_device"]);
    let [fill, copy] = copies.map(|name| row(&answers["sections"]["copies"], name));
    assert_eq!([&copy["count"], &copy["bytes"]], [3, 3 << 18]);
    assert_eq!([&fill["count"], &fill["bytes"]], [1, 1 << 20]);
    assert_eq!(row(&answers["sections"]["kernels"], "first()")["count"], 1);
    assert_eq!(answers["sections"]["kernels"]["count"], 1);

    let total = number(&fill["total_ns"]) + number(&copy["total_ns"]);
    let range = row(&answers["range_tree"], "copies");
    assert_eq!([&range["kernels_ns"], &range["copies_ns"]], [0, total]);
    assert_eq!(answers["gpus"][0]["kernels_ns"], answers["sections"]["kernels"]["total_ns"]);
    let exported = run.timeline();
    let is_hips = |name: &&&str| name.starts_with("__amd_rocclr_");
    assert_eq!(exported.counts("kernel").keys().filter(is_hips).count(), 2);
}
