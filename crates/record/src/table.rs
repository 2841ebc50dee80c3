//! Describes every event that is not a call of a runtime's function, each in one row.

use crate::FieldType::{self, Code, Hex, Id, Name, Number, Signed, Stack, Text};
use crate::column::{self, Column};
use crate::{
    CopyArgs, GraphLaunchArgs, KernelArgs, Kind, Op, Operation, Schema, Shape, communication,
};

pub(crate) struct EventRow {
    pub(crate) op: Op,
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) shape: Shape,
    variants: &'static [&'static str],
    fields: &'static [Column],
}

const fn word(name: &'static str, r#type: FieldType) -> Column {
    (name, r#type, 64)
}

const fn bits(name: &'static str, bits: u8) -> Column {
    (name, Number, bits)
}

const CODE: Column = word("code", Code);
const RANGE_ID: Column = word("range_id", Id);
const RANGE: Column = word("range", Text);
const TASK: Column = word("task", Id);
const OPERATOR: Column = word("name", Name);
const SEQUENCE: Column = word("sequence", Signed);
const DEVICE: Column = ("device", Signed, 32);
const IMAGE: &[Column] = &[DEVICE, word("bytes", Number), word("address", Hex)];
const MESSAGE: &[Column] = &[word("message", Name)];
const MUTEX: &[Column] = &[CODE, word("wait_id", Hex)];
const MEMORY: &[Column] = &[
    word("agent", Number),
    word("bytes", Number),
    word("address", Hex),
    RANGE,
    word("stack", Stack),
];
/// The agent is 0, which is a CPU's index, if the queue is older than our hooks.
const SCRATCH: &[Column] =
    &[word("agent", Number), word("queue", Number), word("flags", Hex), word("bytes", Number)];

const KERNEL: &[Column] = KernelArgs::COLUMNS;
const COPY: &[Column] = CopyArgs::COLUMNS;

/// The variants of a kernel say what a kernel of HIP's own does. An ordinary kernel has the first.
#[rustfmt::skip]
const KERNEL_VARIANTS: &[&str] = &[
    "", "copy_host_to_host", "copy_host_to_device", "copy_device_to_host", "copy_device_to_device",
    "fill",
];

// The OpenMP specification's enumerations, by value.
const THREAD_TYPES: &[&str] = &["", "initial", "worker", "other", "unknown"];
#[rustfmt::skip]
const SYNC_KINDS: &[&str] = &[
    "", "barrier", "barrier_implicit", "barrier_explicit", "barrier_implementation", "taskwait",
    "taskgroup", "reduction", "barrier_implicit_workshare", "barrier_implicit_parallel",
    "barrier_teams",
];
#[rustfmt::skip]
const WORK_KINDS: &[&str] = &[
    "", "loop", "sections", "single_executor", "single_other", "workshare", "distribute",
    "taskloop", "scope", "", "loop_static", "loop_dynamic", "loop_guided", "loop_other",
];
const DISPATCH_KINDS: &[&str] =
    &["", "iteration", "section", "ws_loop_chunk", "taskloop_chunk", "distribute_chunk"];
#[rustfmt::skip]
const TASK_STATUSES: &[&str] = &[
    "", "complete", "yield", "cancel", "detach", "early_fulfill", "late_fulfill", "switch",
    "taskwait_complete",
];
const MUTEX_KINDS: &[&str] =
    &["", "lock", "test_lock", "nest_lock", "test_nest_lock", "critical", "atomic", "ordered"];
const DEPENDENCE_TYPES: &[&str] =
    &["", "in", "out", "inout", "mutexinoutset", "source", "sink", "inoutset"];
const ENDPOINTS: &[&str] = &["", "begin", "end"];
#[rustfmt::skip]
const TARGET_KINDS: &[&str] = &[
    "", "target", "enter_data", "exit_data", "update", "", "", "", "",
    "target_nowait", "enter_data_nowait", "exit_data_nowait", "update_nowait",
];
#[rustfmt::skip]
const DATA_OP_KINDS: &[&str] = &[
    "", "alloc", "transfer_to_device", "transfer_from_device", "delete", "associate",
    "disassociate", "", "", "", "", "", "", "", "", "", "",
    "alloc_async", "transfer_to_device_async", "transfer_from_device_async", "delete_async",
];
const SEVERITIES: &[&str] = &["", "warning", "fatal"];

macro_rules! events {
    ($($op:ident $name:literal $kind:ident $shape:ident $variants:expr, $fields:expr;)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Index {
            $($op,)*
        }

        impl Op {
            $(
                #[doc = concat!("The event `", $name, "`.")]
                pub const $op: Self = Self(Self::FIRST_EVENT.0 + Index::$op as u16);
            )*
        }

        pub(crate) const EVENTS: &[EventRow] = &[$(EventRow {
            op: Op::$op,
            name: $name,
            kind: Kind::$kind,
            shape: Shape::$shape,
            variants: $variants,
            fields: $fields,
        },)*];
    };
}

events! {
    MARK                  "roctx_mark"            Marker Instant  &[], MESSAGE;
    RANGE                 "roctx_range"           Marker Span     &[], MESSAGE;
    PROCESS_RANGE         "roctx_process_range"   Marker FreeSpan &[], MESSAGE;

    KERNEL                "kernel_dispatch"       Kernel Gpu      KERNEL_VARIANTS, KERNEL;
    COPY_HOST_TO_HOST     "copy_host_to_host"     Copy   Gpu      &[], COPY;
    COPY_HOST_TO_DEVICE   "copy_host_to_device"   Copy   Gpu      &[], COPY;
    COPY_DEVICE_TO_HOST   "copy_device_to_host"   Copy   Gpu      &[], COPY;
    COPY_DEVICE_TO_DEVICE "copy_device_to_device" Copy   Gpu      &[], COPY;
    GRAPH_LAUNCH          "graph_launch"          Graph  Span     &[], GraphLaunchArgs::COLUMNS;
    ALLOCATE              "memory_allocate"       Memory Span     &[], MEMORY;
    FREE                  "memory_free"           Memory Span     &[], MEMORY;
    VMEM_ALLOCATE         "memory_vmem_allocate"  Memory Span     &[], MEMORY;
    VMEM_FREE             "memory_vmem_free"      Memory Span     &[], MEMORY;

    SCRATCH_ALLOCATE      "scratch_allocate"      Scratch Span    &[], SCRATCH;
    SCRATCH_FREE          "scratch_free"          Scratch Span    &[], SCRATCH;
    SCRATCH_RECLAIM       "scratch_reclaim"       Scratch Span    &[], SCRATCH;

    RCCL_OPERATION        "rccl_operation"        Rccl   Instant  &[], communication::RCCL_OPERATION;

    TORCH_OPERATOR        "torch_operator"        Torch  Span     &[], &[OPERATOR, SEQUENCE];
    TORCH_BACKWARD        "torch_backward"        Torch  Span     &[],
        &[OPERATOR, SEQUENCE, word("forward_id", Id)];

    OMP_THREAD_BEGIN      "omp_thread_begin"      Ompt   Instant  THREAD_TYPES, &[];
    OMP_THREAD_END        "omp_thread_end"        Ompt   Instant  &[], &[];
    OMP_PARALLEL          "omp_parallel"          Ompt   Span     &[],
        &[CODE, bits("requested_threads", 32), ("flags", Hex, 32), RANGE_ID, RANGE];
    OMP_INITIAL_TASK      "omp_initial_task"      Ompt   FreeSpan &[], &[];
    OMP_IMPLICIT_TASK     "omp_implicit_task"     Ompt   Span     &[],
        &[CODE, bits("thread_index", 32), bits("team_size", 32)];
    OMP_TASK_CREATE       "omp_task_create"       Ompt   Instant  &[],
        &[CODE, ("flags", Hex, 32), bits("has_dependences", 32)];
    OMP_TASK              "omp_task"              Ompt   Span     TASK_STATUSES, &[CODE, TASK];
    OMP_TASK_SCHEDULE     "omp_task_schedule"     Ompt   Instant  TASK_STATUSES, &[CODE, TASK];
    OMP_DEPENDENCES       "omp_dependences"       Ompt   Instant  DEPENDENCE_TYPES,
        &[CODE, TASK, word("variable", Hex)];
    OMP_TASK_DEPENDENCE   "omp_task_dependence"   Ompt   Instant  &[],
        &[CODE, TASK, word("source_task", Id)];
    OMP_WORK              "omp_work"              Ompt   Span     WORK_KINDS,
        &[CODE, word("count", Number)];
    OMP_DISPATCH          "omp_dispatch"          Ompt   Instant  DISPATCH_KINDS,
        &[CODE, word("first", Number), word("iterations", Number)];
    OMP_MASKED            "omp_masked"            Ompt   Span     &[], &[CODE];
    OMP_SYNC_REGION       "omp_sync_region"       Ompt   Span     SYNC_KINDS, &[CODE];
    OMP_SYNC_REGION_WAIT  "omp_sync_region_wait"  Ompt   Span     SYNC_KINDS, &[CODE];
    OMP_REDUCTION         "omp_reduction"         Ompt   Span     &[], &[CODE];
    OMP_MUTEX_ACQUIRE     "omp_mutex_acquire"     Ompt   Span     MUTEX_KINDS, MUTEX;
    OMP_MUTEX_TEST        "omp_mutex_test"        Ompt   Instant  MUTEX_KINDS, MUTEX;
    OMP_MUTEX_RELEASED    "omp_mutex_released"    Ompt   Instant  MUTEX_KINDS, MUTEX;
    OMP_LOCK_INIT         "omp_lock_init"         Ompt   Instant  MUTEX_KINDS, MUTEX;
    OMP_LOCK_DESTROY      "omp_lock_destroy"      Ompt   Instant  MUTEX_KINDS, MUTEX;
    OMP_NEST_LOCK         "omp_nest_lock"         Ompt   Instant  ENDPOINTS, MUTEX;
    OMP_FLUSH             "omp_flush"             Ompt   Instant  &[], &[CODE];
    OMP_CANCEL            "omp_cancel"            Ompt   Instant  &[],
        &[CODE, TASK, word("flags", Hex)];
    OMP_ERROR             "omp_error"             Ompt   Instant  SEVERITIES,
        &[CODE, word("message", Text)];

    OMP_DEVICE_INITIALIZE "omp_device_initialize" Ompt   Instant  &[],
        &[DEVICE, word("type", Text)];
    OMP_DEVICE_LOAD       "omp_device_load"       Ompt   Instant  &[], IMAGE;
    OMP_DEVICE_UNLOAD     "omp_device_unload"     Ompt   Instant  &[], IMAGE;
    OMP_DEVICE_FINALIZE   "omp_device_finalize"   Ompt   Instant  &[], &[DEVICE];
    OMP_TARGET            "omp_target"            Ompt   Span     TARGET_KINDS,
        &[CODE, DEVICE, TASK, RANGE_ID, RANGE];
    OMP_TARGET_DATA_OP    "omp_target_data_op"    Ompt   Span     DATA_OP_KINDS,
        &[CODE, DEVICE, word("bytes", Number), word("src", Hex), word("dst", Hex),
            ("src_device", Signed, 32), ("dst_device", Signed, 32)];
    OMP_TARGET_SUBMIT     "omp_target_submit"     Ompt   Span     &[],
        &[CODE, DEVICE, bits("requested_teams", 32)];
}

impl Op {
    /// The operations on scratch memory, in the order of the runtime's events.
    pub const SCRATCH: [Self; 3] =
        [Self::SCRATCH_ALLOCATE, Self::SCRATCH_FREE, Self::SCRATCH_RECLAIM];
}

impl Schema {
    /// Returns the operations of this release.
    pub fn current() -> Self {
        let mut rows = EVENTS.iter();
        let describe = |(op, name, kind): (Op, &'static str, Kind)| {
            let row = rows.next();
            Operation {
                op,
                name: name.into(),
                kind,
                shape: row.map_or(Shape::Span, |row| row.shape),
                variants: row
                    .iter()
                    .flat_map(|row| row.variants)
                    .map(|&name| name.into())
                    .collect(),
                fields: row.map(|row| column::fields(row.fields)).unwrap_or_default(),
            }
        };
        Self { operations: Op::events().map(describe).collect(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::{MAX_STORED_ARGS, gpu};

    #[test]
    fn every_field_lies_within_one_argument_of_a_record() {
        let schema = Schema::current();
        for operation in &schema.operations {
            assert_eq!(schema.get(operation.op), Some(operation));
            for field in &operation.fields {
                assert!(field.shift + field.bits <= 64, "{}: {field:?}", operation.name);
                assert!(usize::from(field.arg) < MAX_STORED_ARGS, "{}: {field:?}", operation.name);
            }
        }
    }

    #[test]
    fn all_gpu_work_has_its_launch_time_in_the_same_argument() {
        let operations = Schema::current().operations.into_iter();
        let launched = operations.filter(|operation| operation.shape == Shape::Gpu);
        let args: Vec<usize> =
            launched.map(|gpu| gpu.field("launched").unwrap().arg.into()).collect();
        assert_eq!(args, [gpu::LAUNCHED; 5]);
    }
}
