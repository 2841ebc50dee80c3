//! The results of an analysis, as plain data. Serialized, they are the JSON that `docs/analysis.md`
//! describes.
//!
//! Times are nanoseconds. A moment counts from the start of the run, on the clock that all its
//! processes share.

mod budget;
mod communication;
mod counters;
mod gpu;
mod kernels;
mod lines;
mod memory;
mod openmp;
mod operators;
mod overhead;
mod process;
mod ranges;
mod ranks;
mod rows;
mod run;
mod samples;
mod steps;

pub use budget::*;
pub use communication::*;
pub use counters::*;
pub use gpu::*;
pub use kernels::*;
pub use lines::*;
pub use memory::*;
pub use openmp::*;
pub use operators::*;
pub use overhead::*;
pub use process::*;
pub use ranges::*;
pub use ranks::*;
pub use rows::*;
pub use run::*;
pub use samples::*;
pub use steps::*;

use crate::{FlameGraph, Section};
use rocprof_trace::Status;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Holds everything that the summary and the report show.
#[derive(Serialize)]
pub struct Answers {
    /// The version of the JSON, which rises only when a key is removed or changes its meaning.
    pub format: u32,
    pub run: RunInfo,
    pub budget: Budget,
    /// The findings, with the greatest saving first.
    pub findings: Vec<Finding>,
    /// The time from the start of the first event to the end of the last.
    pub elapsed_ns: u64,
    /// How far a median or a p99 can be from the true one, as a share of it.
    pub quantile_error: f64,
    pub sections: BTreeMap<Section, Listing>,
    pub kernel_resources: Top<KernelResources>,
    pub graphs: Top<Graph>,
    pub source_lines: Option<SourceLines>,
    /// The time of GPU work by the stack of its launch. Only the report shows it.
    #[serde(skip)]
    pub launch_stacks: FlameGraph,
    pub memory: Memory,
    pub range_tree: Top<RangeRow>,
    pub steps: Option<Steps>,
    pub gpus: Vec<Gpu>,
    pub gaps: Vec<Gap>,
    pub launch_latency: Option<LaunchLatency>,
    pub counters: Option<Counters>,
    pub openmp: OpenMp,
    pub ranks: Option<Ranks>,
    pub communication: Option<Communication>,
    pub samples: Option<Samples>,
    pub overhead: Overhead,
    /// What each process that has not exited had open, as lines that are fit to print.
    pub accounts: Vec<String>,
    pub processes: Vec<ProcessInfo>,
    #[serde(flatten)]
    pub status: Status,
}

impl Answers {
    pub const FORMAT: u32 = 1;
}

/// A likely reason for the run's length, and what to do about it.
#[derive(Serialize)]
pub struct Finding {
    pub topic: &'static str,
    /// The share of time that the sentence gives.
    pub share: f64,
    pub text: String,
    /// The most wall time that a fix could save. It is not a sum over threads, GPUs or ranks.
    pub saving_ns: u64,
    /// What to try, in a sentence or two.
    pub advice: String,
}

/// The first rows of a longer list.
#[derive(Serialize, Deserialize)]
pub struct Top<T> {
    /// How many rows there are in all.
    pub of: usize,
    pub rows: Vec<T>,
}

impl<T> Top<T> {
    /// Keeps the `limit` items with the greatest keys, and makes a row of each with `describe`.
    pub(crate) fn by<Item, Key: Ord>(
        mut all: Vec<Item>,
        limit: usize,
        key: impl Fn(&Item) -> Key,
        describe: impl FnMut(Item) -> T,
    ) -> Self {
        all.sort_by_key(|item| std::cmp::Reverse(key(item)));
        Self { of: all.len(), rows: all.into_iter().take(limit).map(describe).collect() }
    }
}

/// Returns `part` as a fraction of `whole`, or `None` if `whole` is zero.
pub fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// Returns a sum that saturates, since a damaged or forged trace can have any times.
pub fn sum(times: impl IntoIterator<Item = u64>) -> u64 {
    times.into_iter().fold(0, u64::saturating_add)
}
