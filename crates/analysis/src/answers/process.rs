//! The processes of the run.

use serde::Serialize;

/// Describes one process of the run.
#[derive(Serialize)]
pub struct ProcessInfo {
    pub program: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// The cores on which it could run, such as `0-3,8`.
    pub cores: Option<String>,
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
    /// The size of its largest OpenMP team, or zero if it had none.
    pub threads: u64,
    /// The threads of libomp's hidden helper team.
    #[serde(skip)]
    pub(crate) helper_threads: Vec<u32>,
}

impl ProcessInfo {
    pub fn label(&self) -> String {
        match self.rank {
            Some(rank) => format!("rank {rank}"),
            None => format!("{} (pid {})", self.program, self.pid),
        }
    }
}
