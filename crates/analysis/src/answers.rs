//! The results of an analysis, as plain data. Serialized, they are the JSON that `docs/analysis.md`
//! describes.
//!
//! Times are nanoseconds. A moment counts from the start of the run, on the clock that all its
//! processes share.

use crate::Section;
use rocprof_trace::Status;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Holds everything that the summary and the report show.
#[derive(Serialize)]
pub struct Answers {
    /// The version of the JSON, which rises only when a key is removed or changes its meaning.
    pub format: u32,
    pub findings: Vec<Finding>,
    /// The time from the start of the first event to the end of the last.
    pub elapsed_ns: u64,
    /// How far a median or a p99 can be from the true one, as a share of it.
    pub quantile_error: f64,
    pub sections: BTreeMap<Section, Listing>,
    pub range_tree: Top<RangeRow>,
    pub gpus: Vec<Gpu>,
    pub gaps: Vec<Gap>,
    pub launch_latency: Option<LaunchLatency>,
    pub counters: Option<Counters>,
    pub openmp: OpenMp,
    pub ranks: Option<Ranks>,
    pub overhead: Overhead,
    /// What each process that has not exited had open, as lines that are fit to print.
    pub accounts: Vec<String>,
    pub processes: Vec<ProcessInfo>,
    #[serde(flatten)]
    pub status: Status,
}

impl Answers {
    pub const FORMAT: u32 = 1;
}

/// A likely reason for the run's length, in a sentence.
#[derive(Serialize)]
pub struct Finding {
    pub topic: &'static str,
    /// The share of time that the sentence gives.
    pub share: f64,
    pub text: String,
}

/// The first rows of a longer list.
#[derive(Serialize, Deserialize)]
pub struct Top<T> {
    /// How many rows there are in all.
    pub of: usize,
    pub rows: Vec<T>,
}

impl<T> Top<T> {
    /// Keeps the `limit` items with the greatest keys, and makes a row of each with `describe`.
    pub(crate) fn by<Item, Key: Ord>(
        mut all: Vec<Item>,
        limit: usize,
        key: impl Fn(&Item) -> Key,
        describe: impl FnMut(Item) -> T,
    ) -> Self {
        all.sort_by_key(|item| std::cmp::Reverse(key(item)));
        Self { of: all.len(), rows: all.into_iter().take(limit).map(describe).collect() }
    }
}

/// One section of the summary.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    /// The count over all rows, including those that are not listed. The same goes for `total_ns`.
    pub count: u64,
    pub total_ns: u64,
    #[serde(flatten)]
    pub top: Top<Row>,
}

/// The figures of one kernel, call, range or construct.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    #[serde(flatten)]
    pub times: Times,
    #[serde(flatten, skip_deserializing)]
    pub transfer: Option<Transfer>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub ranks: Option<Spread>,
}

/// The statistics of some durations. A trace that has only totals lacks the optional ones.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Times {
    pub count: u64,
    pub total_ns: u64,
    pub mean_ns: u64,
    pub min_ns: Option<u64>,
    pub median_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: u64,
}

/// The data that the copies of one row moved.
#[derive(Clone, Copy, Serialize)]
pub struct Transfer {
    pub bytes: u64,
    /// The bytes divided by the time for which the copies ran.
    pub bytes_per_second: f64,
}

/// The totals of all pushed ranges that have one path of names. A row comes after its parent's.
#[derive(Serialize)]
pub struct RangeRow {
    pub name: String,
    pub depth: usize,
    pub calls: u64,
    pub unfinished: u64,
    pub inclusive_ns: u64,
    pub exclusive_ns: u64,
    /// The GPU time of the kernels launched in it or in its children. `copies_ns` includes them
    /// too.
    pub kernels_ns: u64,
    pub copies_ns: u64,
}

