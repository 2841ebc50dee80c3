//! The GPU time of a framework's operators.

use serde::Serialize;

/// Sums the kernels and copies that one operator and its backward operators launched.
#[derive(Serialize)]
pub struct OperatorTime {
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
    pub forward_ns: u64,
    pub backward_ns: u64,
}
