//! A run that has records, but not those that were asked for, says why, and `--strict` fails it.

use super::*;

#[track_caller]
fn assert_lacks(job: impl Fn(&str) -> Job, parts: &[&str]) {
    for (flag, status) in [("--summary=no", 0), ("--strict", 125)] {
        let run = job(flag).run_to_any_end();
        assert_eq!(run.status.code(), Some(status), "{}", run.stderr);
        parts.iter().for_each(|part| assert_contains(&run.stderr, part));
        assert!(!run.stderr.contains("nothing was recorded"), "{}", run.stderr);
    }
}

fn line(line: &str) -> impl Fn(&str) -> Job {
    move |flag| launch(&format!("{flag} -f none {line}"))
}

#[test]
fn a_kind_that_was_named_and_has_no_record_is_a_gap() {
    assert_lacks(
        line("--kernel-trace --marker-trace -- @roctx_lifetime"),
        &["nothing of the kind kernel was recorded:\n  GPU: the program did not load ROCr"],
    );
    assert_lacks(
        line("--trace ompt,marker -- @roctx_lifetime"),
        &["did not load an OpenMP runtime"],
    );
    for flags in ["-r", "--trace all", "--marker-trace"] {
        launch(&format!("--strict -f none {flags} -- @roctx_lifetime")).run();
    }
}

#[test]
fn a_filter_that_leaves_nothing_is_a_gap() {
    assert_lacks(
        line("--kernel-include-regex gemm -- @6 @hip_saxpy_6"),
        &["kind kernel", "a filter was on: ROCPROF_KERNEL_FILTER_INCLUDE_REGEX=gemm"],
    );
    assert_lacks(
        |flag| line("-- @6 @hip_saxpy_6")(flag).env("ROCPROF_INCLUDE", "hipIpc*"),
        &["no operation that matches ROCPROF_INCLUDE=hipIpc* was recorded"],
    );
    launch("--strict -f none --kernel-include-regex saxpy -- @6 @hip_saxpy_6").run();

    let preloaded = Job::new("hip_saxpy_6").rocm(6).unset("ROCPROF_OUTPUT_FORMAT");
    let run = preloaded.env("ROCPROF_KERNEL_FILTER_RANGE", 999).run();
    assert_contains(&run.stderr, "a filter was on: ROCPROF_KERNEL_FILTER_RANGE=999");
}

#[test]
fn counters_without_a_value_are_a_gap() {
    assert_lacks(
        line("--pmc SQ_WAVES --pmc-dispatches 900 -- @7 @hsa_dispatch 2"),
        &["no value was counted for SQ_WAVES:\n  only the dispatches with the IDs 900"],
    );
    assert_lacks(
        line(
            "--pmc SQ_WAVES --pmc GRBM_COUNT --pmc-mode rotate --pmc-group-interval 99 -- @7 @hsa_dispatch 2",
        ),
        &["no value was counted for GRBM_COUNT:\n  the kernels were launched too seldom"],
    );
    assert_lacks(
        line("--pmc SQ_WAVES --marker-trace -- @roctx_lifetime"),
        &[
            "nothing was counted, since no kernel was recorded:\n  GPU: the program did not load ROCr",
        ],
    );
    // This ROCm has no aqlprofile.
    assert_lacks(line("--pmc SQ_WAVES -- @6 @hsa_dispatch 2"), &["nothing is counted"]);
    launch("--strict -f none --pmc SQ_WAVES --pmc GRBM_COUNT -- @7 @hsa_dispatch 2").run();
}

#[test]
fn counters_for_a_gpu_that_ran_no_kernel_are_a_gap() {
    let on = |device: u32, flag: &str| {
        let counters = format!("GRBM_COUNT SQ_WAVES:device={device}");
        let job = launch(&format!("{flag} -f none --pmc {counters} -- @7 @hsa_dispatch 2"));
        job.env("SIMGPU_DEVICES", 2)
    };
    assert_lacks(|flag| on(1, flag), &["no value was counted for SQ_WAVES on GPU 1:"]);
    on(0, "--strict").run();
}

#[test]
fn passes_that_a_failure_skips_are_named_and_a_gap_skips_none() {
    let passes = "--pmc SQ_WAVES --pmc GRBM_COUNT --pmc VALUInsts";
    let run = launch(&format!("{passes} -- false")).run_to_any_end();
    assert_eq!(run.status.code(), Some(1));
    assert_contains(
        &run.stderr,
        "pass 1 of 3 failed, so passes 2 to 3 were not run, and the results lack",
    );
    let run = launch(&format!("--strict {passes} -- echo ran")).run_to_any_end();
    assert_eq!((run.status.code(), &*run.stdout), (Some(125), "ran\nran\nran\n"));
}

#[test]
fn ranks_that_the_job_does_not_have_are_a_gap() {
    let job = |flag: &str| {
        line("--profile-mpi-ranks 4-7 -- @roctx_lifetime")(flag)
            .env("PMI_RANK", 0)
            .env("PMI_SIZE", 4)
    };
    assert_lacks(job, &["only ranks 4-7 are traced, and the job has 4"]);
}

#[test]
fn a_plugin_that_never_starts_is_a_gap() {
    let with = |plugin: &str, flag: &str| {
        line("-- @roctx_lifetime")(flag).env("ROCP_TOOL_LIBRARIES", built(plugin).display())
    };
    assert_lacks(
        |flag| with("missing.so", flag),
        &["cannot load", "no plugin of ROCP_TOOL_LIBRARIES="],
    );
    with("libnamed_a.so", "--strict").run();
}

#[test]
fn a_plugin_that_calls_another_copy_of_the_sdk_is_a_gap() {
    let job = |flag: &str| {
        let plugin = built("libother_sdk_client.so");
        line("-- @roctx_lifetime")(flag).env("ROCP_TOOL_LIBRARIES", plugin.display())
    };
    let other = built("decoy/librocprofiler-sdk.so.1").display().to_string();
    let warning = format!("may have called {other}, another copy of rocprofiler-sdk");
    assert_lacks(|flag| job(flag).env("OTHER_SDK", &other), &[&warning]);
    job("--strict").run();
    job("--strict").env("OTHER_SDK", built("prefix/lib/librocprofiler-sdk.so.1").display()).run();
}

#[test]
fn launches_whose_kernels_were_not_traced_fail_a_strict_run() {
    let hidden_queues = built("libhidden_queues.so").display().to_string();
    for (visible_queues, status) in [(9, 0), (1, 125)] {
        let job = launch("--strict -f none -- @6 @hip_launches_6 streams");
        let job = job.env("LD_PRELOAD", &hidden_queues).env("VISIBLE_QUEUES", visible_queues);
        let run = job.run_to_any_end();
        assert_eq!(run.status.code(), Some(status), "{}", run.stderr);
        assert_eq!(run.stderr.contains("7 HIP launches have no kernel"), status != 0);
    }
}
