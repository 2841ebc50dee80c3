//! One thing that we do not serve never stops a job that asks for others.

use super::*;

/// Requires the script's launch to skip one thing and trace the rest, and to fail under `--strict`.
#[track_caller]
fn assert_skips(start: &str, cause: &str) -> Run {
    let job = || script(&format!("{start} sh -c 'echo ran; roctx_pauses a'"));
    let strict = job().env("ROCPROF_STRICT", 1).run_to_any_end();
    assert_eq!((strict.status.code(), &*strict.stdout), (Some(125), ""), "{start}");
    let run = job().run();
    for run in [&run, &strict] {
        assert_eq!(run.stderr.matches("not supported").count(), 1, "{start}: {}", run.stderr);
        assert_contains(skipped(run)[0], cause);
    }
    assert_eq!((&*run.stdout, markers(&stored(&run))), ("ran\n", vec!["a"]), "{start}");
    run
}

#[test]
fn a_feature_gets_one_line_however_many_flags_it_has() {
    for (flags, cause) in [
        ("--rocjpeg-trace", "--rocjpeg-trace is not supported: "),
        ("--kfd-queue-trace=1 --kfd-trace yes", "the driver's events"),
        ("--att --att-target-cu 1 --att-library-path a b", "--att is not supported"),
        ("--pc-sampling-unit time --pc-sampling-interval 1", "no PC sampling"),
        ("--spm A B --spm-beta-enabled", "not streamed"),
        ("--replay-mode kernel --kernel-replay-beta-enabled", "not replayed"),
        ("--perfetto-backend system", "daemon"),
    ] {
        assert_skips(&format!("rocprof-rs {flags} --marker-trace -f none --"), cause);
    }
    assert_skips("rocprof-rs --tool-version 2 --roctx-trace", "no rocprofv2");
}

#[test]
fn a_key_or_a_variable_is_skipped_as_its_flag_is() {
    assert_skips(
        "printf 'jobs:\\n- marker_trace: on\\n  hip_event_trace: on' >in.yaml; rocprof-rs -i in.yaml --",
        "in.yaml:3: hip_event_trace is not supported",
    );
    assert_skips("ROCPROF_KFD_QUEUE_TRACE=1 rocprof-rs", "ROCPROF_KFD_QUEUE_TRACE");
}

#[test]
fn the_other_formats_are_written() {
    for start in ["rocprof-rs -f OTF2 chrome", "ROCPROF_OUTPUT_FORMAT=chrome,otf2 rocprof-rs"] {
        let run = assert_skips(&format!("{start} -o a --"), "otf2");
        assert_eq!(exports_in(&run, "."), ["a_results.chrome.json"]);
    }
    let run = assert_skips("rocprof-rs -f otf2 -o a --", "so rocpd is written");
    assert_eq!(exports_in(&run, "."), ["a_results.db"]);

    let job = Job::new("roctx_pauses a").env("ROCPROF_OUTPUT_FILE_NAME", "a");
    let run = job.env("ROCPROF_OUTPUT_FORMAT", "otf2,chrome").run();
    assert_eq!(skipped(&run), ["the format otf2 is not supported"]);
    assert!(run.path("trace/a_results.chrome.json").exists());
}

#[test]
fn a_flag_that_asks_for_nothing_that_we_lack_gets_no_line() {
    let flags = "--att=no --rocjpeg-trace 0 --replay-mode application --perfetto-backend inprocess";
    let job =
        launch(&format!("--strict {flags} --realpath --log-level WARNING -- @roctx_pauses a"));
    assert_eq!(skipped(&job.env("ROCPROF_PC_SAMPLING_METHOD", "none").run()), [""; 0]);
}

#[test]
fn a_job_that_asks_for_nothing_else_is_not_run() {
    assert_contains(&refusal("--att -d out -- echo ran"), "--att is not supported: ");
    let run = script(
        "echo 'jobs: [{advanced_thread_trace: on}, {marker_trace: on}]' >in.yaml
         rocprof-rs -i in.yaml -d out -- sh -c 'echo ran; roctx_pauses a'",
    )
    .run();
    assert_eq!((&*run.stdout, skipped(&run).len()), ("ran\n", 1));
    assert_eq!(names_in(&run, "out"), ["pass_2"]);
}

#[test]
fn only_the_first_rank_says_what_is_skipped() {
    let of_rank = |rank: u32| {
        let job = launch("--rocjpeg-trace --marker-trace -f none -- @roctx_pauses a");
        skipped(&job.env("PMI_RANK", rank).env("PMI_SIZE", 2).run()).len()
    };
    assert_eq!([0, 1].map(of_rank), [1, 0]);
}
