//! Programs that break profilers. Each must run unharmed, with every record stored or counted.

use crate::harness::*;
use std::collections::BTreeMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

const RUNS: usize = 3;

/// Returns how many ROCTx calls of each process had returned, by its own count.
fn calls_made(run: &Run) -> BTreeMap<u64, u64> {
    let lines = run
        .stderr
        .lines()
        .filter_map(|line| serde_json::from_str::<BTreeMap<String, u64>>(line).ok());
    lines.map(|line| (line["pid"], line["emitted"])).collect()
}

/// Returns how many of a process's calls the trace accounts for. Only marks are dropped here.
fn calls_accounted(timeline: &Timeline, pid: u64) -> u64 {
    let markers = timeline.of_kind("marker").into_iter().filter(|event| event.pid == pid);
    let stored: u64 =
        markers.map(|event| if event.ph == "X" && !event.is_unfinished() { 2 } else { 1 }).sum();
    let facts = timeline.named("process_facts").into_iter().filter(|facts| facts.pid == pid);
    stored + facts.map(|facts| facts.number("dropped")).sum::<u64>()
}

enum Calls {
    /// All are in the trace, but for this many ends that had no beginning.
    Unmatched(u64),
    /// Threads go on after the count is printed.
    AtLeast,
}

fn check(program: &str, status: ExitStatus, checksum: u64, calls: Calls) {
    for _ in 0..RUNS {
        // With the export at exit, as a user has it.
        let run = Job::new(program).unset("ROCPROF_OUTPUT_FORMAT").run_to_any_end();
        assert_eq!(
            (run.status.code(), run.status.signal()),
            (status.code(), status.signal()),
            "{}",
            run.stderr
        );
        assert_eq!(run.stdout.lines().last(), Some(&*format!("checksum {checksum}")));
        assert!(run.stdout.lines().all(|line| line.starts_with("checksum ")));

        let (timeline, made) = (run.timeline(), calls_made(&run));
        assert!(!made.is_empty());
        for (pid, made) in made {
            let accounted = calls_accounted(&timeline, pid);
            match calls {
                Calls::Unmatched(unmatched) => assert_eq!(accounted + unmatched, made),
                Calls::AtLeast => assert!(accounted >= made, "{accounted} of {made}"),
            }
        }
        let mut ids: Vec<_> = timeline
            .of_kind("marker")
            .iter()
            .map(|event| (event.pid, event.correlation_id()))
            .collect();
        ids.sort_unstable();
        assert!(ids.windows(2).all(|pair| pair[0] != pair[1]), "a record is there twice");
        assert!(timeline.dropped() == 0 || program == "signal_marker");
    }
}

fn exit(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code << 8)
}

fn signal(number: i32) -> ExitStatus {
    ExitStatus::from_raw(number)
}

const ALL: Calls = Calls::Unmatched(0);

macro_rules! cases {
    ($($test:ident: $program:literal, $status:expr, $checksum:literal, $calls:expr;)*) => {$(
        #[test]
        fn $test() {
            check($program, $status, $checksum, $calls);
        }
    )*};
}

cases! {
    exit_from_a_worker: "exit_from_worker", exit(7), 5050, Calls::AtLeast;
    exit_from_an_openmp_worker: "omp_exit_from_worker", exit(7), 5050, ALL;
    threads_outlive_main: "detached_at_exit", exit(0), 5050, Calls::AtLeast;
    a_team_outlives_main: "omp_detached_at_exit", exit(0), 5050, ALL;
    fork_from_a_quiet_parent: "fork_child quiet", exit(0), 5050, ALL;
    fork_from_a_busy_parent: "fork_child busy", exit(0), 5050, ALL;
    fork_between_regions: "omp_fork_child", exit(0), 20201, ALL;
    fork_and_exec: "fork_exec", exit(0), 55550, ALL;
    death_by_underscore_exit: "sudden_death _exit", exit(5), 3126250, ALL;
    death_by_sigkill: "sudden_death kill", signal(libc::SIGKILL), 3126250, ALL;
    death_by_sigterm: "sudden_death term", signal(libc::SIGTERM), 3126250, ALL;
    death_by_sigsegv: "sudden_death segv", signal(libc::SIGSEGV), 3126250, ALL;
    death_by_abort: "sudden_death abort", signal(libc::SIGABRT), 3126250, ALL;
    markers_in_atexit: "late_markers atexit", exit(0), 5050, ALL;
    markers_in_a_static_destructor: "late_markers static", exit(0), 5050, ALL;
    markers_in_an_elf_destructor: "late_markers fini", exit(0), 5050, ALL;
    markers_in_a_key_destructor: "late_markers thread_key", exit(0), 5050, ALL;
    pops_with_no_push: "unbalanced pop", exit(0), 210, Calls::Unmatched(100);
    pushes_with_no_pop: "unbalanced push", exit(0), 5060, ALL;
    stops_of_unknown_ranges: "unbalanced stop", exit(0), 110, Calls::Unmatched(200);
    null_text: "odd_strings null", exit(0), 50, ALL;
    huge_text: "odd_strings huge", exit(0), 50, ALL;
    binary_text: "odd_strings bytes", exit(0), 50, ALL;
    short_threads: "short_threads", exit(0), 30000, ALL;
    tied_tasks: "omp_tasks tied", exit(0), 20100, ALL;
    untied_tasks: "omp_tasks untied", exit(0), 20100, ALL;
    tasks_fulfilled_early: "omp_tasks detach_early", exit(0), 20100, ALL;
    tasks_fulfilled_late: "omp_tasks detach_late", exit(0), 20100, ALL;
    cancelled_tasks: "omp_tasks cancel", exit(0), 20100, ALL;
    taskwait_on_a_dependence: "omp_tasks taskwait_depend", exit(0), 20100, ALL;
    nested_regions: "omp_nested", exit(0), 1920, ALL;
    markers_in_a_signal_handler: "signal_marker", exit(0), 5050, ALL;
}

