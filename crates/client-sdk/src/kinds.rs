//! Connects each of the SDK's tracing kinds to the operations of the core that produce it.

use crate::known_ids::KnownIds;
use crate::names;
use crate::status::{Result, list, require};
use rocprof_os::warn;
use rocprof_record::{Family, Op, RoctxFunction};
use rocprof_sdk_sys::names::{TRACING_KINDS, TracingKind};
use rocprof_sdk_sys::*;
use rocprof_source_hip::HipTable;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub(crate) type Operation = rocprofiler_tracing_operation_t;

/// What produces the callbacks and the records of a tracing kind.
#[derive(Clone, Copy)]
pub(crate) enum Producer {
    Calls(&'static Family),
    HipWithArguments(HipTable),
    HipStreams,
    HipGraphs,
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
    /// Events that no source traces, by their index in [`UNTRACED`].
    Untraced(usize),
    /// The repeating of kernels, which a client cannot configure.
    Replay,
    /// The kernel driver's events, which no source traces.
    Missing,
}

/// The enumeration of the operations of each such kind, and what users call its events.
const UNTRACED: [(&str, &str); 5] = [
    ("rocdecode_api_id", "rocDecode calls"),
    ("rocjpeg_api_id", "rocJPEG calls"),
    ("rocshmem_api_id", "rocSHMEM calls"),
    ("hipfile_api_id", "hipFile calls"),
    ("hip_event_operation", "the barriers of HIP events"),
];

impl Producer {
    fn of(kind: &TracingKind) -> Self {
        if let Some(family) = Family::all().iter().find(|family| family.sdk_kind == kind.name) {
            return Self::Calls(family);
        }
        match kind.name {
            "HIP_RUNTIME_API_EXT" => Self::HipWithArguments(HipTable::Runtime),
            "HIP_COMPILER_API_EXT" => Self::HipWithArguments(HipTable::Compiler),
            "HIP_STREAM" => Self::HipStreams,
            "HIP_GRAPH" => Self::HipGraphs,
            "KERNEL_REPLAY" => Self::Replay,
            "MARKER_CORE_API" => Self::Roctx(RoctxFunction::CORE),
            "MARKER_CONTROL_API" => Self::Roctx(RoctxFunction::CONTROL),
            "MARKER_NAME_API" => Self::Roctx(RoctxFunction::NAME),
            "MARKER_CORE_RANGE_API" => Self::Ranges,
            "OMPT" => Self::Ompt,
            "KERNEL_DISPATCH" => Self::Kernels,
            "MEMORY_COPY" => Self::Copies,
            "MEMORY_ALLOCATION" => Self::Allocations,
            "SCRATCH_MEMORY" => Self::Scratch,
            "CODE_OBJECT" => Self::CodeObjects,
            "RUNTIME_INITIALIZATION" => Self::Runtimes,
            "CORRELATION_ID_RETIREMENT" => Self::Retirement,
            _ => {
                let library = UNTRACED.iter().position(|library| library.0 == kind.operations);
                library.map_or(Self::Missing, Self::Untraced)
            }
        }
    }
}

/// One of the SDK's tracing kinds, with its producer.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub(crate) sdk: &'static TracingKind,
    pub(crate) producer: Producer,
}

/// Returns a kind's number in one of the ABI's three enumerations of kinds.
pub(crate) type Numbering = fn(&TracingKind) -> u32;

impl Kind {
    fn new(sdk: &'static TracingKind) -> Self {
        Self { sdk, producer: Producer::of(sdk) }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        TRACING_KINDS.iter().map(Self::new)
    }

    pub(crate) fn find(numbering: Numbering, number: u32) -> Result<Self> {
        let found = TRACING_KINDS.iter().find(|&kind| number != 0 && numbering(kind) == number);
        found.map(Self::new).ok_or(ROCPROFILER_STATUS_ERROR_KIND_NOT_FOUND)
    }

