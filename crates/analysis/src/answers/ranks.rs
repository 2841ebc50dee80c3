//! The comparison of a job's ranks.

use super::Top;
use crate::Section;
use serde::{Deserialize, Serialize};

/// The differences between the ranks of a job.
#[derive(Serialize)]
pub struct Ranks {
    pub count: u64,
    pub start: Spread,
    pub end: Spread,
    pub elapsed: Spread,
    pub gpu_busy: Spread,
    pub imbalances: Top<Imbalance>,
}

#[derive(Serialize)]
pub struct Imbalance {
    pub section: Section,
    pub name: String,
    #[serde(flatten)]
    pub spread: Spread,
}

/// How a time differs between the ranks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Spread {
    pub min_ns: u64,
    pub mean_ns: u64,
    pub max_ns: u64,
    pub max_rank: u32,
}

impl Spread {
    /// Returns what the slowest rank would save if all ranks took the same time.
    pub fn excess_ns(&self) -> u64 {
        self.max_ns.saturating_sub(self.mean_ns)
    }
}