/// One process's use of one GPU, from its first work there to its last.
#[derive(Serialize)]
pub struct Gpu {
    /// An index into [`Answers::processes`].
    pub process: usize,
    pub name: String,
    pub start_ns: u64,
    pub busy_ns: u64,
    pub idle_ns: u64,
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

/// The hardware counters.
#[derive(Serialize)]
pub struct Counters {
    /// The numbers of the passes, if the program was run again for more counters. All other results
    /// are of the first pass.
    pub passes: Vec<u32>,
    pub columns: Vec<CounterColumn>,
    pub kernels: Top<CountedKernel>,
}

#[derive(Serialize)]
pub struct CounterColumn {
    pub name: String,
    pub description: String,
}

#[derive(Serialize)]
pub struct CountedKernel {
    pub name: String,
    /// The number of dispatches that were counted. `total_ns` is their time.
    pub dispatches: u64,
    pub total_ns: u64,
    pub counters: Vec<CounterFigure>,
}

/// The statistics of a counter over the dispatches that have a value. They are `None` if no
/// dispatch has one.
#[derive(Serialize)]
pub struct CounterFigure {
    pub name: String,
    pub count: u64,
    pub total: Option<f64>,
    pub mean: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

/// The waits in OpenMP's regions and locks.
#[derive(Serialize)]
pub struct OpenMp {
    /// The time in parallel regions. It and `barrier_wait_ns` are summed over all regions and
    /// threads.
    pub thread_ns: u64,
    pub barrier_wait_ns: u64,
    pub regions: Top<Region>,
    pub locks: Top<Lock>,
}

/// An OpenMP parallel region, over all the times that it ran.
#[derive(Serialize)]
pub struct Region {
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
    /// The size of its largest team.
    pub threads: u64,
    /// The time in the region. It and `barrier_wait_ns` are summed over the threads.
    pub thread_ns: u64,
    pub barrier_wait_ns: u64,
    /// The work of the busiest thread. `imbalance_ns` is by how much that exceeds the mean.
    pub busiest_ns: u64,
    pub imbalance_ns: u64,
}

/// A place in the code that takes a lock.
#[derive(Serialize)]
pub struct Lock {
    pub name: String,
    pub wait: Times,
    pub contended: u64,
    pub held_ns: u64,
}

/// The differences between the ranks of a job.
#[derive(Serialize)]
pub struct Ranks {
    pub count: u64,
    pub start: Spread,
    pub end: Spread,
    pub elapsed: Spread,
    pub gpu_busy: Spread,
    pub imbalances: Top<Imbalance>,
}

#[derive(Serialize)]
pub struct Imbalance {
    pub section: Section,
    pub name: String,
    #[serde(flatten)]
    pub spread: Spread,
}

/// How a time differs between the ranks.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub min_ns: u64,
    pub mean_ns: u64,
    pub max_ns: u64,
    pub max_rank: u32,
}

impl Spread {
    /// Returns what the slowest rank would save if all ranks took the same time.
    pub fn excess_ns(&self) -> u64 {
        self.max_ns.saturating_sub(self.mean_ns)
    }
}

/// Holds the time for which the program's threads waited for the profiler.
#[derive(Serialize)]
pub struct Overhead {
    /// A description of what the figures cover.
    pub method: &'static str,
    /// The sum over all causes, threads and processes.
    pub total_ns: u64,
    /// The longest single wait. A trace sums its waits over threads, so this is all that one
    /// thread is known to have waited.
    pub busiest_thread_ns: u64,
    /// The longest that the threads of any one process waited for room in their rings, in all.
    #[serde(skip)]
    pub(crate) full_ring_ns: u64,
}

/// Describes one process of the run.
#[derive(Serialize)]
pub struct ProcessInfo {
    pub program: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub records: u64,
    pub dropped: u64,
    /// The start of its first event. It and `end_ns` are zero if it has no event.
    pub start_ns: u64,
    pub end_ns: u64,
    /// The busy time, summed over its GPUs.
    pub gpu_busy_ns: u64,
    /// The number of HIP launches whose kernels the trace lacks. With any, no GPUs or gaps are
    /// listed for the process.
    pub missing_kernels: u64,
}

impl ProcessInfo {
    pub fn label(&self) -> String {
        match self.rank {
            Some(rank) => format!("rank {rank}"),
            None => format!("{} (pid {})", self.program, self.pid),
        }
    }
}

/// Returns `part` as a fraction of `whole`, or `None` if `whole` is zero.
pub fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// Returns a sum that saturates, since a damaged or forged trace can have any times.
pub fn sum(times: impl IntoIterator<Item = u64>) -> u64 {
    times.into_iter().fold(0, u64::saturating_add)
}
