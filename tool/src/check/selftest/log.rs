//! The log in which a workload reports to the selftest, with a line of JSON for each entry.

use rocprof_record::Kind;
use serde::{Deserialize, Serialize};

/// A start and an end, in nanoseconds of `CLOCK_BOOTTIME`.
pub(super) type Times = [u64; 2];

#[derive(Serialize, Deserialize)]
pub(super) enum Entry {
    /// What the workload does next, in case it never gets further.
    Step(String),
    Gpu(Gpu),
    Work(Work),
    /// A HIP function that gives a GPU work, and the host's times around that work.
    Call(String, Times),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Gpu {
    pub(super) node: u64,
    pub(super) description: String,
    pub(super) has_kernel: bool,
}

/// A kernel or a copy.
#[derive(Serialize, Deserialize)]
pub(super) struct Work {
    pub(super) identity: Identity,
    /// The runtime's times for its completion signal, if it had one.
    pub(super) own: Option<Times>,
    /// The runtime's times for barriers before and after it. The tracer touches neither.
    pub(super) barriers: Option<Times>,
    /// The host's times, from before it could start to after its end.
    pub(super) host: Times,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Identity {
    Kernel { node: u64, name: String, grid: u64 },
    Copy { node: u64, is_upload: bool, bytes: u64 },
}

impl Identity {
    /// Returns its kind, and its GPU's node.
    pub(super) fn class(&self) -> (Kind, u64) {
        match *self {
            Self::Kernel { node, .. } => (Kind::Kernel, node),
            Self::Copy { node, .. } => (Kind::Copy, node),
        }
    }
}

impl Entry {
    pub(super) fn print(self) {
        println!("{}", serde_json::to_string(&self).unwrap_or_default());
    }

    /// Returns the entries in a workload's output. Other lines are skipped, since a runtime may
    /// print its own.
    pub(super) fn all_in(output: &str) -> Vec<Self> {
        output.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

pub(super) fn step(what: impl Into<String>) {
    Entry::Step(what.into()).print();
}

/// Runs `work`, and returns its result with the host's times around it.
pub(super) fn timed<T>(work: impl FnOnce() -> T) -> (T, Times) {
    let now = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for writing.
        unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    let start = now();
    (work(), [start, now()])
}
