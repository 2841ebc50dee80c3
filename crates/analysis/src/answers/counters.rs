//! The values of hardware counters, by kernel.

use super::Top;
use serde::Serialize;
use std::collections::BTreeMap;

/// The hardware counters.
#[derive(Serialize)]
pub struct Counters {
    /// The numbers of the passes, if the program was run again for more counters. All other results
    /// are of the first pass.
    pub passes: Vec<u32>,
    pub columns: Vec<CounterColumn>,
    pub kernels: Top<CountedKernel>,
    /// The peaks of the GPUs that counted, if they are all of one model.
    pub peaks: Option<Peaks>,
}

#[derive(Serialize)]
pub struct CounterColumn {
    pub name: String,
    pub description: String,
    pub unit: Option<&'static str>,
}

#[derive(Serialize)]
pub struct CountedKernel {
    pub name: String,
    /// The number of dispatches that were counted. `total_ns` is their time.
    pub dispatches: u64,
    pub total_ns: u64,
    pub counters: Vec<CounterFigure>,
    pub rates: Option<Rates>,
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

/// A kernel's traffic to memory and its arithmetic, in its mean dispatch. A figure is `None` if its
/// counters were not collected, and a peak if it is not known for the GPU.
#[derive(Serialize)]
pub struct Rates {
    pub bytes_per_second: Option<f64>,
    pub peak_bytes_per_second: Option<f64>,
    pub flops_per_second: Option<f64>,
    /// The peak for this kernel's mix of precisions.
    pub peak_flops_per_second: Option<f64>,
    pub flops_per_byte: Option<f64>,
    /// The operations of each precision that was counted.
    pub precisions: BTreeMap<String, f64>,
}

/// The roofs of one model of GPU.
#[derive(Serialize)]
pub struct Peaks {
    pub architecture: String,
    pub bytes_per_second: f64,
    pub ceilings: Vec<Ceiling>,
}

/// The peak rate of one precision.
#[derive(Serialize)]
pub struct Ceiling {
    pub precision: String,
    pub flops_per_second: f64,
}
