//! The SDK's tracing kinds and the names of their operations.
//!
//! The library answers a plugin's queries from these tables, and the command writes rocprofv3's
//! files from them, so both use the same names and numbers.

use crate::*;

/// One of the SDK's tracing kinds. Its number is zero in an enumeration that lacks it.
#[derive(Debug)]
pub struct TracingKind {
    /// The name that it has in each enumeration.
    pub name: &'static str,
    /// Its number for callback tracing.
    pub callback: rocprofiler_callback_tracing_kind_t,
    /// Its number for buffer tracing.
    pub buffer: rocprofiler_buffer_tracing_kind_t,
    /// Its number in requests for external correlation IDs.
    pub request: rocprofiler_external_correlation_id_request_kind_t,
    /// The [`Name::enumeration`] of its operations, or an empty string if it has none.
    pub operations: &'static str,
    /// The number of its operations.
    pub count: rocprofiler_tracing_operation_t,
    /// The number of them that version 1.0 had, or all if it lacked the kind.
    pub count_in_1_0: rocprofiler_tracing_operation_t,
    /// The event that a trace stores for each operation, by name and in the order of the
    /// operations' numbers. The list is empty if the trace has the SDK's own names.
    pub stored_as: &'static [&'static str],
}

const fn kind(
    name: &'static str,
    [callback, buffer, request]: [u32; 3],
    operations: &'static str,
    count: rocprofiler_tracing_operation_t,
) -> TracingKind {
    let count_in_1_0 = count;
    TracingKind { name, callback, buffer, request, operations, count, count_in_1_0, stored_as: &[] }
}

impl TracingKind {
    const fn in_1_0(self, count_in_1_0: rocprofiler_tracing_operation_t) -> Self {
        Self { count_in_1_0, ..self }
    }

    const fn stored_as(self, stored_as: &'static [&'static str]) -> Self {
        Self { stored_as, ..self }
    }
}

