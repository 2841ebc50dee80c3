//! Every kind that can be traced: its number in each of the ABI's three enumerations, and what
//! stands behind it.

use crate::names;
use crate::status::{Result, list, require};
use rocprof_os::warn;
use rocprof_record::{Op, RoctxFunction};
use rocprof_sdk_sys::*;
use rocprof_source_hip::HipTable;
use rocprof_source_hsa::HsaTable;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub(crate) type Operation = rocprofiler_tracing_operation_t;

#[derive(Clone, Copy)]
pub(crate) enum Source {
    Hsa(HsaTable),
    Hip(HipTable),
    HipWithArguments(HipTable),
    HipStreams,
    Roctx(&'static [RoctxFunction]),
    Ranges,
    Ompt,
    Kernels,
    Copies,
    Allocations,
    Scratch,
    CodeObjects,
    Runtimes,
    Retirement,
    /// A library, by its place in [`UNTRACED`].
    Untraced(usize),
    /// The driver's own events.
    Missing,
}

const UNTRACED: [&str; 3] = ["RCCL", "rocDecode", "rocJPEG"];
const RCCL: Source = Source::Untraced(0);
const ROCDECODE: Source = Source::Untraced(1);
const ROCJPEG: Source = Source::Untraced(2);

/// Zero where an enumeration lacks it.
pub(crate) struct Kind {
    pub(crate) callback: rocprofiler_callback_tracing_kind_t,
    pub(crate) buffer: rocprofiler_buffer_tracing_kind_t,
    pub(crate) request: rocprofiler_external_correlation_id_request_kind_t,
    /// Of its operations' names.
    pub(crate) family: &'static str,
    /// How many operations the ABI gives it.
    count: Operation,
    pub(crate) source: Source,
}

const fn kind(numbers: [u32; 3], family: &'static str, count: Operation, source: Source) -> Kind {
    Kind { callback: numbers[0], buffer: numbers[1], request: numbers[2], family, count, source }
}

#[rustfmt::skip]
static KINDS: [Kind; 33] = [
    kind([1, 1, 1], "hsa_core_api_id", 125, Source::Hsa(HsaTable::CoreApi)),
    kind([2, 2, 2], "hsa_amd_ext_api_id", 74, Source::Hsa(HsaTable::AmdExt)),
    kind([3, 3, 3], "hsa_image_ext_api_id", 13, Source::Hsa(HsaTable::ImageExt)),
    kind([4, 4, 4], "hsa_finalize_ext_api_id", 6, Source::Hsa(HsaTable::FinalizerExt)),
    kind([5, 5, 5], "hip_runtime_api_id", 477, Source::Hip(HipTable::Runtime)),
    kind([6, 6, 6], "hip_compiler_api_id", 9, Source::Hip(HipTable::Compiler)),
    kind([7, 7, 7], "marker_core_api_id", 6, Source::Roctx(RoctxFunction::CORE)),
    kind([8, 8, 8], "marker_control_api_id", 2, Source::Roctx(RoctxFunction::CONTROL)),
    kind([9, 9, 9], "marker_name_api_id", 4, Source::Roctx(RoctxFunction::NAME)),
    kind([10, 0, 0], "code_object_operation", 4, Source::CodeObjects),
    kind([11, 12, 12], "scratch_memory_operation", 4, Source::Scratch),
    kind([12, 11, 11], "kernel_dispatch_operation", 3, Source::Kernels),
    kind([13, 10, 10], "memory_copy_operation", 5, Source::Copies),
    kind([0, 13, 0], "", 0, Source::Retirement),
    kind([14, 14, 13], "rccl_api_id", 37, RCCL),
    kind([15, 15, 14], "ompt_operation", Op::OMPT_CALLBACKS, Source::Ompt),
    kind([16, 16, 15], "memory_allocation_operation", 5, Source::Allocations),
    kind([17, 17, 0], "runtime_initialization_operation", 7, Source::Runtimes),
    kind([18, 18, 16], "rocdecode_api_id", 16, ROCDECODE),
    kind([19, 19, 17], "rocjpeg_api_id", 9, ROCJPEG),
    kind([20, 20, 0], "hip_stream_operation", 4, Source::HipStreams),
    kind([0, 21, 0], "hip_runtime_api_id", 477, Source::HipWithArguments(HipTable::Runtime)),
    kind([0, 22, 0], "hip_compiler_api_id", 9, Source::HipWithArguments(HipTable::Compiler)),
    kind([0, 23, 0], "rocdecode_api_id", 16, ROCDECODE),
    kind([0, 24, 0], "kfd_event_page_migrate_operation", 5, Source::Missing),
    kind([0, 25, 0], "kfd_event_page_fault_operation", 5, Source::Missing),
    kind([0, 26, 0], "kfd_event_queue_operation", 8, Source::Missing),
    kind([0, 27, 0], "kfd_event_unmap_from_gpu_operation", 3, Source::Missing),
    kind([0, 28, 0], "kfd_event_dropped_events_operation", 1, Source::Missing),
    kind([0, 29, 0], "kfd_page_migrate_operation", 4, Source::Missing),
    kind([0, 30, 0], "kfd_page_fault_operation", 4, Source::Missing),
    kind([0, 31, 0], "kfd_queue_operation", 6, Source::Missing),
    kind([21, 32, 18], "marker_core_range_api_id", 4, Source::Ranges),
];

impl Kind {
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        KINDS.iter()
    }

