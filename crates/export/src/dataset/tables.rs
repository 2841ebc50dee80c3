//! Declares the tables of the data set. Each also has the columns `rank` and `process`, and gets
//! `host` from its directory.
//!
//! A new column needs a line here and one in `docs/large-jobs.md`. A new table also needs a call
//! of its function in `process.rs`.

use super::process::ProcessFacts;
use super::stacks::Origin;
use super::sums::{Activity, Name};
use super::writer::{CreateTable, RowOwner, Sort, TableWriter, tables};
use crate::Error;
use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use rocprof_analysis::timeline::TimedStep;
use rocprof_record::definition::Communicator;
use rocprof_record::{Kind, Nanos, StackId};
use rocprof_symbols::{Frame, FrameKind, Stack};
use rocprof_trace::{Communication, Durations, Keep, Process, Sample, StateSpan, Texts};

fn unless_zero(number: u64) -> Option<u64> {
    (number != 0).then_some(number)
}

fn library(is_rccl: bool) -> &'static str {
    if is_rccl { "rccl" } else { "mpi" }
}

/// Returns what a copy is called, whether a copy engine or a kernel of HIP's has made it.
fn name_of_copy<'a>(entry: &Entry<'a>) -> &'a str {
    let variant = entry.event.record.header().variant();
    entry.event.operation.copy_by_kernel(variant).unwrap_or(entry.title())
}