#[test]
fn a_kill_at_any_moment_leaves_each_record_once() {
    for delay in [0, 300, 1000, 3000, 7000, 20_000] {
        let run = Job::new(&format!("roctx_numbered 1000000000 {delay}")).run_to_any_end();
        assert_eq!(run.status.signal(), Some(libc::SIGKILL));
        let timeline = run.timeline();
        for (thread, returned) in run.stdout.split_whitespace().enumerate() {
            let prefix = format!("{thread} ");
            let marks = timeline.of_kind("marker");
            let mut numbers: Vec<usize> = marks
                .iter()
                .filter_map(|mark| mark.name.strip_prefix(&prefix)?.parse().ok())
                .collect();
            numbers.sort_unstable();
            assert!(numbers.len() >= returned.parse().unwrap());
            assert!(numbers.iter().copied().eq(0..numbers.len()), "a gap, or a record twice");
        }
        assert_eq!(
            timeline.named("marking").iter().map(|range| range.is_unfinished()).collect::<Vec<_>>(),
            [true; 2]
        );
        assert_contains(&run.summary(), "died");
    }
}

#[test]
fn the_habits_of_programs_do_no_harm() {
    for habit in ["pthread_exit", "descriptors", "sigchld", "straggler"] {
        let run = Job::of(&["roctx_habits", habit]).env("ROCPROF_OUTPUT_FORMAT", "chrome").run();
        assert_eq!(
            run.timeline().counts("marker"),
            [("after", 1), ("before", 1)].into(),
            "{habit}"
        );
        assert!(habit != "descriptors" || std::fs::read(run.path("data")).unwrap().is_empty());
    }
}

#[test]
fn an_exit_that_cannot_allocate_still_ends_with_its_output_and_its_trace() {
    let run = Job::new("roctx_habits exit_in_malloc").run();
    assert_eq!(run.stdout, "buffered\n");
    assert_eq!(run.timeline().counts("marker"), [("after", 1), ("before", 1)].into());
}

#[test]
fn markers_in_another_librarys_fork_handlers_are_counted_and_spoil_nothing() {
    let timeline = Job::new("roctx_lifetime fork").run().timeline();
    assert_eq!(timeline.counts("marker"), [("last destructor", 2), ("whole life", 2)].into());
    assert_eq!(timeline.dropped(), 3);
}

#[test]
fn a_closed_stderr_raises_no_sigpipe() {
    let directory = tempfile::tempdir().unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(built("roctx_lifetime"));
    assert!(
        command
            .env("LD_PRELOAD", library())
            .current_dir(&directory)
            .stderr(writer)
            .status()
            .unwrap()
            .success()
    );
    Timeline::export(directory.path()).only("whole life");
}

#[test]
fn a_file_size_limit_costs_records_and_not_the_program() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(built("roctx_loop"));
    command
        .arg("100000")
        .env("LD_PRELOAD", library())
        .env("ROCPROF_OUTPUT_FORMAT", "none")
        .current_dir(&directory);
    let limit = libc::rlimit { rlim_cur: 100_000, rlim_max: 100_000 };
    // SAFETY: `setrlimit` is safe between `fork` and `exec`.
    unsafe { command.pre_exec(move || Ok(_ = libc::setrlimit(libc::RLIMIT_FSIZE, &limit))) };
    let (status, _, stderr) = execute(&mut command);
    assert!(status.success(), "{status}");
    assert_contains(&stderr, "File too large");
    let timeline = Timeline::export(directory.path());
    assert!(timeline.dropped() > 0);
    assert_eq!(timeline.of_kind("marker").len() as u64 + timeline.dropped(), 100_001);
}
