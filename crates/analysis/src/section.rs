//! The sections of a summary, and which of them lists each operation.

use rocprof_record::{Api, Kind, Operation, Shape};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// One list of a summary. Sections sort in the order in which they are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Section {
    Kernels,
    Copies,
    Ranges,
    ProcessRanges,
    Marks,
    Targets,
    Regions,
    Constructs,
    Calls(Api),
    Memory,
}

impl Section {
    /// Returns an operation's section, or `None` if its rows would only repeat those of another.
    pub fn of(operation: &Operation) -> Option<Self> {
        Some(match (operation.kind, operation.shape, &*operation.name) {
            (Kind::Kernel, ..) => Self::Kernels,
            (Kind::Copy, ..) => Self::Copies,
            (Kind::Marker, Shape::Instant, _) => Self::Marks,
            (Kind::Marker, Shape::FreeSpan, _) => Self::ProcessRanges,
            (Kind::Marker, ..) => Self::Ranges,
            (Kind::Ompt, _, "omp_parallel") => Self::Regions,
            (Kind::Ompt | Kind::Rccl, Shape::Instant, _) => return None,
            (Kind::Ompt, _, "omp_initial_task" | "omp_implicit_task" | "omp_sync_region") => {
                return None;
            }
            (Kind::Ompt, _, name)
                if name.starts_with("omp_target") || name.starts_with("omp_device") =>
            {
                Self::Targets
            }
            (Kind::Ompt, ..) => Self::Constructs,
            (Kind::Memory | Kind::Scratch, ..) => Self::Memory,
            (kind, ..) => Self::Calls(kind.api()?),
        })
    }

    /// Returns the title under which the section is printed.
    pub fn heading(self) -> &'static str {
        self.key_and_heading().1
    }

    fn key(self) -> &'static str {
        self.key_and_heading().0
    }

    fn key_and_heading(self) -> (&'static str, &'static str) {
        match self {
            Self::Kernels => ("kernels", "kernels"),
            Self::Copies => ("copies", "copies"),
            Self::Ranges => ("ranges", "ranges"),
            Self::ProcessRanges => ("process_ranges", "start/stop ranges"),
            Self::Marks => ("marks", "marks"),
            Self::Targets => ("openmp_targets", "OpenMP target regions and their operations"),
            Self::Regions => ("openmp_regions", "OpenMP regions"),
            Self::Constructs => ("openmp_constructs", "OpenMP constructs, summed over threads"),
            Self::Calls(api) => (api.info().section_key, api.info().heading),
            Self::Memory => ("allocations", "allocations"),
        }
    }

    fn all() -> impl Iterator<Item = Self> {
        use Section::*;
        let fixed = [Kernels, Copies, Ranges, ProcessRanges, Marks, Targets, Regions, Constructs];
        fixed.into_iter().chain(Api::all().map(Calls)).chain([Memory])
    }
}

impl Serialize for Section {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.key())
    }
}

impl<'de> Deserialize<'de> for Section {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        let found = Self::all().find(|section| section.key() == key);
        found.ok_or_else(|| de::Error::custom(format_args!("unknown section {key:?}")))
    }
}