/// Every tracing kind. One whose records have the call's arguments follows its plain form.
#[rustfmt::skip]
pub static TRACING_KINDS: [TracingKind; 40] = [
    kind("HSA_CORE_API", [1, 1, 1], "hsa_core_api_id", 125),
    kind("HSA_AMD_EXT_API", [2, 2, 2], "hsa_amd_ext_api_id", 92).in_1_0(74),
    kind("HSA_IMAGE_EXT_API", [3, 3, 3], "hsa_image_ext_api_id", 13),
    kind("HSA_FINALIZE_EXT_API", [4, 4, 4], "hsa_finalize_ext_api_id", 6),
    kind("HIP_RUNTIME_API", [5, 5, 5], "hip_runtime_api_id", 546).in_1_0(477),
    kind("HIP_COMPILER_API", [6, 6, 6], "hip_compiler_api_id", 9),
    kind("MARKER_CORE_API", [7, 7, 7], "marker_core_api_id", 6),
    kind("MARKER_CONTROL_API", [8, 8, 8], "marker_control_api_id", 2),
    kind("MARKER_NAME_API", [9, 9, 9], "marker_name_api_id", 4),
    kind("CODE_OBJECT", [10, 0, 0], "code_object_operation", 4),
    kind("SCRATCH_MEMORY", [11, 12, 12], "scratch_memory_operation", 4)
        .stored_as(&["", "scratch_allocate", "scratch_free", "scratch_reclaim"]),
    // The enqueue and the completion of a kernel are two operations, and one event.
    kind("KERNEL_DISPATCH", [12, 11, 11], "kernel_dispatch_operation", 3)
        .stored_as(&["", "kernel_dispatch", "kernel_dispatch"]),
    kind("MEMORY_COPY", [13, 10, 10], "memory_copy_operation", 5).stored_as(&[
        "", "copy_host_to_host", "copy_host_to_device", "copy_device_to_host",
        "copy_device_to_device",
    ]),
    kind("CORRELATION_ID_RETIREMENT", [0, 13, 0], "", 0),
    kind("RCCL_API", [14, 14, 13], "rccl_api_id", 52).in_1_0(37),
    kind("OMPT", [15, 15, 14], "ompt_operation", 31),
    kind("MEMORY_ALLOCATION", [16, 16, 15], "memory_allocation_operation", 5).stored_as(&[
        "", "memory_allocate", "memory_vmem_allocate", "memory_free", "memory_vmem_free",
    ]),
    kind("RUNTIME_INITIALIZATION", [17, 17, 0], "runtime_initialization_operation", 10).in_1_0(7),
    kind("ROCDECODE_API", [18, 18, 16], "rocdecode_api_id", 16),
    kind("ROCJPEG_API", [19, 19, 17], "rocjpeg_api_id", 9),
    kind("HIP_STREAM", [20, 20, 0], "hip_stream_operation", 4),
    kind("HIP_RUNTIME_API_EXT", [0, 21, 0], "hip_runtime_api_id", 546).in_1_0(477),
    kind("HIP_COMPILER_API_EXT", [0, 22, 0], "hip_compiler_api_id", 9),
    kind("ROCDECODE_API_EXT", [0, 23, 0], "rocdecode_api_id", 16),
    kind("KFD_EVENT_PAGE_MIGRATE", [0, 24, 0], "kfd_event_page_migrate_operation", 5),
    kind("KFD_EVENT_PAGE_FAULT", [0, 25, 0], "kfd_event_page_fault_operation", 5),
    kind("KFD_EVENT_QUEUE", [0, 26, 0], "kfd_event_queue_operation", 8),
    kind("KFD_EVENT_UNMAP_FROM_GPU", [0, 27, 0], "kfd_event_unmap_from_gpu_operation", 3),
    kind("KFD_EVENT_DROPPED_EVENTS", [0, 28, 0], "kfd_event_dropped_events_operation", 1),
    kind("KFD_PAGE_MIGRATE", [0, 29, 0], "kfd_page_migrate_operation", 4),
    kind("KFD_PAGE_FAULT", [0, 30, 0], "kfd_page_fault_operation", 4),
    kind("KFD_QUEUE", [0, 31, 0], "kfd_queue_operation", 6),
    kind("MARKER_CORE_RANGE_API", [21, 32, 18], "marker_core_range_api_id", 4)
        .stored_as(&["roctx_mark", "roctx_range", "roctx_process_range"]),
    kind("HIP_GRAPH", [22, 33, 0], "hip_graph_operation", 4)
        .stored_as(&["", "", "", "graph_launch"]),
    kind("ROCSHMEM_API", [23, 34, 19], "rocshmem_api_id", 9),
    kind("ROCSHMEM_API_EXT", [0, 35, 0], "rocshmem_api_id", 9),
    kind("HIPFILE_API", [24, 36, 20], "hipfile_api_id", 34),
    kind("HIPFILE_API_EXT", [0, 37, 0], "hipfile_api_id", 34),
    kind("HIP_EVENT", [25, 38, 21], "hip_event_operation", 3),
    kind("KERNEL_REPLAY", [26, 0, 0], "kernel_replay_operation", 3),
];

/// The name of one value of one of the SDK's enumerations, or of one that an argument has.
pub struct Name {
    /// The name of the enumeration's C type, without `rocprofiler_` and `_t`.
    pub enumeration: &'static str,
    /// The value.
    pub number: i32,
    /// The name that the SDK gives for it.
    pub name: &'static str,
    arguments: &'static str,
}

/// One parameter of a traced function.
pub struct Parameter {
    /// The parameter's name.
    pub name: &'static str,
    /// Its type, as C declares it.
    pub c_type: &'static str,
    /// Its offset in the ABI's union of arguments.
    pub offset: usize,
    /// How to print it: a class such as `u32`, a word such as `text` or `handle`, `=` before the
    /// [`Name::enumeration`] that names its values, or `*` before the shape of its target.
    pub shape: &'static str,
}

impl Name {
    /// Parses and returns every name. They are stored as one string, which has no pointers for the
    /// loader to relocate.
    pub fn all() -> impl Iterator<Item = Self> {
        include_str!("operations.tsv").lines().filter_map(|line| {
            let mut columns = line.splitn(4, '\t');
            Some(Self {
                enumeration: columns.next()?,
                number: columns.next()?.parse().ok()?,
                name: columns.next()?,
                arguments: columns.next().unwrap_or_default(),
            })
        })
    }

    /// Returns the parameters of the function that this value stands for, if it stands for one.
    pub fn parameters(&self) -> impl Iterator<Item = Parameter> {
        self.arguments.split('\t').filter_map(|column| {
            let mut parts = column.split('|');
            Some(Parameter {
                name: parts.next()?,
                c_type: parts.next()?,
                offset: parts.next()?.parse().ok()?,
                shape: parts.next()?,
            })
        })
    }
}
