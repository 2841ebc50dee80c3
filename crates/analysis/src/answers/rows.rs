//! The rows of the sections, one for each kernel, call, range or construct.

use super::{Spread, Top};
use serde::{Deserialize, Serialize};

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
#[derive(Default, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    /// A kernel's mangled name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    #[serde(flatten)]
    pub times: Times,
    /// A kernel's share of the time of all kernels.
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub share: Option<f64>,
    #[serde(flatten, skip_deserializing)]
    pub transfer: Option<Transfer>,
    #[serde(skip_serializing_if = "Option::is_none")]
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
