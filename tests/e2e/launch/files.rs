//! Where a launch puts its files, and that none is overwritten.

use super::*;

fn pids(timeline: &Timeline) -> std::collections::BTreeSet<u64> {
    timeline.of_kind("marker").iter().map(|event| event.pid).collect()
}

#[test]
fn with_no_flag_there_is_one_summary_and_one_directory_with_a_file_for_perfetto() {
    for line in ["-- @roctx_slow", "@roctx_slow"] {
        let run = launch(line).run();
        let [directory] = &names_in(&run, ".")[..] else { panic!("{:?}", run.files(".")) };
        let [trace, export] = &names_in(&run, directory)[..] else { panic!() };
        assert!(trace.ends_with(".rptrace") && export == "trace.pftrace");
        assert_eq!((run.stderr.matches("1 record, 0 dropped").count(), &*run.stdout), (1, ""));
        assert_contains(&run.stderr, &format!("{directory}/trace.pftrace"));
    }
}

#[test]
fn rocprofv3s_flags_give_its_default_names_and_format() {
    let run =
        script("rocprof-rs --marker-trace -- sh -c 'echo $(uname -n)/$$; exec roctx_slow'").run();
    let database =
        std::fs::read(run.path(&format!("{}_results.db", run.stdout.trim_end()))).unwrap();
    assert!(database.starts_with(b"SQLite format 3"));
}

#[test]
fn each_format_has_rocprofv3s_name_and_a_second_run_keeps_every_file_of_the_first() {
    let line = format!(
        "rocprof-rs -s --stats -d out -o run -f csv json,pftrace rocpd parquet -- {0}
         rocprof-rs --hip-trace --hsa-trace --roctx-trace -o out/old.csv -d out {0}",
        words("@6 @hip_ranges_6").join(" ")
    );
    let run = script(&format!("{line}; cp -r out first; {line}")).run();
    let first = exports_in(&run, "first");
    for name in
        ["kernel_trace.csv", "kernel_stats.csv", "results.json", "results.pftrace", "results.db"]
    {
        assert!(first.contains(&format!("run_{name}")), "{first:?}");
    }
    let mut both: Vec<_> =
        first.iter().flat_map(|name| [name.clone(), format!("{name}.~1~")]).collect();
    both.sort();
    assert_eq!(exports_in(&run, "out"), both);
    let bytes = |path: String| std::fs::read(run.path(&path)).unwrap();
    first.iter().for_each(|name| {
        assert!(bytes(format!("first/{name}")) == bytes(format!("out/{name}.~1~")))
    });
}

#[test]
fn launches_that_run_at_once_with_one_name_all_keep_their_output() {
    let run = script("for i in 1 2 3 4 5 6; do rocprof-rs -f chrome -d out -o run -- launch_ticks 50 & done; wait").run();
    let files = exports_in(&run, "out");
    let all: std::collections::BTreeSet<_> =
        files.iter().flat_map(|name| pids(&Timeline::read(&run.path("out").join(name)))).collect();
    assert_eq!((files.len(), all.len()), (6, 6), "{files:?}");
}

#[test]
fn the_processes_of_a_launch_share_a_fixed_name_and_split_one_with_their_pid() {
    let run = launch("-f chrome -o run -- @launch_ticks 0 fork").run();
    assert_eq!(pids(&Timeline::read(&run.path("run_results.chrome.json"))).len(), 2);

    let run = launch("-f chrome -d out/%pid% -o %tag%-{arg2}-%env{WHO}% -- @launch_ticks 0 fork")
        .env("WHO", "a/b")
        .run();
    let directories = exports_in(&run, "out");
    assert_eq!(directories.len(), 2);
    for pid in directories {
        let file = run.path(&format!("out/{pid}/launch_ticks-fork-a_b_results.chrome.json"));
        assert_eq!(pids(&Timeline::read(&file)), [pid.parse().unwrap()].into());
    }
}

#[test]
fn a_process_with_less_than_the_minimum_is_not_exported() {
    let run = script("rocprof-rs --minimum-output-data 10 -f chrome -o %tag% -- sh -c 'roctx_slow; roctx_loop 1000'").run();
    assert_eq!(exports_in(&run, "."), ["roctx_loop_results.chrome.json"]);
}

#[test]
fn the_summary_goes_where_it_is_told() {
    let summary = |flags: &str| launch(&format!("-f none -o run {flags} -- @roctx_slow")).run();
    assert_contains(&summary("--summary-output-file stdout").stdout, "sleeping");
    assert_contains(&text_of(summary("--summary-output-file top").path("run_top.txt")), "sleeping");
    assert_eq!([summary("--summary=no").stderr, summary("--log-level off").stderr], ["", ""]);
}

