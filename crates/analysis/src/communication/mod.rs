//! Splits the ranks' time in MPI and RCCL into transfer and waiting, and finds the late rank.
//!
//! Nothing here compares one process's clock with another's. The ranks leave a collective together,
//! so the one that spent the shortest time in it came last, and the others waited for the
//! difference. `docs/communication.md` has the definitions.

mod collectives;
mod heat;
mod jobs;
mod late;
mod matching;
mod meanwhile;
mod messages;
mod scan;

pub(crate) use jobs::{Jobs, has_several_ranks, rank_of};
pub(crate) use scan::{CommunicationScan, ProcessCommunication};

use crate::Section;
use crate::answers::{Communication, CommunicationTimes, HeatMap, Library, Top};
use crate::scan::ScanContext;
use collectives::Collectives;
use heat::Axis;
use late::LateRanks;
use matching::Matching;
use messages::Messages;
use rocprof_record::Kind;
use rocprof_trace::{Error, Process, Trace};
use scan::{RankTotals, is_rccl_symbol};

/// Identifies a rank within a run.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Member {
    process: u32,
    /// The GPU's agent, if the process has a rank on each of several.
    agent: Option<u8>,
}

/// Holds one value for MPI and one for RCCL.
#[derive(Clone, Copy, Default)]
pub(crate) struct ByLibrary<T>([T; 2]);

impl<T> std::ops::Index<Library> for ByLibrary<T> {
    type Output = T;

    fn index(&self, library: Library) -> &T {
        &self.0[library as usize]
    }
}

impl<T> std::ops::IndexMut<Library> for ByLibrary<T> {
    fn index_mut(&mut self, library: Library) -> &mut T {
        &mut self.0[library as usize]
    }
}

/// Returns the number that sizes within one power of two have in common.
fn size_class(bytes: u64) -> u32 {
    u64::BITS - bytes.leading_zeros()
}

/// Returns whether a row of the summary is of an MPI or RCCL call, or of a kernel of RCCL's.
pub(crate) fn is_communication_row(section: Section, name: &str) -> bool {
    match section {
        Section::Kernels => is_rccl_symbol(name),
        Section::Calls(api) => [Kind::Mpi, Kind::Rccl].iter().any(|kind| kind.api() == Some(api)),
        _ => false,
    }
}

/// Holds what the threads that read a run's processes share.
pub(crate) struct SharedCommunication<'a> {
    trace: &'a Trace,
    processes: &'a [&'a Process],
    jobs: Jobs,
    axis: Axis,
    matching: Matching,
}

impl<'a> SharedCommunication<'a> {
    pub(crate) fn new(trace: &'a Trace, processes: &'a [&'a Process]) -> Self {
        let (jobs, axis) = (Jobs::of(processes), Axis::of(processes));
        Self { trace, processes, jobs, axis, matching: Matching::default() }
    }
}

/// Holds the communication of the processes that have been read so far.
#[derive(Default)]
pub(crate) struct RunCommunication {
    ranks: Vec<RankTotals>,
    messages: Messages,
    time_ns: ByLibrary<u64>,
}

/// Holds the result for a whole run.
#[derive(Default)]
pub(crate) struct CommunicationAnswer {
    /// It is `None` if no rank communicated.
    pub(crate) communication: Option<Communication>,
    /// How each library's time splits.
    pub(crate) times: ByLibrary<CommunicationTimes>,
}

impl RunCommunication {
    pub(crate) fn merge(&mut self, own: ProcessCommunication) {
        self.ranks.extend(own.ranks);
        self.messages.merge(own.messages);
        for library in [Library::Mpi, Library::Rccl] {
            self.time_ns[library] = self.time_ns[library].saturating_add(own.time_ns[library]);
        }
    }

    /// Returns the result. It may read two processes again, to see what the latest rank was doing.
    pub(crate) fn answer(self, context: &ScanContext) -> Result<CommunicationAnswer, Error> {
        if self.ranks.is_empty() {
            return Ok(CommunicationAnswer::default());
        }
        let (shared, top) = (&context.communication, context.top);
        let mut times = ByLibrary::<CommunicationTimes>::default();
        let (mut collectives, mut late) = (Collectives::default(), LateRanks::default());
        shared.matching.for_each(|_, instance| {
            collectives.add(instance, &mut times);
            late.add_collective(instance);
        })?;
        let messages = self.messages.rows(&mut times);
        for library in [Library::Mpi, Library::Rccl] {
            let CommunicationTimes { transfer_ns, waiting_ns, .. } = times[library];
            let split = transfer_ns.saturating_add(waiting_ns);
            times[library].time_ns = self.time_ns[library].max(split);
            times[library].unsplit_ns = times[library].time_ns - split;
        }
        late.estimate_for_messages(&self.ranks, &shared.jobs);
        let (late_ranks, late_group) = late.answer(&self.ranks, context)?;
        let mut rows = Vec::from_iter(self.ranks.into_iter().map(|rank| rank.heat_row));
        rows.sort_by_key(|row| row.rank);
        let communication = Communication {
            ranks: rows.len() as u64,
            times: times[Library::Mpi].plus(times[Library::Rccl]),
            exposed_ns: None,
            collectives: Top::by(collectives.rows(), top, |row| row.time_ns, |row| row),
            messages: Top::by(messages, top, |row| row.time_ns, |row| row),
            late_ranks,
            late_group,
            heat_map: HeatMap {
                start_ns: shared.axis.start.saturating_sub(shared.trace.start.0),
                length_ns: shared.axis.length,
                rows,
            },
        };
        Ok(CommunicationAnswer { communication: Some(communication), times })
    }
}
