//! The values of hardware counters, by kernel.

use super::Top;
use serde::Serialize;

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
