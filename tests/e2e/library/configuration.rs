//! The environment variables, and what happens with none.

use crate::harness::*;

fn with_defaults(line: &str) -> Job {
    Job::new(line).unset("ROCPROF_OUTPUT_PATH").unset("ROCPROF_OUTPUT_FORMAT")
}

#[test]
fn with_nothing_set_there_is_a_summary_a_trace_and_a_file_for_perfetto() {
    let run = with_defaults("omp_everything").run();
    let [directory] = &run.files(".")[..] else { panic!("{:?}", run.files(".")) };
    let [export, trace] = &run.files(directory.to_str().unwrap())[..] else { panic!() };
    assert_eq!(trace.extension().unwrap(), "rptrace");
    let exported = tempfile::NamedTempFile::new().unwrap();
    assert!(tool(&[&"export", trace, &"-o", &exported.path()]).0.success());
    assert_eq!(export.extension().unwrap(), "pftrace");
    assert!(std::fs::read(export).unwrap() == std::fs::read(exported).unwrap());

    let parts = [
        " 0 dropped",
        "attached: ompt",
        "not seen: hsa",
        "  solve\n",
        "omp_parallel at omp_everything.c:",
    ];
    parts.iter().for_each(|part| assert_contains(&run.stderr, part));
    assert_contains(&run.stderr, export.file_name().unwrap().to_str().unwrap());

    // The command, reading the files, comes to the same summary.
    let (_, summary, _) = tool(&[&"summary", directory, &"--top", &"5"]);
    assert_contains(&run.stderr, summary.split("  trace: ").next().unwrap());
}

#[test]
fn each_run_has_a_directory_of_its_own_that_its_children_share() {
    let script = format!(
        "for i in 1 2; do LD_PRELOAD={} {} >/dev/null; done",
        library().display(),
        built("fork_exec").display()
    );
    let run = Job::of(&["/bin/sh", "-c", &script]).untraced().unset("ROCPROF_OUTPUT_PATH").run();
    let files: Vec<usize> =
        run.files(".").iter().map(|directory| directory.read_dir().unwrap().count()).collect();
    assert_eq!(files, [11, 11]);
}

#[test]
fn kinds_and_patterns_select_what_is_traced() {
    let everything = || Job::new("omp_everything");
    let timeline = everything().env("ROCPROF_TRACE", "marker").run().timeline();
    assert_eq!((timeline.of_kind("marker").len(), timeline.of_kind("ompt").len()), (1, 0));

    let narrowed = everything()
        .env("ROCPROF_INCLUDE", "omp_parallel,omp_lock_*")
        .env("ROCPROF_EXCLUDE", "*destroy");
    let timeline = narrowed.run().timeline();
    let expected =
        [("omp_lock_init (lock)", 1), ("omp_lock_init (nest_lock)", 1), ("omp_parallel", 2)];
    assert_eq!((timeline.counts("ompt"), timeline.of_kind("marker").len()), (expected.into(), 1));
}

#[test]
fn the_tracer_runs_only_when_it_is_asked_for() {
    // It is linked with us.
    let job = || Job::new("roctx_habits sigchld");
    for idle in [
        job().env("ROCPROF_TRACE", "none"),
        job().untraced(),
        job().env("ROCP_TOOL_LIBRARIES", built("libnamed_a.so").display()),
    ] {
        let run = idle.run();
        assert_eq!((run.files("."), &*run.stderr), (Vec::new(), ""));
    }
    job().untraced().env("ROCPROF_TRACE", "marker").run().timeline().only("after");
}