#[test]
fn rocprofv3s_summary_flags_give_its_tables() {
    let flags = "-S -D --summary-groups KERNEL|MARKER nothing -u usec --summary-output-file stdout";
    let run =
        launch(&format!("--kernel-trace --marker-trace -T -f none {flags} -- @6 @hip_ranges_6"))
            .run();
    let titles: Vec<_> =
        run.stdout.lines().filter_map(|line| line.trim().strip_prefix("ROCPROFV3 ")).collect();
    let both = "KERNEL_DISPATCH + MARKER_API SUMMARY:";
    assert_eq!(titles, ["KERNEL_DISPATCH SUMMARY:", "MARKER_API SUMMARY:", both, "SUMMARY:"]);
    assert_contains(&run.stdout, "| DURATION (usec) |");
    assert_contains(&run.stdout, "STDDEV |\n    |------");

    let steps = stored(&run).named("step").iter().map(|step| step.duration()).sum::<u64>();
    let row = run.stdout.lines().find(|line| line.contains("| step ")).unwrap();
    let cells: Vec<&str> = row.split('|').map(str::trim).collect();
    assert_eq!(cells[2..5], ["MARKER_API", "5", &format!("{}.{:03}", steps / 1000, steps % 1000)]);
}

#[test]
fn agents_can_be_numbered_by_type_and_work_grouped_by_queue() {
    for (flags, agent, track) in [
        ("-A relative", "\"Agent 1\"", "stream"),
        ("-A type-relative --group-by-queue", "\"GPU 0\"", "queue"),
    ] {
        let run =
            launch(&format!("{flags} --kernel-trace -f csv chrome -o run -- @6 @hip_saxpy_6"))
                .run();
        assert_contains(&text_of(run.path("run_kernel_trace.csv")), agent);
        let timeline = Timeline::read(&run.path("run_results.chrome.json"));
        let last = timeline.of_kind("kernel").last().unwrap().tid;
        let name = timeline.named("thread_name").into_iter().find(|name| name.tid == last).unwrap();
        assert_contains(name.args["name"].as_str().unwrap(), track);
    }
}

#[test]
fn a_directory_that_cannot_be_made_stops_the_launch_and_a_failed_export_only_a_strict_one() {
    let run = launch("-d /dev/null/out -- echo ran").run_to_any_end();
    assert_eq!((run.status.code(), &*run.stdout), (Some(125), ""));
    assert_contains(&run.stderr, "/dev/null/out: Not a directory");

    let export = |flag| {
        launch(&format!("{flag} -f chrome -o /dev/null/run -- @roctx_slow")).run_to_any_end()
    };
    assert_eq!(
        ["--strict=no", "--strict"].map(|flag| export(flag).status.code()),
        [Some(0), Some(125)]
    );
    assert_contains(&export("-S").stderr, "cannot write /dev/null/run_results.chrome.json");
}

#[test]
fn under_a_bare_preload_the_variables_name_the_files_for_each_process() {
    let run = script(&format!(
        "mkdir '100%real'; cd '100%real'
         export ROCPROF_OUTPUT_PATH=out_%rank% ROCPROF_OUTPUT_FILE_NAME=%tag%_%arg1% ROCPROF_OUTPUT_FORMAT=chrome,csv
         LD_PRELOAD={} bash -c 'cd /; PMI_RANK=0 launch_ticks 10; PMI_RANK=1 launch_ticks 20; true'",
        library().display()
    ))
    .run();
    for (rank, ticks) in [(0, 1), (1, 2)] {
        let prefix = format!("100%real/out_{rank}/launch_ticks_{ticks}0");
        assert_eq!(
            Timeline::read(&run.path(&format!("{prefix}_results.chrome.json"))).named("tick").len(),
            ticks
        );
        assert_contains(&text_of(run.path(&format!("{prefix}_marker_api_trace.csv"))), "\"tick\"");
    }
    assert_contains(&run.stderr, "out_0/launch_ticks_10_marker_api_trace.csv");
}

#[test]
fn a_program_that_starts_no_gpu_runtime_has_the_hosts_agents() {
    let run = launch("--marker-trace -f csv -d out -o x -- @roctx_sleeps step 1").rocm(6).run();
    let agents = text_of(run.path("out/x_agent_info.csv"));
    let types = Vec::from_iter(agents.lines().skip(1).map(|row| row.split(',').nth(2).unwrap()));
    assert_eq!(types, [r#""CPU""#, r#""GPU""#]);
    assert_contains(&agents, "gfx90a");
}
