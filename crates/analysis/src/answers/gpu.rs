//! The use of each GPU, its gaps, and the latency of launches.

use super::{SampledTime, Times};
use crate::Section;
use serde::Serialize;

/// One process's use of one GPU, from its first work there to its last.
#[derive(Serialize)]
pub struct Gpu {
    /// An index into [`Answers::processes`](super::Answers::processes).
    pub process: usize,
    pub name: String,
    pub start_ns: u64,
    pub busy_ns: u64,
    pub idle_ns: u64,
    /// The time that is neither, because work may have run that the trace does not have.
    pub not_collected_ns: u64,
    /// Whether `idle_ns`, `starved_ns` and `overlap_ns` say anything about the program. If not, the
    /// first two are zero.
    pub knows_idle_time: bool,
    /// The idle time before the next work was launched.
    pub starved_ns: u64,
    /// The time in which at least one kernel ran. The next two are the same for copies, and for
    /// both at once.
    pub kernels_ns: u64,
    pub copies_ns: u64,
    pub overlap_ns: u64,
}

/// A stretch in which a GPU had no work of the process.
#[derive(Serialize)]
pub struct Gap {
    pub process: usize,
    pub gpu: String,
    pub start_ns: u64,
    pub length_ns: u64,
    pub starved_ns: u64,
    /// The name of the work that ended the gap. `thread` launched that work.
    pub before: String,
    pub thread: u32,
    /// What that thread did meanwhile, the longest first.
    pub host: Vec<Activity>,
    /// The same by that thread's samples, if it was sampled.
    pub sampled: Vec<SampledTime>,
}

/// One thing that a thread did during a gap.
#[derive(Serialize)]
pub struct Activity {
    pub section: Section,
    pub name: String,
    pub count: u64,
    /// Its time within the gap, less that of nested activities of the same sort.
    pub time_ns: u64,
}

/// The times from a kernel's submission to its start.
#[derive(Serialize)]
pub struct LaunchLatency {
    pub all: Times,
    /// The times of only those kernels that had no work ahead of them.
    pub on_idle_gpu: Times,
}