#[test]
fn a_bad_value_gets_one_line_and_the_program_is_traced_all_the_same() {
    for (variable, value, valid) in [
        (
            "ROCPROF_TRACE",
            "kernal",
            "hsa, hip, rccl, mpi, kernel, copy, memory, graph, ompt, marker, scratch, torch, default, all, none",
        ),
        ("ROCPROF_OUTPUT_FORMAT", "xml\nyaml", "omnitrace, none"),
        ("ROCPROF_MAX_SIZE", "-4G", "64K or more"),
        ("ROCPROF_RING_SIZE", "12", "64K to 1G"),
        ("ROCPROF_RING_POLICY", "maybe", "lossless, drop"),
        ("ROCPROF_KERNEL_NAMES", "short", "full, truncated, mangled"),
        ("ROCPROF_LOG", "loud", "off, error, warn, info, debug"),
        ("ROCPROF_INCLUDE", "hsa_nothing*", "hsa_signal_*"),
        ("ROCPROF_EXCLUDE", "[", "hsa_signal_*"),
    ] {
        // The shell loads the library too.
        let script = format!("{}; true", built("roctx_lifetime").display());
        let run = Job::of(&["/bin/bash", "-c", &script]).env(variable, value).run();
        let [complaint, _summary, ..] = run.messages()[..] else { panic!("{}", run.stderr) };
        assert!(complaint.starts_with(variable) && complaint.contains(valid), "{complaint}");
        assert_eq!(run.stderr.matches(complaint).count(), 1);
        run.timeline().only("whole life");
    }
}

#[test]
fn a_directory_that_cannot_be_made_is_named_and_the_loss_counted() {
    let run = Job::new("roctx_lifetime").env("ROCPROF_OUTPUT_PATH", "/dev/null/trace").run();
    assert_contains(
        run.messages()[0],
        "cannot write a trace in /dev/null/trace (ROCPROF_OUTPUT_PATH): Not a directory",
    );
    assert_contains(run.messages()[1], "0 records, 2 dropped");
}

#[test]
fn the_excess_over_the_size_cap_is_counted() {
    let run = Job::new("roctx_loop 200000").env("ROCPROF_MAX_SIZE", "200K").run();
    assert!(run.files("trace")[0].metadata().unwrap().len() <= 200 << 10);
    let timeline = run.timeline();
    let stored = timeline.of_kind("marker").len() as u64;
    assert!(stored > 10_000 && timeline.dropped() > 0);
    assert_eq!(stored + timeline.dropped(), 200_001);
    assert_contains(&run.summary(), "ROCPROF_MAX_SIZE");
}

#[test]
fn a_full_ring_waits_or_drops_and_counts() {
    // On one core, under the batch policy, the drain's wake-up does not preempt the thread that
    // fills a ring, and that takes a small part of a time slice.
    let program = built("roctx_loop").display().to_string();
    for (policy, drops) in [("lossless", false), ("drop", true)] {
        let job = Job::new(&format!("/usr/bin/taskset -c 0 chrt --batch 0 {program} 50000 8"));
        let timeline =
            job.env("ROCPROF_RING_SIZE", "64K").env("ROCPROF_RING_POLICY", policy).run().timeline();
        assert_eq!(timeline.of_kind("marker").len() as u64 + timeline.dropped(), 400_001);
        assert_eq!(timeline.dropped() > 0, drops, "{policy}");
    }
}

#[test]
fn the_log_level_adds_diagnostics_or_takes_the_summary_away() {
    assert_contains(&Job::new("roctx_lifetime").env("ROCPROF_LOG", "info").run().stderr, "[INFO ");
    let quiet = Job::new("roctx_lifetime").env("ROCPROF_LOG", "off").run();
    assert_eq!(quiet.stderr, "");
    quiet.timeline().only("whole life");
}

#[test]
fn under_mpi_only_rank_0_prints_and_gives_the_command_that_exports() {
    let rank = |rank| {
        Job::new("roctx_lifetime").unset("ROCPROF_OUTPUT_FORMAT").env("PMIX_RANK", rank).run()
    };
    assert_eq!(rank(1).stderr, "");
    let run = rank(0);
    assert_eq!(run.files("trace").len(), 1);
    let line = run.stderr.split_once("for Perfetto, run: ").unwrap().1;
    output_of(std::process::Command::new("sh").args(["-c", line]).current_dir(run.path(".")));
    assert!(run.path("trace_results.pftrace").metadata().unwrap().len() > 100);
}
