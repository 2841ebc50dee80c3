//! What kernels take of a GPU, and the totals of graphs.

use serde::Serialize;

/// The shape and the resources of a kernel's longest dispatch.
#[derive(Default, Serialize)]
pub struct KernelResources {
    pub name: String,
    /// The size of the grid, in work-items like that of the workgroup.
    pub grid: [u64; 3],
    pub workgroup: [u64; 3],
    /// The vector, accumulation and scalar registers. A trace of format version 1 lacks them.
    pub vgprs: Option<u64>,
    pub agprs: Option<u64>,
    pub sgprs: Option<u64>,
    /// The LDS of each workgroup.
    pub lds_bytes: u64,
    /// The scratch memory of each work-item.
    pub scratch_bytes: u64,
    /// Whether some dispatches have another grid, workgroup, LDS or scratch.
    pub varies: bool,
    pub occupancy: Option<Occupancy>,
}

/// The greatest share of a GPU's wave slots that a dispatch can fill.
#[derive(Serialize)]
pub struct Occupancy {
    pub share: f64,
    /// The share if the grid were large enough.
    pub share_with_any_grid: f64,
    /// What keeps the share below 1: `grid`, `workgroup`, `VGPRs`, `SGPRs` or `LDS`.
    pub limited_by: Option<&'static str>,
}

/// The GPU work of all launches of one executable graph.
#[derive(Serialize)]
pub struct Graph {
    /// An index into [`Answers::processes`](super::Answers::processes).
    pub process: usize,
    /// The graph's number, or `None` for the sum of a process's graphs beyond the limit.
    pub graph: Option<u64>,
    pub launches: Option<u64>,
    pub kernels: u64,
    pub kernels_ns: u64,
    pub copies: u64,
    pub copies_ns: u64,
    /// The name of the kernel with the longest dispatch.
    pub longest_kernel: Option<String>,
}
