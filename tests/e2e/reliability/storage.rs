//! Slow storage, small shared memory, and the live files of processes that have ended.

use super::accounting::{LiveFiles, ProgramCounts, Stored};
use crate::harness::*;
use rocprof_record::Loss;
use rocprof_trace::{Fate, Trace, fold_dead};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// As in `torture_storage.c`.
const WORKERS: usize = 200;
/// An eighth of Docker's 64 MiB.
const SHARE_KIB: u64 = 8 << 10;

fn with_slow_storage() -> String {
    format!("{} {}", library().display(), built("libslow_storage.so").display())
}

fn on_a_file_server(scenario: &str) -> Job {
    Job::new(&format!("torture_storage {scenario}")).env("LD_PRELOAD", with_slow_storage())
}

/// Runs it with Docker's 64 MiB of `/dev/shm`, and then `afterwards`, in which `$0` is the command.
/// The live file goes in `/dev/shm`, and what is left there is listed in the file `left`.
fn in_a_container(scenario: &str, afterwards: &str) -> Run {
    let (program, preload) = (built("torture_storage"), with_slow_storage());
    let script = format!(
        "mount -t tmpfs -o size=64m shm /dev/shm || exit; LD_PRELOAD='{preload}' {} {scenario}
         status=$?; {afterwards}; ls /dev/shm > left; exit $status",
        program.display()
    );
    let command = executable().display().to_string();
    let words = ["/usr/bin/unshare", "--map-root-user", "--mount", "sh", "-c", &script, &command];
    Job::of(&words).untraced().run_to_any_end()
}

fn shared_memory_kib(run: &Run) -> u64 {
    let line = run.stdout.lines().find_map(|line| line.strip_suffix(" KiB"));
    line.unwrap_or_else(|| panic!("{}: {}", run.status, run.stderr)).parse().unwrap()
}

#[track_caller]
fn assert_shared_memory_is_empty(run: &Run) {
    assert_eq!(std::fs::read_to_string(run.path("left")).unwrap(), "");
}

/// Checks that every record is stored once or counted.
#[track_caller]
fn balanced(run: &Run) -> (ProgramCounts, Stored) {
    let counts = ProgramCounts::read(&run.path("."));
    let stored = Stored::read(&run.path("."), &counts).expect("there is no trace");
    stored.assert_balances(&counts);
    (counts, stored)
}

#[track_caller]
fn whole(run: &Run) -> Stored {
    let (counts, stored) = balanced(run);
    stored.assert_complete(&counts);
    stored
}

fn live_files(run: &Run) -> Vec<PathBuf> {
    let beside = run.files("trace").into_iter().filter(|it| it.extension().unwrap() != "rptrace");
    let in_shared_memory = LiveFiles::named_in(&run.path("trace"));
    beside.chain(in_shared_memory.into_iter().filter(|file| file.exists())).collect()
}

fn losses(run: &Run, loss: Loss) -> u64 {
    Trace::open(&run.path("trace")).unwrap().processes[0].catalog.losses.of(loss)
}

#[test]
fn an_outage_holds_no_thread_up_and_loses_nothing_even_at_the_first_record() {
    for seed in 0..2 {
        let run = on_a_file_server(&format!("outage {seed}")).run();
        assert_eq!(whole(&run).fates, [Fate::Exited]);
        assert_eq!(live_files(&run), Vec::<PathBuf>::new());
    }
}

#[test]
fn past_the_bound_of_the_backlog_records_are_counted_and_later_ones_keep_their_names() {
    let run = on_a_file_server("name_from_an_outage 1").env("ROCPROF_BACKLOG_SIZE", "1M").run();
    let (_, stored) = balanced(&run);
    assert!(stored.dropped > 0 && stored.dropped == losses(&run, Loss::BacklogFull));
    assert_eq!(run.timeline().named("named in the outage").len(), 1);
    assert_contains(&run.summary(), "storage was too slow");
}

#[test]
fn records_that_wait_for_storage_survive_a_kill_and_are_folded_into_the_trace() {
    for seed in 0..4 {
        let run = on_a_file_server(&format!("killed_in_an_outage {seed}")).run_to_any_end();
        // With an even seed, there is no trace file until the live file is folded.
        let status = || tool(&[&"status", &run.path("trace")]).1;
        let before = (seed % 2 == 1).then(|| (whole(&run).numbers, status()));
        fold_dead(&run.path("trace"), None);
        assert_eq!(live_files(&run), Vec::<PathBuf>::new());
        let stored = whole(&run);
        assert_eq!((stored.working, &stored.fates[..]), (1, &[Fate::Died][..]));
        assert!(before.is_none_or(|before| before == (stored.numbers, status())));
    }
}

