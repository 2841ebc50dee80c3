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
    assert_contains(run.messages()[0], "--runtime-trace skips AMD's other libraries");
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
        .env("ROCPROF_ROCJPEG_API_TRACE", "1")
        .run();
    assert_eq!(kinds(&bare), "marker");
    assert_eq!(bare.messages()[0], "skipped: ROCPROF_ROCJPEG_API_TRACE is not supported");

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
fn a_directory_without_two_dashes_changes_only_where_the_files_go() {
    let run = launch("-d out @6 @hip_ranges_6").run();
    assert_eq!(kinds(&run), "hip kernel copy memory marker");
    assert_eq!(names_in(&run, "."), ["out"]);
    assert!(run.files("out")[0].join("trace.pftrace").exists());
    let run = launch("-d out -o run @roctx_pauses a").run();
    assert_eq!(exports_in(&run, "out"), ["run_results.pftrace"]);

    let run = launch("--tool-version 1 -d out @6 @hip_ranges_6").run();
    assert_eq!((&*kinds(&run), skipped(&run)), ("kernel", Vec::new()));
    assert!(run.path("results.csv").exists());
}

#[test]
fn scratch_memory_is_stored_with_its_kernels_agent_and_queue() {
    for rocm in [6, 7] {
        let line = format!(
            "--strict --scratch-memory-trace --kernel-trace -f none -- @{rocm} @hsa_dispatch 8"
        );
        // Above this limit, the runtime gives scratch memory for a single use, which is flag 1.
        let timeline = stored(&launch(&line).env("HSA_SCRATCH_SINGLE_LIMIT", 1).run());
        let (kernels, given) = (timeline.named("spill"), timeline.named("scratch_allocate"));
        assert_eq!((given.len(), kernels.len()), (2, 2));
        assert!(!timeline.named("scratch_free").is_empty());
        for (given, kernel) in given.into_iter().zip(kernels) {
            let owner = |event: &Event| ["agent", "queue"].map(|field| event.number(field));
            assert_eq!(owner(given), owner(kernel));
            assert!(given.number("bytes") >= 64 * kernel.number("scratch_bytes"));
            assert_eq!(given.args["flags"], "0x1");
        }
    }
    let run = launch("--scratch-memory-trace --kernel-trace -f none -- @5 @hsa_dispatch 8").run();
    assert_contains(&run.stderr, "ROCm is older than 6.1");
}

#[test]
fn graph_launches_have_a_flag_and_come_with_hips_calls() {
    let launches = |flags| {
        let run = launch(&format!("{flags} -f none -- @6 @hip_graphs_6")).run();
        let timeline = stored(&run);
        [timeline.of_kind("graph"), timeline.named("hipGraphLaunch")].map(|all| !all.is_empty())
    };
    assert_eq!(launches("--hip-graph-trace"), [true, false]);
    assert_eq!(launches("--hip-trace"), [true, true]);
    assert_eq!(launches("-r --hip-graph-trace=no"), [false, true]);
}

#[test]
fn a_variable_in_a_name_may_hold_placeholders() {
    let job = launch("-d %env{PLACE}%/%env{OWN}% -o a -f chrome -- @roctx_pauses a");
    let run = job.env("PLACE", "%tag%-x").env("OWN", "r%rank%").run();
    assert_eq!(exports_in(&run, "roctx_pauses-x"), ["r0"]);
    assert_eq!(names_in(&run, "roctx_pauses-x/r0"), ["a_results.chrome.json"]);
}

#[test]
fn a_bad_command_line_is_named_before_the_program_runs() {
    for (line, cause) in [
        ("--kernal-trace -- echo ran", "'--kernel-trace'"),
        ("-f csv otf3 -- echo ran", "otf3"),
        ("--kernel-trace --att-colour 1 -- echo ran", "--att-colour"),
        ("--merge-traces a b", "`rocprof-rs export DIR` merges"),
        ("-P 1:0:1 -- echo ran", "DELAY:LENGTH:REPEATS"),
        ("--kernel-include-regex ( -- echo ran", "--kernel-include-regex"),
        ("--kernel-iteration-range [3-1] -- echo ran", "--kernel-iteration-range"),
        ("--profile-mpi-ranks all -- echo ran", "such as 1-3,8"),
        ("--trace kernal -- echo ran", "valid kinds are"),
        ("--keep-last 12 -- echo ran", "--keep-last: bad size or time \"12\"; valid values are 1M"),
        ("--keep-last lots echo ran", "--keep-last: bad size"),
        ("--pmc-group-interval 0 -- echo ran", "--pmc-group-interval: bad value"),
        ("--kernel-trace echo ran", "the program goes after --"),
        ("--kernel-trace --", "the program goes after --"),
        ("--stats -o run echo ran", "must end in .csv"),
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
