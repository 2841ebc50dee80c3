//! The tree of ranges.

use serde::Serialize;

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