    /// `numbering` picks one of the three enumerations.
    pub(crate) fn find(numbering: fn(&Self) -> u32, number: u32) -> Result<&'static Self> {
        let found = Self::all().find(|&kind| number != 0 && numbering(kind) == number);
        found.ok_or(ROCPROFILER_STATUS_ERROR_KIND_NOT_FOUND)
    }

    pub(crate) fn name_of(&self, operation: Operation) -> Option<&'static names::Entry> {
        names::find(self.family, operation)
    }

    pub(crate) fn operations(&self) -> std::ops::Range<Operation> {
        0..self.count
    }

    /// Those that a client lists, each once; all, if it lists none.
    ///
    /// # Safety
    /// `listed` is null or has `count` items.
    pub(crate) unsafe fn chosen(
        &self,
        listed: *const Operation,
        count: usize,
    ) -> Result<Vec<Operation>> {
        /// HIP gains functions with each release, and clients name them from newer headers.
        const HIP_LIMIT: Operation = 512;

        // SAFETY: the caller's promise.
        let listed = unsafe { list(listed, count) }?;
        let limit = if self.family == "hip_runtime_api_id" { HIP_LIMIT } else { self.count };
        let is_known = |operation| (0..limit).contains(operation);
        require(listed.iter().all(is_known), ROCPROFILER_STATUS_ERROR_OPERATION_NOT_FOUND)?;
        Ok(self
            .operations()
            .filter(|operation| listed.is_empty() || listed.contains(operation))
            .collect())
    }

    /// What the core calls each of these operations, if it has it.
    pub(crate) fn ops(&self, operations: &[Operation]) -> Vec<(Operation, Op)> {
        let from_one = |ops: &[Op]| (1..).zip(ops.iter().copied()).collect();
        let mut all: Vec<(Operation, Op)> = match self.source {
            Source::Hsa(table) => {
                (0..).zip(table.functions().map(|function| function.op())).collect()
            }
            Source::Hip(table) | Source::HipWithArguments(table) => {
                (0..).zip(table.functions().iter().map(|function| function.op())).collect()
            }
            Source::HipStreams => from_one(&Op::HIP_STREAM),
            Source::Roctx(functions) => {
                (0..).zip(functions.iter().map(|function| function.op())).collect()
            }
            Source::Ranges => (0..)
                .zip([Op::MARK, Op::RANGE, Op::PROCESS_RANGE, RoctxFunction::GetThreadId.op()])
                .collect(),
            Source::Ompt => self.operations().map(|id| (id, Op::ompt_callback(id))).collect(),
            Source::Kernels => from_one(&[Op::KERNEL; 2]),
            Source::Copies => from_one(&[
                Op::COPY_HOST_TO_HOST,
                Op::COPY_HOST_TO_DEVICE,
                Op::COPY_DEVICE_TO_HOST,
                Op::COPY_DEVICE_TO_DEVICE,
            ]),
            Source::Allocations => {
                from_one(&[Op::ALLOCATE, Op::VMEM_ALLOCATE, Op::FREE, Op::VMEM_FREE])
            }
            Source::Scratch => from_one(&Op::SCRATCH),
            _ => Vec::new(),
        };
        all.retain(|(operation, _)| operations.binary_search(operation).is_ok());
        all
    }

    /// Says once what a client has asked for and will not get.
    pub(crate) fn warn_of_gaps(&self) {
        static WARNED: AtomicU32 = AtomicU32::new(0);
        let is_first = |bit: usize| WARNED.fetch_or(1 << bit, SeqCst) & 1 << bit == 0;
        match self.source {
            Source::Untraced(library) if is_first(library) => {
                warn(format_args!(
                    "a client asked for {} calls, which this release does not trace",
                    UNTRACED[library]
                ));
            }
            Source::Ompt
                if rocprof_source_ompt::has_started_without_us() && is_first(UNTRACED.len()) =>
            {
                warn(
                    "a client asked for OpenMP after it had started, too late for OMPT; it gets none",
                );
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(family: &'static str, number: u32) -> Option<&'static str> {
        names::find(family, number as i32).map(|entry| entry.name.to_str().unwrap())
    }

    #[test]
    fn each_kind_has_one_name_in_every_enumeration_and_all_its_operations() {
        let families = [
            "callback_tracing_kind",
            "buffer_tracing_kind",
            "external_correlation_id_request_kind",
        ];
        let mut counts = [0; 3];
        for kind in Kind::all() {
            let numbers = [kind.callback, kind.buffer, kind.request];
            let mut named: Vec<_> = (0..3)
                .filter(|&index| numbers[index] != 0)
                .map(|index| {
                    counts[index] += 1;
                    name(families[index], numbers[index]).unwrap()
                })
                .collect();
            named.dedup();
            assert_eq!(named.len(), 1, "{named:?}");
            assert!(
                kind.operations().all(|operation| kind.name_of(operation).is_some()),
                "{named:?}"
            );
            assert!(kind.name_of(kind.count).is_none(), "{named:?}");
        }
        let lasts = [
            ROCPROFILER_CALLBACK_TRACING_LAST,
            ROCPROFILER_BUFFER_TRACING_LAST,
            ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_LAST,
        ];
        assert_eq!(counts, lasts.map(|last| last - 1));
    }

    #[test]
    fn each_hsa_and_hip_operation_is_the_function_of_that_name() {
        for kind in
            Kind::all().filter(|kind| matches!(kind.source, Source::Hsa(_) | Source::Hip(_)))
        {
            let ops = kind.ops(&kind.operations().collect::<Vec<_>>());
            assert_eq!(ops.len(), kind.operations().len());
            for (operation, op) in ops {
                let ours = Op::events().find(|event| event.0 == op).unwrap().1;
                assert_eq!(name(kind.family, operation as u32), Some(ours));
            }
        }
    }
}
