//! The waits of OpenMP's threads.

use super::{Times, Top};
use serde::Serialize;

/// The waits in OpenMP's regions and locks.
#[derive(Serialize)]
pub struct OpenMp {
    /// The time in parallel regions. It and `barrier_wait_ns` are summed over all regions and
    /// threads.
    pub thread_ns: u64,
    pub barrier_wait_ns: u64,
    /// The sums over all of [`OpenMp::barriers`], listed or not.
    pub imbalance_ns: u64,
    pub barrier_cost_ns: u64,
    pub barrier_count: u64,
    pub regions: Top<Region>,
    pub barriers: Top<Barrier>,
    pub locks: Top<Lock>,
}

/// An OpenMP parallel region, over all the times that it ran.
#[derive(Serialize)]
pub struct Region {
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
    /// The size of its largest team.
    pub threads: u64,
    /// The time in the region. It and `barrier_wait_ns` are summed over the threads.
    pub thread_ns: u64,
    pub barrier_wait_ns: u64,
    /// The sums over the region's barriers of the same figures of a [`Barrier`].
    pub busiest_ns: u64,
    pub imbalance_ns: u64,
}

/// A barrier, over all the times that a team passed it.
#[derive(Serialize)]
pub struct Barrier {
    pub name: String,
    pub count: u64,
    /// The work of the busiest thread since the barrier before. `imbalance_ns` is by how much that
    /// exceeds the team's mean.
    pub busiest_ns: u64,
    pub imbalance_ns: u64,
    /// The rest of the team's mean wait: the barrier's own time, and that for threads to wake.
    pub cost_ns: u64,
}

/// A place in the code that takes a lock.
#[derive(Serialize)]
pub struct Lock {
    pub name: String,
    pub wait: Times,
    pub contended: u64,
    pub held_ns: u64,
}
