//! The lists of a summary.

use rocprof_record::{Kind, Operation, Shape};
use serde::{Deserialize, Serialize};

/// In the order of printing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Kernels,
    Copies,
    Ranges,
    ProcessRanges,
    Marks,
    #[serde(rename = "openmp_targets")]
    Targets,
    #[serde(rename = "openmp_regions")]
    Regions,
    #[serde(rename = "openmp_constructs")]
    Constructs,
    HipCalls,
    HsaCalls,
    #[serde(rename = "allocations")]
    Memory,
}

impl Section {
    /// `None` for what would only repeat another row.
    pub fn of(operation: &Operation) -> Option<Self> {
        Some(match (operation.kind, operation.shape, &*operation.name) {
            (Kind::Kernel, ..) => Self::Kernels,
            (Kind::Copy, ..) => Self::Copies,
            (Kind::Marker, Shape::Instant, _) => Self::Marks,
            (Kind::Marker, Shape::FreeSpan, _) => Self::ProcessRanges,
            (Kind::Marker, ..) => Self::Ranges,
            (Kind::Ompt, _, "omp_parallel") => Self::Regions,
            (Kind::Ompt, Shape::Instant, _) => return None,
            (Kind::Ompt, _, "omp_initial_task" | "omp_implicit_task" | "omp_sync_region") => {
                return None;
            }
            (Kind::Ompt, _, name)
                if name.starts_with("omp_target") || name.starts_with("omp_device") =>
            {
                Self::Targets
            }
            (Kind::Ompt, ..) => Self::Constructs,
            (Kind::Hip, ..) => Self::HipCalls,
            (Kind::Hsa, ..) => Self::HsaCalls,
            (Kind::Memory, ..) => Self::Memory,
        })
    }

    /// As [`Section::of`], but a kernel with which HIP copies counts as a copy.
    #[inline]
    pub fn of_variant(operation: &Operation, variant: u8) -> Option<Self> {
        operation
            .copy_by_kernel(variant)
            .map_or_else(|| Self::of(operation), |_| Some(Self::Copies))
    }

    pub fn heading(self) -> &'static str {
        match self {
            Self::Kernels => "kernels",
            Self::Copies => "copies",
            Self::Ranges => "ranges",
            Self::ProcessRanges => "start/stop ranges",
            Self::Targets => "OpenMP target regions and their operations",
            Self::Marks => "marks",
            Self::Regions => "OpenMP regions",
            Self::Constructs => "OpenMP constructs, summed over threads",
            Self::HipCalls => "HIP calls",
            Self::HsaCalls => "HSA calls",
            Self::Memory => "allocations",
        }
    }
}
