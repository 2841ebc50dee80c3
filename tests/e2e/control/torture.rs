//! Starts and stops captures again and again, under threads that launch kernels, forks and kills.

use super::*;
use rocprof_control::{Capture, RunningJob, Scope};
use rocprof_trace::{Process, Trace};
use std::time::Duration;

const CAPTURES: u64 = 10_000;
/// Memory is compared from this capture on, when all that is made once has been made.
const WARM: u64 = 1000;
/// One capture in so many is of the whole directory, which children join, and is read.
const THOROUGH: u64 = 50;

/// Returns a process's resident kibibytes, mappings and descriptors.
fn footprint(pid: u32) -> [usize; 3] {
    let read = |name: &str| std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
    let status = read("status");
    let kibibytes = |key: &str| -> usize {
        let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        line.trim().trim_end_matches(" kB").parse().unwrap()
    };
    let descriptors = entries(Path::new(&format!("/proc/{pid}/fd")), "").len();
    [kibibytes("RssAnon:") + kibibytes("RssShmem:"), read("maps").lines().count(), descriptors]
}

/// Makes one capture, which lasts for up to a few milliseconds. Returns its number of records.
fn capture(job: &Service, number: u64) -> u64 {
    let is_thorough = number.is_multiple_of(THOROUGH);
    let scope = if is_thorough {
        Scope::Directory(job.path("trace"))
    } else {
        Scope::Process(job.pid(), None)
    };
    let capture = Capture { id: number * 1000, ..Capture::default() };
    let (running, started) = RunningJob::find(scope).unwrap().start(capture, None).unwrap();
    std::thread::sleep(Duration::from_micros(if is_thorough { 30_000 } else { number % 7 * 100 }));
    let (_, stopped) = running.stop().unwrap();
    assert!(
        started.silent.is_empty() && stopped.silent.is_empty() && stopped.dropped == 0,
        "{number}"
    );
    for directory in &stopped.captures {
        rocprof_trace::fold_dead(directory, None);
        if is_thorough && directory.exists() {
            let stored: u64 = Trace::open(directory)
                .unwrap()
                .processes
                .iter()
                .map(Process::finished_events)
                .sum();
            assert!(stored > 0 || stopped.records < 50, "{number}: {stored} {}", stopped.records);
        }
        let _ = std::fs::remove_dir_all(directory);
    }
    stopped.records
}

fn tortured() -> Service {
    on_standby(Job::new("torture_captures").rocm(7))
        .unset("SIMGPU_LOG")
        .env("ROCPROF_RING_SIZE", "64K")
        .serve()
}

#[test]
fn ten_thousand_captures_do_no_harm_and_take_no_more_memory_than_a_thousand() {
    let mut job = tortured();
    let mut records: u64 = (1..=WARM).map(|number| capture(&job, number)).sum();
    let before = footprint(job.pid());
    records += (WARM + 1..=CAPTURES).map(|number| capture(&job, number)).sum::<u64>();
    let after = footprint(job.pid());
    println!("{records} records; KiB, mappings and descriptors went from {before:?} to {after:?}");
    assert!(records > CAPTURES);
    assert!(
        after
            .into_iter()
            .zip(before)
            .zip([1024, 8, 2])
            .all(|((after, before), slack)| after <= before + slack)
    );
    job.ask("end");
    assert_eq!(job.finish().messages(), [""; 0]);
}

#[test]
fn a_kill_at_any_moment_leaves_captures_that_open_and_no_command_waiting() {
    for seed in 0..10 {
        let mut job = tortured();
        let scope = || Scope::Directory(job.path("trace"));
        std::thread::scope(|threads| {
            threads.spawn(|| {
                std::thread::sleep(Duration::from_micros(100_000 + seed * 7919));
                job.signal(libc::SIGKILL);
            });
            for number in 1.. {
                let Ok(running) = RunningJob::find(scope()) else { break };
                let capture = Capture { id: number * 1000, ..Capture::default() };
                assert!(
                    running.start(capture, None).unwrap().0.stop().unwrap().1.silent.is_empty()
                );
            }
        });
        assert_eq!((job.wait().success(), &*job.stderr()), (false, ""));
        for directory in captures(&job).iter().filter(|it| !entries(it, "").is_empty()) {
            summary_of(directory);
        }
    }
}
