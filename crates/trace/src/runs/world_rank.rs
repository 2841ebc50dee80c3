//! Gives a process the rank that MPI reported, if no variable of its launcher gave it one.
//!
//! A trace's header is written before MPI has started, so that rank is in a definition.

use crate::Metadata;
use crate::read::{Chunks, TraceBytes, read_with};
use rocprof_record::definition::WorldRank;
use rocprof_record::{Definition, Kind, Records};
use rocprof_settings::{Lineage, Membership, Origin};
use std::path::Path;

/// A program starts MPI early, and most traces have no such definition. So the search for runs
/// reads only this many chunks of a file, and this many bytes of their definitions.
const SEARCHED_CHUNKS: usize = 256;
const SEARCHED_BYTES: u64 = 1 << 20;

impl Metadata {
    /// Takes MPI's rank, unless the process has one already or is alone in its job.
    pub(crate) fn adopt(&mut self, world_rank: WorldRank) {
        if self.rank.is_none() && world_rank.size > 1 && world_rank.rank < world_rank.size {
            self.rank = world_rank.rank.try_into().ok();
            self.run.ranks = world_rank.size.try_into().ok();
        }
    }

    /// Returns whether a variable has made the process, or one above it, a rank.
    pub(super) fn has_rank_of_launcher(&self) -> bool {
        let Lineage(origins) = self.run.lineage.parse().unwrap_or_default();
        origins.iter().any(|origin| origin.membership.is_some())
    }

    /// Looks for MPI's rank in the trace file of a process that has none. If it is there, the
    /// lineage gets the origin that a launcher's variables would have given it.
    pub(super) fn look_for_world_rank(&mut self, path: &Path) -> Option<()> {
        (self.rank.is_none() && self.kinds.contains(&Kind::Mpi)).then_some(())?;
        let mut lineage: Lineage = self.run.lineage.parse().ok()?;
        self.adopt(first_world_rank(path)?);
        let (rank, size) = self.rank.zip(self.run.ranks)?;
        // Such a job has no name, so only the times of its ranks tell it from another of its size.
        let membership = Membership { job: size.into(), rank, size };
        lineage.0.push(Origin::of_rank(self.began(), self.pid, membership));
        self.run.lineage = lineage.to_string();
        Some(())
    }
}

fn first_world_rank(path: &Path) -> Option<WorldRank> {
    let (file, (), first_chunk) = read_with(path, |_| Ok(())).ok()?;
    let bytes = TraceBytes::in_file(first_chunk..file.metadata().ok()?.len());
    let (mut chunks, mut searched) = (Chunks::new(file, bytes), 0);
    for _ in 0..SEARCHED_CHUNKS {
        let chunk = chunks.next().ok()?.filter(|_| searched < SEARCHED_BYTES)?;
        if chunk.header.is_known() && chunk.header.definition_bytes > 0 {
            searched += u64::from(chunk.header.definition_bytes);
            for record in Records(chunks.definitions(&chunk).ok()?) {
                if let Some(Definition::WorldRank(world_rank)) = Definition::decode(&record) {
                    return Some(world_rank);
                }
            }
        }
    }
    None
}