tables! {
    processes: (process: &Process, facts: &ProcessFacts) {
        pid: Number = u64::from(process.metadata.pid),
        program: Text = &*process.metadata.program,
        ranks: Number = process.metadata.run.ranks.map(u64::from),
        start_ns: Time = facts.extent.map(|[start, _]| start),
        end_ns: Time = facts.extent.map(|[_, end]| end),
        clock_offset_ns: Signed = facts.booted,
        records: Number = facts.records,
        dropped: Number = facts.dropped,
        keeps: Text = match process.metadata.keeps {
            Keep::All if process.metadata.earlier_events == 0 => "all",
            Keep::All | Keep::Last => "last",
            Keep::Totals => "totals",
        },
        state: Text = &*process.state(),
    }
    kernels: (entry: &Entry, origin: &Origin) {
        name: Text = &*entry.name(),
        start_ns: Time = entry.start,
        end_ns: Time = entry.end,
        duration_ns: Serial = entry.duration(),
        launched_ns: Time = entry.event.launched(),
        unfinished: Flag = entry.event.is_unfinished(),
        tid: Number = entry.tid(),
        correlation_id: Serial = entry.id(),
        dispatch_id: Serial = entry.find(KnownField::DispatchId),
        range: Text = entry.range().as_deref(),
        agent: Number = entry.find(KnownField::Agent),
        queue: Number = entry.find(KnownField::Queue),
        stream: Number = entry.find(KnownField::Stream),
        graph: Number = entry.find(KnownField::Graph),
        grid_x: Number = entry.find(KnownField::GridX),
        grid_y: Number = entry.find(KnownField::GridY),
        grid_z: Number = entry.find(KnownField::GridZ),
        workgroup_x: Number = entry.find(KnownField::WorkgroupX),
        workgroup_y: Number = entry.find(KnownField::WorkgroupY),
        workgroup_z: Number = entry.find(KnownField::WorkgroupZ),
        lds_bytes: Number = entry.find(KnownField::LdsBytes),
        scratch_bytes: Number = entry.find(KnownField::ScratchBytes),
        stack: Id = origin.stack.0,
        operator: Text = origin.operator,
    }
    copies: (entry: &Entry, origin: &Origin) {
        name: Text = name_of_copy(entry),
        start_ns: Time = entry.start,
        end_ns: Time = entry.end,
        duration_ns: Serial = entry.duration(),
        launched_ns: Time = entry.event.launched(),
        unfinished: Flag = entry.event.is_unfinished(),
        tid: Number = entry.tid(),
        correlation_id: Serial = entry.id(),
        range: Text = entry.range().as_deref(),
        bytes: Number = entry.find(KnownField::Bytes),
        src_agent: Number = entry.find(KnownField::SrcAgent),
        dst_agent: Number = entry.find(KnownField::DstAgent),
        stream: Number = entry.find(KnownField::Stream),
        by_kernel: Flag = entry.kind() == Kind::Kernel,
        stack: Id = origin.stack.0,
        operator: Text = origin.operator,
    }
    calls: (entry: &Entry, origin: &Origin) {
        kind: Text = entry.kind().name(),
        name: Text = &*entry.name(),
        start_ns: Time = entry.start,
        end_ns: Time = entry.end,
        duration_ns: Serial = entry.duration(),
        unfinished: Flag = entry.event.is_unfinished(),
        tid: Number = entry.tid(),
        correlation_id: Serial = entry.id(),
        ancestor_id: Serial = unless_zero(entry.ancestor()),
        stack: Id = origin.stack.0,
    }
    ranges: (entry: &Entry) {
        operation: Text = &*entry.event.operation.name,
        name: Text = &*entry.name(),
        start_ns: Time = entry.start,
        end_ns: Time = entry.end,
        duration_ns: Serial = entry.duration(),
        unfinished: Flag = entry.event.is_unfinished(),
        tid: Number = entry.tid(),
        correlation_id: Serial = entry.id(),
        ancestor_id: Serial = unless_zero(entry.ancestor()),
    }
    allocations: (entry: &Entry, origin: &Origin) {
        name: Text = entry.title(),
        start_ns: Time = entry.start,
        end_ns: Time = entry.end,
        tid: Number = entry.tid(),
        correlation_id: Serial = entry.id(),
        range: Text = entry.range().as_deref(),
        agent: Number = entry.find_unless_free(KnownField::Agent),
        bytes: Number = entry.find_unless_free(KnownField::Bytes),
        address: Id = entry.get(KnownField::Address),
        stack: Id = origin.stack.0,
    }
    stacks: (id: StackId, stack: &Stack, depth: u64, frame: &Frame, is_own: bool) {
        stack: Id = id.0,
        depth: Number = depth,
        kind: Text = match frame.kind {
            FrameKind::Native => "native",
            FrameKind::Inlined => "inlined",
            FrameKind::Python => "python",
            FrameKind::Operator => "operator",
            FrameKind::BackwardOperator => "backward_operator",
        },
        function: Text = &*frame.name(),
        file: Text = frame.line.as_ref().map(|(file, _)| &**file),
        line: Number = frame.line.as_ref().map(|&(_, line)| u64::from(line)),
        binary_path: Text = frame.binary.as_deref(),
        own: Flag = is_own,
        cut: Flag = stack.is_cut,
    }
    samples: (sample: &Sample, function: Option<&str>) {
        tid: Number = u64::from(sample.tid.0),
        state: Text = sample.state.name(),
        start_ns: Time = Nanos(sample.start),
        end_ns: Time = Nanos(sample.end),
        weight_ns: Number = sample.weight,
        function: Text = function,
        innermost: Id = sample.stack.innermost.0,
        callers: Id = sample.stack.callers.0,
    }
    thread_states: (span: &StateSpan, times: [u64; 3]) {
        tid: Number = u64::from(span.tid.0),
        start_ns: Time = Nanos(span.start),
        end_ns: Time = Nanos(span.end),
        running_ns: Serial = times[0],
        preempted_ns: Serial = times[1],
        blocked_ns: Serial = times[2],
    }
    counters: (entry: &Entry, name: &str, value: f64) {
        dispatch_id: Serial = entry.find(KnownField::DispatchId),
        name: Text = name,
        value: Float = value,
    }
    communicators: (member: &Communicator, texts: &Texts) {
        library: Text = library(member.is_rccl),
        communicator: Id = member.id,
        name: Text = texts.find(member.name).as_deref(),
        size: Number = member.size,
        communicator_rank: Number = member.rank,
    }
    collectives, messages: (row: &Communication, process: &Process, texts: &Texts) {
        library: Text = library(row.is_rccl),
        name: Text = process.metadata.operations.get(row.function).map(|it| &*it.name),
        operation: Text = Some(row.args.operation.name()).filter(|name| !name.is_empty()),
        communicator: Id = row.args.communicator,
        sequence: Serial = unless_zero(row.args.sequence),
        size: Number = u64::from(row.args.size),
        communicator_rank: Number = u64::from(row.args.rank),
        peer: Number = u64::try_from(row.args.peer).ok(),
        tag: Number = u64::try_from(row.args.tag).ok(),
        bytes: Number = row.args.bytes,
        datatype: Text = unless_zero(row.args.datatype.0)
            .and_then(|_| texts.find(row.args.datatype))
            .as_deref(),
        start_ns: Time = row.call[0],
        end_ns: Time = row.call[1],
        wait_start_ns: Time = row.wait.map(|[start, _]| start),
        wait_end_ns: Time = row.wait.map(|[_, end]| end),
        time_ns: Serial = row.time_ns,
        unfinished: Flag = !row.is_finished,
        timed: Flag = row.is_timed(),
        synchronizing: Flag = row.is_synchronizing(),
        bus_bytes: Float = row.bus_bytes(),
        tid: Number = u64::from(row.tid.0),
        correlation_id: Serial = unless_zero(row.id.0),
        dispatch_id: Serial = unless_zero(row.dispatch_id),
    }
    totals: (name: &Name, durations: &Durations) {
        kind: Text = name.kind.name(),
        name: Text = &*name.text,
        count: Number = durations.count,
        total_ns: Number = durations.sum,
        max_ns: Number = durations.max,
    }
    steps: (name: &str, step: &TimedStep) {
        name: Text = name,
        step: Serial = step.number,
        start_ns: Time = Nanos(step.push),
        time_ns: Serial = step.nanos(),
        host_ns: Serial = step.pop - step.push,
        gpu_ns: Serial = step.gpu_nanos,
    }
    step_totals: (step: u64, name: &Name, durations: &Durations) {
        step: Serial = step,
        kind: Text = name.kind.name(),
        name: Text = &*name.text,
        count: Number = durations.count,
        total_ns: Serial = durations.sum,
    }
    activity: (second: i64, activity: &Activity) {
        unix_time: Signed = second,
        kernels_ns: Serial = activity.kernels,
        copies_ns: Serial = activity.copies,
        communication_ns: Serial = activity.communication,
    }
}
