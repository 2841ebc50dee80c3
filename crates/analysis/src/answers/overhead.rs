//! What profiling is known to have cost.

use serde::Serialize;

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
    /// Whether hardware counters were collected, for which each kernel had to run alone.
    pub serialized_kernels: bool,
    /// The longest that the threads of any one process waited for room in their rings, in all.
    #[serde(skip)]
    pub(crate) full_ring_ns: u64,
}
