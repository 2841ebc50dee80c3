//! Tells apart the jobs of one run, such as two launches of `mpirun` in a script.
//!
//! An MPI communicator's ID comes from its members, so successive jobs have the same IDs.

use rocprof_trace::Process;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// Holds, for each process of a run, a number that only the processes of its job have.
pub(crate) struct Jobs(Vec<u64>);

impl Jobs {
    /// The first process to have each rank among as many ranks is of one job, and so on.
    pub(crate) fn of(processes: &[&Process]) -> Self {
        let mut by_start = Vec::from_iter(processes.iter().enumerate());
        by_start.retain(|(_, process)| !process.catalog.communicators.is_empty());
        by_start.sort_by_key(|(_, process)| process.catalog.timeline.first().map(|it| it.nanos));
        let (mut jobs, mut seen) = (vec![0; processes.len()], FxHashMap::<_, u64>::default());
        for (index, process) in by_start {
            if let Some(world) = process.catalog.world_rank {
                let turn = seen.entry((world.size, world.rank)).or_default();
                *turn += 1;
                jobs[index] = FxBuildHasher.hash_one((world.size, *turn));
            }
        }
        Self(jobs)
    }

    pub(crate) fn of_process(&self, index: usize) -> u64 {
        self.0[index]
    }

    /// Returns a number for a process's communicator that no other job of the run has.
    #[inline]
    pub(crate) fn communicator(&self, index: usize, id: u64, is_rccl: bool) -> u64 {
        if is_rccl { id } else { id ^ self.0[index] }
    }
}

/// Returns whether a process has several ranks of one communicator, each on a GPU of its own.
pub(crate) fn has_several_ranks(process: &Process) -> bool {
    let ids = || process.catalog.communicators.keys().map(|&(id, _)| id);
    ids().zip(ids().skip(1)).any(|(one, next)| one == next)
}

/// Returns a process's rank in its job, or else in its largest communicator.
pub(crate) fn rank_of(process: &Process) -> Option<u32> {
    let catalog = &process.catalog;
    let largest = || catalog.communicators.values().rev().max_by_key(|it| it.size);
    let reported = || catalog.world_rank.map(|it| it.rank).or_else(|| Some(largest()?.rank));
    process.metadata.rank.or_else(|| reported().map(|rank| rank as u32))
}
