//! Where the wall time went, in parts that sum to the whole.

use crate::Section;
use serde::Serialize;

/// The run's wall time, split so that each moment is in exactly one part.
#[derive(Default, Serialize)]
pub struct Budget {
    /// The whole, which the parts' times sum to exactly.
    pub wall_ns: u64,
    /// The number of processes that it accounts for.
    pub processes: usize,
    /// The parts that took any time, in the order of [`Part`].
    pub parts: Vec<BudgetPart>,
    /// The factor that turns a sum over the processes into wall time.
    #[serde(skip)]
    pub(crate) scale: f64,
    /// The time of [`Part::Communication`] that lies between the first GPU work and the last.
    #[serde(skip)]
    pub(crate) communication_between_kernels_ns: u64,
    /// Whether the GPUs' work is all there, and ran as it would have without us.
    #[serde(skip)]
    pub(crate) has_all_gpu_work: bool,
    /// Whether the traces are of a format version that says when collection was paused.
    #[serde(skip)]
    pub(crate) knows_pauses: bool,
}

impl Budget {
    pub fn part(&self, part: Part) -> Option<&BudgetPart> {
        self.parts.iter().find(|found| found.part == part)
    }

    /// Returns the time of one part, which is zero if the run has no such part.
    pub fn time_ns(&self, part: Part) -> u64 {
        self.part(part).map_or(0, |found| found.time_ns)
    }

    /// Returns whether any time is known to have gone to anything.
    pub fn is_known(&self) -> bool {
        self.time_ns(Part::NotCollected) < self.wall_ns
    }

    /// Returns the time of all causes of one kind.
    pub(crate) fn time_of(&self, kind: CauseKind) -> u64 {
        let causes = self.parts.iter().flat_map(|part| &part.causes);
        causes.filter(|cause| cause.kind == kind).map(|cause| cause.time_ns).sum()
    }

    /// Converts a time that is summed over processes to wall time.
    pub(crate) fn in_wall_time(&self, nanos: u64) -> u64 {
        ((nanos as f64 * self.scale) as u64).min(self.wall_ns)
    }
}

/// What a moment of the run was spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// The time before the first GPU work or parallel region.
    StartUp,
    GpuBusy,
    /// The time between the first GPU work and the last in which none ran.
    GpuIdle,
    /// The time in parallel regions, before the first GPU work or after the last.
    OpenmpParallel,
    /// The time in MPI's calls and RCCL's kernels that no other kernel or parallel region overlaps.
    Communication,
    /// The rest of the recorded time.
    Serial,
    /// The time of which the trace cannot tell what it was spent on.
    NotCollected,
}

impl Part {
    pub fn label(self) -> &'static str {
        match self {
            Self::StartUp => "start-up",
            Self::GpuBusy => "GPU busy",
            Self::GpuIdle => "GPU idle",
            Self::OpenmpParallel => "OpenMP parallel",
            Self::Communication => "communication",
            Self::Serial => "serial",
            Self::NotCollected => "not collected",
        }
    }
}

#[derive(Serialize)]
pub struct BudgetPart {
    pub part: Part,
    pub time_ns: u64,
    /// What the part consists of, the longest first. If there are any, they sum to `time_ns`.
    pub causes: Vec<Cause>,
}

/// One thing that a part's time went to.
#[derive(Serialize)]
pub struct Cause {
    pub kind: CauseKind,
    /// The section that has a row of this name, or `None` if the name is a description.
    pub section: Option<Section>,
    pub name: String,
    pub time_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Kernels,
    /// Copies ran, and no kernel did.
    Copies,
    /// The next GPU work had been launched, and had not started.
    Launched,
    /// The thread that was to launch the next GPU work was in the named call, region or range.
    Host,
    /// That thread was in none.
    Untraced,
    /// Serial code ran, and the named region came next.
    BeforeRegion,
    /// Communication that would have taken this long if no rank had been late.
    Transfer,
    /// Communication in which a rank waited for others.
    Waiting,
    Paused,
    /// The trace lacks what would tell, for the reason that the name gives.
    Unknown,
    Other,
}

impl Cause {
    /// Returns the words that go before the name.
    pub fn prefix(&self) -> &'static str {
        match (self.kind, self.section) {
            (CauseKind::Host, Some(Section::Ranges)) => "the host was in range ",
            (CauseKind::Host, _) => "the host was in ",
            (CauseKind::BeforeRegion, _) => "before ",
            _ => "",
        }
    }
}
