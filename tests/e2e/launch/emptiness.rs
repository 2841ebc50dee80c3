//! A run that recorded nothing says why, and `--strict` fails it.

use super::*;

#[track_caller]
fn assert_says(job: Job, cause: &str) {
    let run = job.run_to_any_end();
    assert_contains(run.stderr.split_once("nothing was recorded:").expect(&run.stderr).1, cause);
}

#[test]
fn an_empty_run_names_its_cause() {
    for (line, cause) in [
        ("-- true", "GPU: the program did not load ROCr"),
        ("-- @launch_static", "launch_static is linked statically"),
        ("-- env -i @roctx_slow", "LD_PRELOAD did not reach the real program"),
        ("-- @omp_events_libgomp", "OpenMP: libgomp was loaded, but began no parallel region"),
        ("--kernel-trace -- @omp_single", "OpenMP: not selected; add --ompt-trace"),
        ("--marker-trace -- @6 @hsa_dispatch", "GPU: not selected; add --kernel-trace"),
        ("--trace none -- @roctx_slow", "no operation is selected"),
        ("--selected-regions -- @roctx_slow", "tracing began paused"),
        ("-P 3600:1:1 -- @roctx_slow", "a filter was on: ROCPROF_COLLECTION_PERIOD"),
        ("--kernel-trace --kernel-include-regex gemm -- @6 @hsa_dispatch", "REGEX=gemm"),
    ] {
        assert_says(launch(line), cause);
    }
    assert_says(launch("-- @omp_single").env("OMP_TOOL", "disabled"), "OMP_TOOL turns tools off");
    assert_says(script("rocprof-rs -- sh -c 'kill -9 $$'"), "signal 9 ended sh");
}

#[test]
fn an_empty_run_leaves_no_files_and_none_of_an_earlier_run_under_its_names() {
    assert_eq!(launch("-- true").run().files("."), [] as [PathBuf; 0]);
    let run =
        script("for program in roctx_slow true; do rocprof-rs -f chrome -o run -- $program; done")
            .run();
    assert_eq!(exports_in(&run, "."), ["run_results.chrome.json.~1~"]);
}

#[test]
fn strict_fails_a_run_that_is_empty_or_has_dropped_records_and_no_other() {
    let status = |job: Job| job.run_to_any_end().status.code().unwrap();
    assert_eq!(status(launch("--strict -f none -- @roctx_slow")), 0);
    assert_eq!(status(launch("--strict true")), 125);
    assert_eq!(status(launch("-- true").env("ROCPROF_STRICT", "1")), 125);
    assert_eq!(status(launch("--strict -- false")), 1);

    let capped =
        |flags| launch(&format!("{flags} -- @roctx_loop 100000")).env("ROCPROF_MAX_SIZE", "100K");
    assert_eq!(status(capped("--strict -f none")), 125);
    let run = capped("-f none").env("PMI_RANK", 5).run();
    assert_contains(run.messages()[0], "records were dropped: the trace reached ROCPROF_MAX_SIZE");
    assert!(run.messages()[0].starts_with("rank 5: "));
}

#[test]
fn a_process_that_outlives_the_program_is_named_and_holds_the_launcher_up_only_briefly() {
    let run = script(
        "mkfifo pipe; exec 3<>pipe
         rocprof-rs --strict -f none -- sh -c 'launch_signals >&3 & read -r _ pid <&3; echo $pid' >pid || echo $?
         kill $(cat pid)",
    )
    .run();
    assert_eq!(run.stdout, "125\n");
    assert_contains(&run.stderr, "is still running, so the results lack its last records");
}
