//! What each tool's flags and variables select, and which are refused.

use super::*;
use crate::on_each_rocm;

const KINDS: [&str; 7] = ["hsa", "hip", "kernel", "copy", "memory", "ompt", "marker"];

fn kinds(run: &Run) -> String {
    let timeline = stored(run);
    KINDS
        .into_iter()
        .filter(|kind| !timeline.of_kind(kind).is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

fn on_gpu(flags: &str) -> Job {
    launch(&format!("-f none {flags} -- @6 @hip_ranges_6"))
}

fn refusal(line: &str) -> String {
    let run = launch(line).run_to_any_end();
    assert_eq!(
        (run.status.code(), &*run.stdout, run.files(".")),
        (Some(2), "", Vec::new()),
        "{line}"
    );
    run.stderr
}

on_each_rocm!(amrexs_line_gives_results_json_and_the_statistics);
fn amrexs_line_gives_results_json_and_the_statistics(rocm: u32) {
    let line = format!(
        "--hsa-trace --stats --timestamp on --roctx-trace @{rocm} @hip_ranges_{rocm} inputs"
    );
    let run = launch(&line).env("SIMGPU_LOG", "simgpu.log").run();
    assert_eq!((&*run.stdout, &*kinds(&run)), ("", "hsa kernel copy marker"));
    let kernels = run.truth().iter().filter(|entry| entry.is_programs_kernel()).count();
    assert_eq!(text_of(run.path("results.csv")).lines().count(), 1 + kernels);
    assert_contains(&text_of(run.path("results.stats.csv")), "\"narrow(_Float16*)");
    assert_contains(&text_of(run.path("results.hsa_stats.csv")), "\"hsa_queue_create\"");
    assert_contains(&text_of(run.path("results.copy_stats.csv")), "TotalDurationNs");
    let json: serde_json::Value = serde_json::from_str(&text_of(run.path("results.json"))).unwrap();
    let steps =
        json["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == "step");
    assert_eq!(steps.count(), 5);
}

#[test]
fn legacy_flags_name_the_files_and_narrow_the_trace() {
    let run = script(&format!(
        "printf 'pmc :\\r\\nkernel: narrow # only\\r\\nhip: hipMalloc\\r\\n' >in.txt
         rocprof-rs -i in.txt -o out/a.b.csv -d raw --hip-trace --basenames on --obj-tracking on {}",
        words("@6 @hip_ranges_6").join(" ")
    ))
    .run();
    assert_contains(&text_of(run.path("out/a.b.stats.csv")), "\n\"narrow\",1,");
    let timeline = Timeline::export(&run.path("raw"));
    assert_eq!(
        (timeline.of_kind("kernel").len(), timeline.counts("hip")),
        (1, [("hipMalloc", 1)].into())
    );
}

#[test]
fn each_tracing_flag_selects_its_kinds_and_a_narrower_one_subtracts() {
    for (flags, expected) in [
        ("--kernel-trace", "kernel"),
        ("--hip-trace", "hip"),
        ("--memory-copy-trace --memory-allocation-trace yes --marker", "copy memory marker"),
        ("-s --hip-trace=no --memory-copy-trace 0 --rccl-trace off", "hsa kernel memory marker"),
        ("--hip-trace=false", "kernel copy memory marker"),
        ("--trace copy --marker-trace", "copy marker"),
    ] {
        assert_eq!(kinds(&on_gpu(flags).run()), expected, "{flags}");
    }
    let timeline = stored(&on_gpu("--hsa-amd-trace --hip-compiler-trace").run());
    for (kind, start) in [("hsa", "hsa_amd_"), ("hip", "__hip")] {
        let names = timeline.counts(kind);
        assert!(!names.is_empty() && names.keys().all(|name| name.starts_with(start)), "{names:?}");
    }
}

#[test]
fn the_wide_flags_skip_what_is_not_supported_with_a_note() {
    let run = on_gpu("-r").run();
    assert_eq!(kinds(&run), "hip kernel copy memory marker");
    assert_contains(run.messages()[0], "--runtime-trace skips scratch memory, RCCL");
}

#[test]
fn openmp_is_selected_by_groups() {
    let timeline = stored(&launch("-f none --ompt-trace thread mutex -- @omp_everything").run());
    let operations = ["omp_thread_begin", "omp_mutex_acquire", "omp_parallel", "omp_task", "solve"];
    let found = operations.map(|name| !timeline.of_operation(name).is_empty());
    assert_eq!(found, [true, true, false, false, false]);
}

#[test]
fn variables_do_what_their_flags_do_and_a_flag_outranks_them() {
    let bare = Job::new("omp_everything")
        .env("ROCPROF_MARKER_API_TRACE", "1")
        .env("ROCPROF_RCCL_API_TRACE", "1")
        .run();
    assert_eq!(kinds(&bare), "marker");
    assert_eq!(bare.messages()[0], "ROCPROF_RCCL_API_TRACE is not supported, and is ignored");

    let run = (launch("--marker-trace -o flag -- @omp_everything").env("ROCPROF_TRACE", "all"))
        .env("ROCPROF_OUTPUT_FILE_NAME", "variable")
        .env("ROCPROF_OUTPUT_PATH", "out")
        .env("ROCPROF_OUTPUT_FORMAT", "Chrome, none")
        .run();
    assert_eq!(
        (&*kinds(&run), exports_in(&run, "out")),
        ("marker", vec!["flag_results.chrome.json".into()])
    );
}

#[test]
fn a_bad_value_that_only_the_command_reads_gets_one_line_with_or_without_the_launcher() {
    let bare = Job::new("roctx_lifetime").env("ROCPROF_OUTPUT_FORMAT", "csv");
    for job in [launch("-f csv -- @roctx_lifetime"), bare] {
        let run = job.env("ROCPROF_AGENT_INDEX", "first").run();
        let warning = "ROCPROF_AGENT_INDEX: unknown value \"first\"; valid values are absolute";
        assert_eq!(run.stderr.matches(warning).count(), 1, "{}", run.stderr);
    }
}

#[test]
fn what_is_not_supported_is_refused_by_name_before_the_program_runs() {
    for flag in ["--rccl-trace", "--scratch-memory-trace=1", "--att", "--pc-sampling-unit time"] {
        let name = flag.split([' ', '=']).next().unwrap();
        assert_contains(
            &refusal(&format!("{flag} -- echo ran")),
            &format!("{name} is not supported: "),
        );
    }
}

#[test]
fn a_bad_command_line_is_named_before_the_program_runs() {
    for (line, cause) in [
        ("--kernal-trace -- echo ran", "'--kernel-trace'"),
        ("-f csv otf2 -- echo ran", "otf2"),
        ("-P 1:0:1 -- echo ran", "DELAY:LENGTH:REPEATS"),
        ("--kernel-include-regex ( -- echo ran", "--kernel-include-regex"),
        ("--kernel-iteration-range [3-1] -- echo ran", "--kernel-iteration-range"),
        ("--profile-mpi-ranks all -- echo ran", "such as 1-3,8"),
        ("--trace kernal -- echo ran", "valid kinds are"),
        ("--keep-last 12 -- echo ran", "--keep-last: bad size \"12\"; valid values are 1M or more"),
        ("--keep-last lots echo ran", "--keep-last: bad size"),
        ("--pmc-group-interval 0 -- echo ran", "--pmc-group-interval: bad value"),
        ("--kernel-trace echo ran", "the program goes after --"),
        ("--kernel-trace --", "the program goes after --"),
        ("-o run echo ran", "must end in .csv"),
        ("--timestamp maybe echo ran", "--timestamp"),
        ("-i missing.json -- echo ran", "missing.json: No such file"),
    ] {
        assert_contains(&refusal(line), cause);
    }
}

#[test]
fn an_input_file_runs_each_of_its_jobs() {
    let run = script(
        "printf 'jobs:\\n- marker_trace: true\\n- ompt_trace: [parallel]\\n  output_format: [chrome]\\n  output_file: b\\n' >in.yaml
         rocprof-rs -i in.yaml -d out -f chrome -- omp_everything",
    )
    .run();
    let first = Timeline::export(&run.path("out/pass_1"));
    let second = Timeline::read(&run.path("out/pass_2/b_results.chrome.json"));
    let counts =
        [first, second].map(|pass| ["solve", "omp_parallel"].map(|name| pass.named(name).len()));
    assert_eq!(counts, [[1, 0], [0, 2]]);
}

#[test]
fn an_input_file_with_a_contradiction_is_refused() {
    for (name, content, dashes, cause) in [
        (
            "in.json",
            r#"{"jobs": [{"output_directory": "b"}]}"#,
            "-d a --",
            "--output-directory is not the same",
        ),
        ("in.json", r#"{"jobs": [{"colour": 1}]}"#, "--", "in.json:1: unknown key colour"),
        ("in.json", "{", "--", "in.json:2: "),
    ] {
        let run =
            script(&format!("echo '{content}' >{name}; rocprof-rs -i {name} {dashes} echo ran"))
                .run_to_any_end();
        assert_eq!((run.status.code(), &*run.stdout), (Some(2), ""));
        assert_contains(&run.stderr, cause);
    }
}
