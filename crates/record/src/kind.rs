//! The kinds of event that a user can select, with the facts about each in one table.
//!
//! The summary, the exporters and the settings read this table. They name a kind only if its
//! records need code of their own, as kernels and copies do. The calls of an API need none, so a
//! new API takes one entry here and one [`crate::Family`] of functions.

use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// Holds the facts about one [`Kind`].
#[derive(Debug)]
pub struct KindInfo {
    /// The name that users give to `--trace`, and that traces and exports store.
    pub name: &'static str,
    /// The name under which the source of these records reports that it has attached.
    pub source: &'static str,
    /// The reason that the summary gives if that source never reported. A source has none if it
    /// reports whenever its library is loaded, since its silence then leaves nothing to explain.
    pub not_attached: Option<&'static str>,
    /// The domain in rocprofv3's statistics. In lower case, it is the key in its JSON.
    pub sdk_domain: &'static str,
    /// The part of the names of rocprofv3's CSV files that stands for this kind.
    pub csv_stem: &'static str,
    /// The further facts about a kind whose records are the calls of an API.
    pub api: Option<ApiInfo>,
}

/// Holds the facts about a kind whose records are the calls of an API.
#[derive(Debug)]
pub struct ApiInfo {
    /// The key of its section in the summary's JSON.
    pub section_key: &'static str,
    /// The heading of that section, and of its lane in a timeline.
    pub heading: &'static str,
    /// Whether other runtimes make most of these calls. They are then traced only on request, and
    /// explain a GPU's gap only if the calls of no other API do.
    pub is_internal: bool,
    /// Whether GPU work takes the ID of such a call, even if the calls inside it are traced too.
    pub claims_gpu_work: bool,
    /// Whether its records have arguments. The source then describes each function at its first
    /// call, and the header of a trace leaves the functions out.
    pub has_arguments: bool,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident { name: $name:literal, $($facts:tt)* })*) => {
        /// A kind of event, which is the unit in which users select what is traced.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Kind {
            $($(#[$doc])* #[serde(rename = $name)] $kind,)*
        }

        impl Kind {
            /// Every kind, at the index that `kind as usize` gives.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$kind),*];

            /// Returns the kind's entry in the table.
            pub const fn info(self) -> &'static KindInfo {
                static TABLE: [KindInfo; Kind::ALL.len()] =
                    [$(KindInfo { name: $name, $($facts)* }),*];
                &TABLE[self as usize]
            }
        }
    };
}

