//! What a process says of itself, and what the command can ask of it.
//!
//! A request has only numbers and filters. It can name no file and no code.

use rocprof_record::{Kind, Op};
use serde::{Deserialize, Serialize};

/// Holds a set of operations, by their numbers in this release.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpSet(Vec<u64>);

impl OpSet {
    /// Returns whether the set has the operation.
    pub fn contains(&self, Op(op): Op) -> bool {
        self.0.get(usize::from(op / 64)).is_some_and(|word| word >> (op % 64) & 1 == 1)
    }

    /// Returns the operations, in order.
    pub fn iter(&self) -> impl Iterator<Item = Op> {
        (0..Op::COUNT as u16).map(Op).filter(|&op| self.contains(op))
    }

    /// Returns the kinds of which the set has any operation.
    pub fn kinds(&self) -> Vec<Kind> {
        let has_any = |&kind: &Kind| Op::of_kind(kind).any(|op| self.contains(op));
        Kind::ALL.into_iter().filter(has_any).collect()
    }
}

impl FromIterator<Op> for OpSet {
    fn from_iter<Ops: IntoIterator<Item = Op>>(ops: Ops) -> Self {
        let mut words = vec![0; Op::COUNT.div_ceil(64)];
        ops.into_iter().for_each(|Op(op)| words[usize::from(op / 64)] |= 1 << (op % 64));
        Self(words)
    }
}

/// Describes a process to the command.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    /// Its ID. A forked child inherits the descriptor of its parent's memory too.
    pub pid: u32,
    /// Its [`rocprof_settings::Lineage`].
    pub lineage: String,
    /// What it can capture, if it is on standby.
    pub standby: Option<Standby>,
}

/// Says what a process on standby can capture.
#[derive(Clone, Serialize, Deserialize)]
pub struct Standby {
    /// The tracer's bit in the table of interest.
    pub context: u32,
    /// The operations for which it has wrappers.
    pub prepared: OpSet,
    /// The operations of a capture that chooses none.
    pub default: OpSet,
    /// Whether it was started with a filter by ranges.
    pub filters_by_range: bool,
}

impl Standby {
    /// Returns the operations that a capture has in this process.
    pub fn ops_of(&self, capture: &Capture) -> OpSet {
        let chosen = capture.ops.as_ref().unwrap_or(&self.default);
        let has_gpu_work = chosen.iter().any(|op| op.runs_on_gpu() || op == Op::GRAPH_LAUNCH);
        // Work that another thread submits is known to be inside a range by that range's record.
        let needs_ranges = self.filters_by_range || capture.filters.ranges.is_some();
        let needed = [has_gpu_work.then_some(Op::HIP_ORIGIN), needs_ranges.then_some(Op::RANGE)];
        let all = chosen.iter().chain(needed.into_iter().flatten());
        all.filter(|&op| self.prepared.contains(op)).collect()
    }
}

/// Asks a process to record, or not to.
#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    /// Begins a capture, or resumes a process that is not on standby.
    Start(Capture),
    /// Ends the capture, or pauses a process that is not on standby.
    Stop,
}

/// Describes a capture.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Capture {
    /// The `CLOCK_REALTIME` for which it was asked, in nanoseconds. It names the capture.
    pub id: u64,
    /// The `CLOCK_BOOTTIME` at which it ends by itself.
    pub until: Option<u64>,
    /// The operations, unless they are those that the process was started with.
    pub ops: Option<OpSet>,
    /// The filters that replace those that the process was started with.
    pub filters: Filters,
}

/// Holds filters, each as the value of its setting.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filters {
    /// The pattern of the kernels to trace.
    pub included_kernels: Option<String>,
    /// The pattern of the kernels to leave out.
    pub excluded_kernels: Option<String>,
    /// The launches of each kernel to trace, counted from the start of the capture.
    pub kernel_iterations: Option<String>,
    /// The names of the ranges under which work is traced.
    pub ranges: Option<String>,
}

impl Capture {
    /// Returns whether its time is over.
    pub fn has_expired(&self) -> bool {
        self.until.is_some_and(|until| rocprof_trace::boottime().0 >= until)
    }

    /// Returns the name of the directory of the capture with that ID.
    pub fn directory_name(id: u64) -> String {
        format!("capture-{}.{:06}", id / 1_000_000_000, id / 1000 % 1_000_000)
    }
}
