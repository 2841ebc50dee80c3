//! What the ranks of a job spent on MPI and RCCL, and which rank the others waited for.

use super::{SampledTime, Top};
use crate::Section;
use serde::Serialize;

/// Describes the communication of a run. Its times are sums over the ranks.
#[derive(Serialize)]
pub struct Communication {
    /// The number of ranks that communicated. Each GPU of a process with several counts as one.
    pub ranks: u64,
    #[serde(flatten)]
    pub times: CommunicationTimes,
    /// The part of the time that no kernel overlapped, or `None` if kernels may be missing.
    pub exposed_ns: Option<u64>,
    pub collectives: Top<CollectiveRow>,
    pub messages: Top<MessageRow>,
    /// The ranks that others waited for, with the most time lost first.
    pub late_ranks: Top<LateRank>,
    /// The first of those, with any others that are about as late.
    #[serde(skip)]
    pub(crate) late_group: Option<LateGroup>,
    #[serde(skip)]
    pub heat_map: HeatMap,
}

/// Splits some time in communication into three parts.
#[derive(Clone, Copy, Default, Serialize)]
pub struct CommunicationTimes {
    pub time_ns: u64,
    /// What it would have taken if no rank had been late.
    pub transfer_ns: u64,
    pub waiting_ns: u64,
    /// The time of what did not finish, and of collectives that the trace lacks for some rank.
    pub unsplit_ns: u64,
}

impl CommunicationTimes {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            time_ns: self.time_ns.saturating_add(other.time_ns),
            transfer_ns: self.transfer_ns.saturating_add(other.transfer_ns),
            waiting_ns: self.waiting_ns.saturating_add(other.waiting_ns),
            unsplit_ns: self.unsplit_ns.saturating_add(other.unsplit_ns),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Library {
    Mpi,
    Rccl,
}

impl Library {
    pub(crate) fn of(is_rccl: bool) -> Self {
        if is_rccl { Self::Rccl } else { Self::Mpi }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Mpi => "MPI",
            Self::Rccl => "RCCL",
        }
    }
}

/// Sums the collectives that have one operation, one number of ranks and a similar size.
#[derive(Serialize)]
pub struct CollectiveRow {
    pub library: Library,
    pub operation: &'static str,
    /// The size of their communicators.
    pub ranks: u64,
    /// Whether the trace has them for all those ranks. If not, their time is not split.
    pub is_complete: bool,
    /// The number of collectives. Each counts once, and not once for each rank.
    pub count: u64,
    pub min_bytes: u64,
    pub max_bytes: u64,
    /// Their time on all ranks together.
    pub time_ns: u64,
    /// The sum of the shortest time that each took on any rank.
    pub shortest_ns: u64,
    pub waiting_ns: Option<u64>,
    pub bus_bytes_per_second: Option<f64>,
}

/// Sums the sends, the receives or the other transfers of a similar size.
#[derive(Serialize)]
pub struct MessageRow {
    pub library: Library,
    pub operation: &'static str,
    pub count: u64,
    pub min_bytes: u64,
    pub max_bytes: u64,
    pub time_ns: u64,
    /// An estimate, from the quickest message of that size.
    pub waiting_ns: u64,
}

/// Describes a rank that other ranks waited for.
#[derive(Serialize)]
pub struct LateRank {
    /// Its rank in the job, or if that does not tell it apart, in its largest communicator.
    pub rank: u32,
    /// An index into [`Answers::processes`](super::Answers::processes).
    pub process: usize,
    /// Its GPU, if the process has a rank on each of several.
    pub gpu: Option<String>,
    /// The number of collectives to which it came last.
    pub last_in: u64,
    /// The time that the others waited for it in those collectives, summed over them.
    pub collectives_ns: u64,
    /// An estimate of the same for messages, and for collectives that need not wait for all ranks.
    pub messages_ns: u64,
    /// The sum of those two.
    pub lost_ns: u64,
    /// The time by which it was late, which is what each rank that waited for it lost on average.
    pub delay_ns: u64,
    /// What it spent more time in than a rank that waited for it, with the most first. It is
    /// `None` if that was not looked into, which it is only for the latest rank.
    pub meanwhile: Option<Vec<ExtraWork>>,
    /// The same by the samples of the thread that communicates, if it was sampled.
    pub sampled: Vec<SampledTime>,
}

/// Names a range, a call, a region or a kernel in which a late rank spent extra time.
#[derive(Serialize)]
pub struct ExtraWork {
    pub section: Section,
    pub name: String,
    /// The part of the delay that it accounts for. A range includes the calls in it.
    pub time_ns: u64,
}

/// Sums up the few ranks that are about equally late, as those of one slow host are.
pub(crate) struct LateGroup {
    pub(crate) ranks: rocprof_settings::Numbers,
    pub(crate) lost_ns: u64,
    pub(crate) delay_ns: u64,
}

/// Gives each rank's share of time in communication, over the run.
#[derive(Default)]
pub struct HeatMap {
    /// The start of the axis, counted from the start of the run.
    pub start_ns: u64,
    pub length_ns: u64,
    /// The ranks, in order.
    pub rows: Vec<HeatRow>,
}

pub struct HeatRow {
    pub rank: u32,
    /// Its whole time in communication.
    pub time_ns: u64,
    /// The percentage for each of the equal steps of the axis, or `None` for a step of which the
    /// trace has nothing.
    pub percents: Vec<Option<u8>>,
}