    pub(crate) fn name_of(&self, operation: Operation) -> Option<&'static names::Entry> {
        names::find(self.sdk.operations, operation)
    }

    pub(crate) fn operations(&self) -> std::ops::Range<Operation> {
        0..self.sdk.count
    }

    /// Returns the operations that a client lists, in order and once each. If it lists none, they
    /// are all that it knows.
    ///
    /// # Safety
    /// `listed` is null or has `count` items.
    pub(crate) unsafe fn chosen(
        &self,
        listed: *const Operation,
        count: usize,
        known: KnownIds,
    ) -> Result<Vec<Operation>> {
        /// APIs gain functions with each release, and clients name them from newer headers.
        const ROOM_TO_GROW: Operation = 128;

        // SAFETY: the caller's promise.
        let listed = unsafe { list(listed, count) }?;
        if listed.is_empty() {
            return Ok((0..known.operations(self.sdk)).collect());
        }
        let has_grown = self.sdk.count > self.sdk.count_in_1_0;
        let limit = self.sdk.count + if has_grown { ROOM_TO_GROW } else { 0 };
        let exists = |operation| (0..limit).contains(operation);
        require(listed.iter().all(exists), ROCPROFILER_STATUS_ERROR_OPERATION_NOT_FOUND)?;
        Ok(self.operations().filter(|operation| listed.contains(operation)).collect())
    }

    /// Pairs each of these operations, which are sorted, with the core's, if the core has it.
    pub(crate) fn ops(&self, operations: &[Operation]) -> Vec<(Operation, Op)> {
        let from_one = |ops: &[Op]| (1..).zip(ops.iter().copied()).collect();
        let stored = (0..).zip(self.sdk.stored_as).filter(|(_, name)| !name.is_empty());
        let stored = stored.filter_map(|(operation, &name)| {
            Some((operation, Op::events().find(|event| event.1 == name)?.0))
        });
        let mut all: Vec<(Operation, Op)> = match self.producer {
            Producer::Calls(family) => (0..).zip(family.ops()).collect(),
            Producer::HipWithArguments(table) => {
                (0..).zip(table.functions().iter().map(|function| function.op())).collect()
            }
            Producer::HipStreams => from_one(&Op::HIP_STREAM),
            Producer::HipGraphs => from_one(&Op::HIP_GRAPH),
            Producer::Roctx(functions) => {
                (0..).zip(functions.iter().map(|function| function.op())).collect()
            }
            Producer::Ranges => {
                let operation = ROCPROFILER_MARKER_CORE_RANGE_API_ID_roctxGetThreadId as Operation;
                stored.chain([(operation, RoctxFunction::GetThreadId.op())]).collect()
            }
            Producer::Ompt => self.operations().map(|id| (id, Op::ompt_callback(id))).collect(),
            Producer::Kernels | Producer::Copies | Producer::Allocations => stored.collect(),
            Producer::Scratch => from_one(&Op::SCRATCH),
            _ => Vec::new(),
        };
        all.retain(|(operation, _)| operations.binary_search(operation).is_ok());
        all
    }

    /// Does the same as [`Kind::ops`], for the operations that make records in a buffer.
    pub(crate) fn buffered_ops(&self, operations: &[Operation]) -> Vec<(Operation, Op)> {
        let mut ops = self.ops(operations);
        if let Producer::HipGraphs = self.producer {
            ops.retain(|op| op.0 == ROCPROFILER_HIP_GRAPH_OPERATION_EXEC_LAUNCH as Operation);
            ops.iter_mut().for_each(|op| op.1 = Op::GRAPH_LAUNCH);
        }
        ops
    }

    /// Warns, once, of what a client has asked for and will not get.
    pub(crate) fn warn_of_gaps(&self) {
        static WARNED: AtomicU32 = AtomicU32::new(0);
        let is_first = |bit: usize| WARNED.fetch_or(1 << bit, SeqCst) & 1 << bit == 0;
        match self.producer {
            Producer::Untraced(library) if is_first(library) => {
                warn(format_args!(
                    "a client asked for {}, which this release does not trace",
                    UNTRACED[library].1
                ));
            }
            Producer::Ompt
                if rocprof_source_ompt::has_started_without_us() && is_first(UNTRACED.len()) =>
            {
                warn(
                    "a client asked for OpenMP after it had started, too late for OMPT; it gets none",
                );
            }
            Producer::Missing if is_first(UNTRACED.len() + 1) => {
                warn("a client asked for the driver's events, which this release does not trace");
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(enumeration: &'static str, number: u32) -> Option<&'static str> {
        names::find(enumeration, number as i32).map(|entry| entry.name.to_str().unwrap())
    }

    #[test]
    fn each_kind_has_one_name_in_every_enumeration_and_all_its_operations() {
        let enumerations = [
            "callback_tracing_kind",
            "buffer_tracing_kind",
            "external_correlation_id_request_kind",
        ];
        let mut counts = [0; 3];
        for kind in Kind::all() {
            let numbers = [kind.sdk.callback, kind.sdk.buffer, kind.sdk.request];
            let mut named: Vec<_> = (0..3)
                .filter(|&index| numbers[index] != 0)
                .map(|index| {
                    counts[index] += 1;
                    name(enumerations[index], numbers[index]).unwrap()
                })
                .collect();
            named.dedup();
            assert_eq!(named, [kind.sdk.name]);
            assert!(
                kind.operations().all(|operation| kind.name_of(operation).is_some()),
                "{named:?}"
            );
            assert!(kind.name_of(kind.sdk.count).is_none(), "{named:?}");
        }
        let lasts = [
            ROCPROFILER_CALLBACK_TRACING_LAST,
            ROCPROFILER_BUFFER_TRACING_LAST,
            ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_LAST,
        ];
        assert_eq!(counts, lasts.map(|last| last - 1));
    }

    #[test]
    fn each_operation_of_an_api_is_the_function_of_that_name() {
        for kind in Kind::all().filter(|kind| matches!(kind.producer, Producer::Calls(_))) {
            let ops = kind.ops(&kind.operations().collect::<Vec<_>>());
            assert_eq!(ops.len(), kind.operations().len());
            for (operation, op) in ops {
                let ours = Op::events().find(|event| event.0 == op).unwrap().1;
                assert_eq!(name(kind.sdk.operations, operation as u32), Some(ours));
            }
        }
    }

    #[test]
    fn every_kind_but_the_drivers_has_a_producer_with_all_its_stored_events() {
        for kind in Kind::all() {
            let TracingKind { name, stored_as, count, .. } = *kind.sdk;
            assert_eq!(
                matches!(kind.producer, Producer::Missing),
                name.starts_with("KFD_"),
                "{name}"
            );
            let ops = kind.buffered_ops(&kind.operations().collect::<Vec<_>>());
            for (operation, stored) in (0..).zip(stored_as) {
                let op = ops.iter().find(|op| op.0 == operation);
                assert_eq!(op.map_or("", |op| op.1.name()), *stored, "{name}");
            }
            assert!(name != "OMPT" || count == Op::OMPT_CALLBACKS);
        }
    }
}
