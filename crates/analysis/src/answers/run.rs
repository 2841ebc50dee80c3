//! When the run was, and on which cores and GPUs.

use serde::Serialize;

/// Describes the run as a whole.
#[derive(Serialize)]
pub struct RunInfo {
    /// The run's number among those in its directory, or `None` if all are read together.
    pub number: Option<usize>,
    pub of: usize,
    /// The date of the first event, as in RFC 3339.
    pub date: String,
    /// The same, in nanoseconds of `CLOCK_REALTIME`.
    #[serde(skip)]
    pub began: u64,
    /// The number of ranks in the job, whether they were traced or not.
    pub ranks: Option<u64>,
    /// The ranks that should have left a trace and have not, such as `1,4-5`.
    pub missing_ranks: Option<String>,
    pub hosts: u64,
    /// The number of cores that the processes could use, on all hosts together.
    pub cores: Option<u64>,
    /// The GPUs that any process could see.
    pub gpus: Vec<GpuIdentity>,
    pub shared_cores: Vec<SharedCores>,
}

/// Describes one physical GPU, or one partition of it.
#[derive(Serialize)]
pub struct GpuIdentity {
    pub host: String,
    /// The name that it has in the first process that used it. Other processes may number it
    /// differently.
    pub name: String,
    pub product: String,
    pub architecture: String,
    pub pci: Option<String>,
    pub uuid: Option<String>,
    /// The processes that gave it work, as indices into
    /// [`Answers::processes`](super::Answers::processes).
    pub processes: Vec<usize>,
    /// The ranks that ran their kernels on it.
    pub ranks: Vec<u32>,
    /// The most time that sharing it has cost a rank, or `None` unless ranks had it at once.
    pub shared_ns: Option<u64>,
}

/// Describes cores on which several ranks had more threads than there are cores.
#[derive(Serialize)]
pub struct SharedCores {
    pub host: String,
    /// The cores' numbers, such as `0-3`.
    pub cores: String,
    pub core_count: u64,
    pub ranks: Vec<u32>,
    /// The sum of the ranks' threads.
    pub threads: u64,
    /// The time that each thread has waited for a core, if all were always ready to run.
    pub shared_ns: u64,
}