// An API comes after the APIs that it is built on.
kinds! {
    /// Calls of the HSA runtime.
    Hsa {
        name: "hsa",
        source: "hsa",
        not_attached: Some(NO_HSA_RUNTIME),
        sdk_domain: "HSA_API",
        csv_stem: "hsa_api",
        api: Some(ApiInfo {
            section_key: "hsa_calls",
            heading: "HSA calls",
            is_internal: true,
            claims_gpu_work: false,
            has_arguments: false,
        }),
    }
    /// Calls of the HIP runtime.
    Hip {
        name: "hip",
        source: "hip",
        not_attached: Some(NO_HIP_RUNTIME),
        sdk_domain: "HIP_API",
        csv_stem: "hip_api",
        api: Some(ApiInfo {
            section_key: "hip_calls",
            heading: "HIP calls",
            is_internal: false,
            claims_gpu_work: true,
            has_arguments: true,
        }),
    }
    /// Calls of RCCL, and the ties between its collectives and their kernels.
    Rccl {
        name: "rccl",
        source: "rccl",
        not_attached: None,
        sdk_domain: "RCCL_API",
        csv_stem: "rccl_api",
        api: Some(ApiInfo {
            section_key: "rccl_calls",
            heading: "RCCL calls",
            is_internal: false,
            claims_gpu_work: false,
            has_arguments: true,
        }),
    }
    /// Calls of MPI.
    Mpi {
        name: "mpi",
        source: "mpi",
        not_attached: None,
        sdk_domain: "MPI_API",
        csv_stem: "mpi_api",
        api: Some(ApiInfo {
            section_key: "mpi_calls",
            heading: "MPI calls",
            is_internal: false,
            claims_gpu_work: false,
            has_arguments: true,
        }),
    }
    /// Kernel dispatches.
    Kernel {
        name: "kernel",
        source: "hsa",
        not_attached: Some(NO_HSA_RUNTIME),
        sdk_domain: "KERNEL_DISPATCH",
        csv_stem: "kernel",
        api: None,
    }
    /// Memory copies.
    Copy {
        name: "copy",
        source: "hsa",
        not_attached: Some(NO_HSA_RUNTIME),
        sdk_domain: "MEMORY_COPY",
        csv_stem: "memory_copy",
        api: None,
    }
    /// Allocations and frees of memory.
    Memory {
        name: "memory",
        source: "hsa",
        not_attached: Some(NO_HSA_RUNTIME),
        sdk_domain: "MEMORY_ALLOCATION",
        csv_stem: "memory_allocation",
        api: None,
    }
    /// Launches of HIP graphs.
    Graph {
        name: "graph",
        source: "hip",
        not_attached: Some(NO_HIP_RUNTIME),
        sdk_domain: "HIP_GRAPH",
        csv_stem: "hip_graph",
        api: None,
    }
    /// OpenMP regions, tasks, locks and target operations.
    Ompt {
        name: "ompt",
        source: "ompt",
        not_attached: Some("no OpenMP runtime asked us to be its tool"),
        sdk_domain: "OMPT",
        csv_stem: "ompt",
        api: None,
    }
    /// ROCTx marks and ranges.
    Marker {
        name: "marker",
        source: "marker",
        not_attached: Some("every operation is excluded"),
        sdk_domain: "MARKER_API",
        csv_stem: "marker_api",
        api: None,
    }
    /// The scratch memory that the runtime gives to queues and takes back.
    Scratch {
        name: "scratch",
        source: "hsa",
        not_attached: Some(NO_HSA_RUNTIME),
        sdk_domain: "SCRATCH_MEMORY",
        csv_stem: "scratch_memory",
        api: None,
    }
    /// PyTorch's operators, forward and backward.
    Torch {
        name: "torch",
        source: "torch",
        not_attached: None,
        sdk_domain: "TORCH_API",
        csv_stem: "torch_api",
        api: Some(ApiInfo {
            section_key: "torch_operators",
            heading: "PyTorch operators",
            is_internal: false,
            claims_gpu_work: false,
            has_arguments: false,
        }),
    }
}

const NO_HIP_RUNTIME: &str = "no HIP runtime was called";
const NO_HSA_RUNTIME: &str = "no HSA runtime started";

impl Kind {
    /// Returns the name that users give to `--trace`.
    pub const fn name(self) -> &'static str {
        self.info().name
    }

    /// Returns the API whose calls these records are, if they are calls.
    pub const fn api(self) -> Option<Api> {
        if self.info().api.is_some() { Some(Api(self)) } else { None }
    }

    /// Returns whether the kind is traced when the user selects none.
    pub const fn is_traced_by_default(self) -> bool {
        // A graph's launch is also a HIP call, and each of its kernels names the graph. Each kernel
        // also has the size of its scratch memory. PyTorch slows down when its operators are watched.
        !matches!(self, Self::Graph | Self::Scratch | Self::Torch)
            && !matches!(self.info().api, Some(ApiInfo { is_internal: true, .. }))
    }

    /// Returns whether its source describes each operation at the first call, with its arguments.
    pub const fn has_call_arguments(self) -> bool {
        matches!(self.info().api, Some(ApiInfo { has_arguments: true, .. }))
    }
}

/// A kind whose records are calls. An API sorts before the APIs that it is built on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Api(Kind);

impl Api {
    /// Returns every API.
    pub fn all() -> impl Iterator<Item = Self> {
        Kind::ALL.into_iter().rev().filter_map(Kind::api)
    }

    /// Returns the kind of its records.
    pub const fn kind(self) -> Kind {
        self.0
    }

    /// Returns its entry in the table.
    pub const fn info(self) -> &'static ApiInfo {
        self.0.info().api.as_ref().expect("only `Kind::api` makes an `Api`")
    }
}

impl Ord for Api {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl PartialOrd for Api {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
