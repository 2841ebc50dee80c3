//! Faults that are planted in programs on the real Open MPI and MPICH.

use super::*;
use rocprof_trace::Trace;
use std::time::Duration;

/// Returns each rank's time in `MPI_Allreduce` by its own clock.
fn own_times(run: &Run) -> [u64; 2] {
    [0, 1].map(|rank| {
        let prefix = format!("rank {rank} allreduce ");
        let line = run.stdout.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap();
        line.split(' ').next().unwrap().parse().unwrap()
    })
}

#[test]
fn the_slow_rank_and_the_time_lost_to_it_agree_with_the_programs_clock() {
    for (mpi, slow) in [(MpiAbi::OpenMpi, 1), (MpiAbi::Mpich, 0)] {
        let run = mpi_job(mpi, 2, &format!("mpi_planted slow={slow}")).run();
        let (answers, own) = (answers_of(&run), own_times(&run));
        let communication = &answers["communication"];
        let late = list(&communication["late_ranks"]["rows"]);
        assert_eq!(late[0]["rank"], slow);
        assert_eq!(late[0]["meanwhile"][0]["name"], "load data");
        assert_eq!(communication["collectives"]["rows"][0]["count"], 10);

        // The program's readings also have whatever delayed it just outside the calls.
        let outside = (own[0] + own[1]).abs_diff(number(&communication["time_ns"]));
        assert!(outside < (own[0] + own[1]) / 4, "{own:?} {communication:#}");
        let won_back = late.get(1).map_or(0, |other| number(&other["lost_ns"]));
        assert_within(outside + MS, &late[0]["lost_ns"], own[1 - slow] - own[slow] + won_back);
    }
}

#[test]
fn samples_name_the_function_in_which_the_late_rank_was() {
    let (launcher, program) = (executable(), MpiAbi::OpenMpi.path("mpi_planted"));
    let line = format!("{} --sample=500 -d trace -f none -- {program} slow=1", launcher.display());
    let answers = answers_of(&mpi_job(MpiAbi::OpenMpi, 2, &line).untraced().run());
    let late = &answers["communication"]["late_ranks"]["rows"][0];
    let is_sleep = |it: &&Value| it["function"].as_str().is_some_and(|name| name.contains("sleep"));
    let sleep = list(&late["sampled"]).iter().find(is_sleep).unwrap_or_else(|| panic!("{late:#}"));
    assert_eq!([&sleep["state"], &sleep["caller"]], ["blocked", "main"]);
}

/// Runs a job until `status` has all those lines, and kills its ranks. Requires that `status` then
/// gives the same cause, and returns how many of their records the ranks' traces no longer have.
fn assert_hangs(job: Job, lines: &[&str]) -> u64 {
    let directory = tempfile::tempdir().unwrap();
    let (path, job) =
        (directory.path(), job.env("ROCPROF_OUTPUT_PATH", directory.path().display()));
    let running = std::thread::spawn(|| job.run_to_any_end());
    let mut status = String::new();
    while !lines.iter().all(|line| status.contains(line)) {
        assert!(!running.is_finished(), "no {lines:#?} in:\n{status}");
        std::thread::sleep(Duration::from_millis(150));
        status = tool(&[&"status", &path]).1;
    }
    // A killed process is known to have run only up to its last heartbeat, so let it leave more.
    std::thread::sleep(Duration::from_millis(500));
    let trace = Trace::open(path).unwrap();
    for process in &trace.processes {
        // SAFETY: it is a rank of the job above.
        unsafe { libc::kill(process.metadata.pid as i32, libc::SIGKILL) };
    }
    running.join().unwrap();
    assert_contains(&status_of(path), &lines[0].replace("has not", "never"));
    trace.processes.iter().map(|process| process.metadata.earlier_events).sum()
}

fn planted(mpi: MpiAbi, ranks: u32, fault: &str) -> Job {
    mpi_job(mpi, ranks, &format!("mpi_planted stay {fault}"))
}

#[test]
fn a_missing_call_names_its_rank_and_the_range_that_it_is_in() {
    let lines = [
        "cause: rank 1 has not entered MPI_Allreduce (collective 6 of MPI_COMM_WORLD), in which rank 0 has waited",
        "\n  rank 1: in range step > range load data\n",
    ];
    assert_hangs(planted(MpiAbi::OpenMpi, 2, "missing=1"), &lines);
}

#[test]
fn a_mismatched_size_is_found_with_only_totals() {
    let lines = [
        "cause: ranks gave different sizes for collective 6 of MPI_COMM_WORLD",
        "rank 0: MPI_Allreduce of 8,192 bytes",
        "rank 1: MPI_Allreduce of 4,096 bytes",
    ];
    assert_hangs(planted(MpiAbi::Mpich, 2, "mismatch=1").env("ROCPROF_TOTALS_ONLY", 1), &lines);
}

#[test]
fn a_cycle_is_found_among_blocking_receives_and_among_polling_loops() {
    for (mpi, fault) in [(MpiAbi::Mpich, "cycle"), (MpiAbi::OpenMpi, "polling")] {
        let lines = ["cause: a cycle of waits among ranks 0-1", "a message from rank 0 with tag 7"];
        assert_hangs(planted(mpi, 2, fault), &lines);
    }
}

#[test]
fn a_collective_is_known_to_have_been_entered_after_its_record_has_gone() {
    for (name, value) in [("ROCPROF_KEEP_LAST", "1M"), ("ROCPROF_TOTALS_ONLY", "1")] {
        let lines = [
            "cause: rank 2 has not entered",
            "rank 1: in range idle",
            "rank 2: in range checkpoint",
        ];
        let gone =
            assert_hangs(mpi_job(MpiAbi::OpenMpi, 3, "mpi_long_hang").env(name, value), &lines);
        assert!(gone > 100_000, "{gone}");
    }
}
