//! Where the wall time went, in parts that sum to the whole.

use crate::Section;
use serde::Serialize;

/// The run's wall time, split so that each moment is in exactly one part.
#[derive(Default, Serialize)]
pub struct Budget {
    /// The whole, which the parts' times sum to exactly.
    pub wall_ns: u64,
    /// The number of processes whose mean the times are.
    pub processes: usize,
    /// The parts that took any time, in the order of [`Part`].
    pub parts: Vec<BudgetPart>,
}

impl Budget {
    pub fn part(&self, part: Part) -> Option<&BudgetPart> {
        self.parts.iter().find(|found| found.part == part)
    }

    /// Returns the time of one part, which is zero if the run has no such part.
    pub fn time_ns(&self, part: Part) -> u64 {
        self.part(part).map_or(0, |found| found.time_ns)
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
    /// The section that has a row of this name, or `None` if the name is a description.
    pub section: Option<Section>,
    pub name: String,
    pub time_ns: u64,
}