#[test]
fn a_backlog_beyond_the_share_of_shared_memory_is_counted_after_a_kill() {
    let afterwards = r#""$0" status trace > before; "$0" summary trace > /dev/null"#;
    let run = in_a_container("killed_in_a_long_outage 1", afterwards);
    assert!(shared_memory_kib(&run) <= SHARE_KIB);
    assert_shared_memory_is_empty(&run);
    // The names of the last records were in the part that is lost.
    let (counts, trace) =
        (ProgramCounts::read(&run.path(".")), Trace::open(&run.path("trace")).unwrap());
    let (stored, unwritten) = (trace.processes[0].finished_events(), losses(&run, Loss::Unwritten));
    assert!(stored > 10_000 && unwritten > 0, "{stored} and {unwritten}");
    assert_eq!(stored + unwritten, *counts.produced().start());
    let first_line = |text: String| text.lines().next().unwrap().to_owned();
    let before = std::fs::read_to_string(run.path("before")).unwrap();
    assert_eq!(first_line(before), first_line(tool(&[&"status", &run.path("trace")]).1));
}

#[test]
fn a_large_team_takes_little_shared_memory_and_a_busy_one_no_more_than_the_share() {
    for (records, most_kib) in [(10, 4 << 10), (1000, SHARE_KIB)] {
        let run = in_a_container(&format!("team_then_shared_memory {records}"), ":");
        assert!(run.status.success(), "{}: {}", run.status, run.stderr);
        assert!((1..=most_kib).contains(&shared_memory_kib(&run)), "{}", run.stdout);
        whole(&run);
        assert_shared_memory_is_empty(&run);
    }
}

#[test]
fn workers_that_call_underscore_exit_leave_a_few_kib_and_are_summed_in_one_line() {
    let run = Job::new("torture_storage exiting_workers 0").run();
    assert_eq!(live_files(&run), Vec::<PathBuf>::new());
    assert_eq!(whole(&run).fates, [Fate::Exited; WORKERS]);
    assert!(run.files("trace").iter().all(|file| file.metadata().unwrap().size() < 6 << 10));
    let summary = run.summary();
    assert_contains(&summary, "  200 processes ended without calling exit");
    assert!(!summary.contains("died") && !summary.contains("warning"), "{summary}");
    assert_eq!(tool(&[&"status", &run.path("trace")]).1, "200 processes have exited\n");
}

#[test]
fn a_parent_that_records_nothing_folds_the_live_files_of_its_killed_workers() {
    let beside = Job::new("torture_storage killed_workers 0").run();
    assert_eq!(live_files(&beside), Vec::<PathBuf>::new());
    let in_shared_memory = in_a_container("killed_workers 0", ":");
    assert_shared_memory_is_empty(&in_shared_memory);
    // Each new worker has made room, so that the dead ones never filled the share.
    assert!(shared_memory_kib(&in_shared_memory) < SHARE_KIB / 2);
    for run in [beside, in_shared_memory] {
        assert_eq!(whole(&run).fates, [Fate::Died; WORKERS]);
    }
}

#[test]
fn a_child_of_vfork_does_not_end_its_parents_trace() {
    let run = Job::new("torture_storage exit_after_vfork 0").run();
    whole(&run);
    assert!(!run.summary().contains("without calling exit"));
}

#[test]
fn a_go_program_is_not_said_to_have_died_unless_it_is_known_to_have() {
    let run = Job::new("exits_like_go").run();
    let summary = run.summary();
    assert_contains(&summary, "1 record, 0 dropped");
    assert_contains(&summary, "1 process ended without calling exit");
    assert!(!summary.contains("died"), "{summary}");
    assert_eq!(live_files(&run), Vec::<PathBuf>::new());

    let run = Job::new("exits_like_go kill").run_to_any_end();
    let pid = Trace::open(&run.path("trace")).unwrap().processes[0].metadata.pid;
    fold_dead(&run.path("trace"), Some((pid, run.status)));
    assert_contains(&run.summary(), "died of signal 9");
}

#[test]
fn time_for_which_the_process_is_stopped_drops_nothing_and_a_wait_is_shown() {
    let run = Job::new("torture_storage stopped_while_waiting 0").run();
    whole(&run);
    for summary in [run.summary(), run.stderr] {
        let line = summary.lines().find(|line| line.contains("waited for the profiler: "));
        assert_contains(line.expect(&summary), "s for room in a full ring");
    }
}
