//! Starts, stops and looks at jobs from outside, while they run.

mod attach;
mod captures;
mod guards;
mod live;
mod snapshots;
mod steps;
mod torture;

pub use captures::assert_kernels_between;

use crate::harness::*;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Returns a job that does what it is asked. `tests/programs/hip_service.hip` lists the requests.
fn service(rocm: u32) -> Job {
    Job::new(&format!("hip_service_{rocm}")).rocm(rocm)
}

fn on_standby(job: Job) -> Job {
    job.env("ROCPROF_STANDBY", 1)
}

/// Returns the entries of a directory whose names begin so, sorted.
fn entries(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = directory.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let has_prefix =
        |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with(prefix);
    let mut found = Vec::from_iter(all.filter(has_prefix));
    found.sort();
    found
}

/// Returns the directories of a job's captures, with the oldest first.
fn captures(service: &Service) -> Vec<PathBuf> {
    entries(&service.path("trace"), "capture-")
}

fn last_capture(service: &Service) -> Timeline {
    Timeline::export(captures(service).last().unwrap())
}

/// Returns how often a trace has the kernels `first` and `second`. It must have no other.
#[track_caller]
fn kernel_counts(timeline: &Timeline) -> [usize; 2] {
    let mut counts: BTreeMap<&str, usize> = timeline.counts("kernel");
    counts.retain(|name, _| !name.contains("rocclr"));
    let mut take =
        |part: &str| counts.extract_if(.., |name, _| name.contains(part)).map(|it| it.1).sum();
    let found = [take("first"), take("second")];
    assert!(counts.is_empty(), "{counts:?}");
    found
}

/// Returns the time on the clock of traces and of the simulator's log.
fn now() -> u64 {
    rocprof_trace::boottime().0
}

/// Returns the names of the library's threads in a process.
fn our_threads(pid: u32) -> Vec<String> {
    let threads = entries(Path::new(&format!("/proc/{pid}/task")), "");
    let names =
        threads.iter().filter_map(|thread| std::fs::read_to_string(thread.join("comm")).ok());
    names.filter(|name| name.starts_with("rocprof")).collect()
}

/// Waits until both ranks of a program with the argument `gate=N` have finished that step.
fn wait_at_gate(job: &Service, step: u32) {
    wait_until(|| (0..2).all(|rank| job.path(&format!("at.{step}.{rank}")).exists()));
}

fn open_gate(job: &Service, step: u32) {
    std::fs::write(job.path(&format!("go.{step}")), "").unwrap();
}
