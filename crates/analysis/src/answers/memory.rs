//! The runtime's memory, and the copies between the host and the GPUs.
//!
//! A figure that needs every free is `None` unless the trace is known to have them all.

use super::{Top, Transfer};
use serde::Serialize;

/// The name under which allocations outside every range are listed.
pub const NO_RANGE: &str = "(no range)";

#[derive(Serialize)]
pub struct Memory {
    pub agents: Vec<AgentMemory>,
    pub ranges: Top<RangeMemory>,
    pub pageable_copies: Option<HostCopy>,
    pub pinned_copies: Option<HostCopy>,
}

/// One process's allocations on a GPU, or of pinned memory on a CPU.
#[derive(Serialize)]
pub struct AgentMemory {
    /// An index into [`Answers::processes`](super::Answers::processes).
    pub process: usize,
    pub name: String,
    pub is_gpu: bool,
    pub allocations: u64,
    pub allocated_bytes: u64,
    /// The most bytes that were allocated at once.
    pub peak_bytes: Option<u64>,
    /// The bytes that were still allocated at the end of the trace.
    pub unfreed_bytes: Option<u64>,
}

/// The GPU memory that was allocated in the ranges of one name, over all processes.
#[derive(Serialize)]
pub struct RangeMemory {
    /// The name of the innermost range, or [`NO_RANGE`].
    pub name: String,
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub unfreed_allocations: Option<u64>,
    pub unfreed_bytes: Option<u64>,
    /// The unfreed bytes that came steadily while the second half of the kernels was launched.
    pub growth_bytes: Option<u64>,
    /// The time that allocating those took.
    #[serde(skip)]
    pub(crate) growth_ns: u64,
}

/// The copies between the GPUs and one sort of host memory.
#[derive(Serialize)]
pub struct HostCopy {
    pub count: u64,
    pub total_ns: u64,
    #[serde(flatten)]
    pub transfer: Transfer,
}
