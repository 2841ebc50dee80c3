//! The tracer is the built-in client, which stores the trace. It has a context like any other
//! client, but packs its records straight from the rings, which it keeps in a live file so that
//! they outlast the process.

mod checkpoint;
mod commands;
mod communication;
mod counters;
mod ending;
mod history;
mod identity;
mod kernel_filter;
mod mappings;
mod output;
mod packer;
mod pause_log;
mod pauses;
pub mod periods;
mod recorder;
mod report;
mod shared_totals;
mod standby;
mod steps;
mod store;
mod window;
mod writer;

pub use counters::count_for_tracer;
pub use ending::{fold_dead_processes, has_had_children, note_exit, note_immediate_exit};
pub use kernel_filter::KernelFilter;
pub use pauses::set_paused;
pub use report::{Export, report};
pub use standby::{Plugins, Standby, is_idle_on_standby};
pub use steps::SlowSteps;
pub use window::Retention;

use rocprof_core::{Context, Store};
use rocprof_record::definition::Collection;
use rocprof_record::{Kind, Nanos, Op};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

/// Holds all that the tracer needs to know of the configuration.
pub struct Settings {
    pub kinds: Vec<Kind>,
    /// The trace's directory. The path is absolute, since the program may change directory.
    pub directory: PathBuf,
    pub lineage: rocprof_settings::Lineage,
    pub retention: Retention,
    /// The most bytes of a process's trace file, and of its totals by step.
    pub max_bytes: u64,
    /// Says which steps get a snapshot, if any do.
    pub slow_steps: Option<SlowSteps>,
    /// Says what can be captured, if the process is to record nothing until the command asks.
    pub standby: Option<Standby>,
    pub kernel_filter: KernelFilter,
    /// The names of the ranges under which work is recorded. If it is empty, all work is.
    pub ranges: String,
    /// The most bytes that may wait in memory for storage.
    pub backlog_bytes: u64,
    /// Whether the program's calls of `_exit` lead to [`note_immediate_exit`].
    pub sees_immediate_exit: bool,
    pub export: Export,
    pub starts_paused: bool,
    /// Returns whether a runtime is traced whose events have code addresses.
    pub expects_code: fn() -> bool,
    /// Whether pairs of pauses and resumptions of the whole process nest.
    pub nests_pauses: bool,
    /// Whether the settings select every kernel and every stream capture, at all times.
    pub is_unfiltered: bool,
    pub collection: Collection,
    /// A value of the command's `--kernel-names`.
    pub kernel_names: rocprof_settings::KernelNames,
    pub prints_summary: bool,
    /// Whether our launcher has started the program, and will finish its trace.
    pub has_launcher: bool,
    /// Where this library is, to find the command beside it.
    pub library: PathBuf,
}

struct Tracer {
    context: Context,
    settings: Settings,
    was_paused: AtomicBool,
    /// The process that loaded the library, of which this may be a forked child.
    first_pid: u32,
}

static TRACER: OnceLock<Tracer> = OnceLock::new();

/// Starts the tracer for those operations, and returns its context. It makes no thread and no file
/// until the first event.
pub fn start(settings: Settings, mut ops: Vec<Op>) -> Option<Context> {
    let (context, starts_paused) = (Context::create()?, settings.starts_paused);
    let (was_paused, first_pid) = (AtomicBool::new(starts_paused), std::process::id());
    TRACER.set(Tracer { context, settings, was_paused, first_pid }).ok()?;
    let settings = &TRACER.get()?.settings;
    pause_log::set(pause_log::Reason::Paused, starts_paused);
    if let Some(standby) = &settings.standby {
        standby.prepare(context);
        ops = standby.control.prepared.iter().filter(|&op| op != Op::HIP_ORIGIN).collect();
    }
    filter_by_range(context, &settings.ranges);
    settings.kernel_filter.apply_to(context, settings.kernel_names, settings.standby.is_some());
    let has_gpu_work = ops.iter().any(|&op| op.runs_on_gpu() || op == Op::GRAPH_LAUNCH);
    ops.extend((!settings.ranges.is_empty()).then_some(Op::RANGE));
    context.select(ops);
    if has_gpu_work {
        context.select_without_records([Op::HIP_ORIGIN]);
    }
    if !starts_paused {
        context.start();
    }
    Some(context)
}

fn filter_by_range(context: Context, names: &str) {
    rocprof_source_roctx::filter_by_range(context, names, pauses::note_chosen_ranges);
}

/// Describes a collection of the operations that it `has`, with that filter, from that moment.
pub fn collection(has: impl Fn(Op) -> bool, filter: &KernelFilter, since: Nanos) -> Collection {
    let copies = [Op::COPY_HOST_TO_DEVICE, Op::COPY_DEVICE_TO_HOST, Op::COPY_DEVICE_TO_DEVICE];
    Collection {
        since,
        filters_kernels: filter.leaves_some_out(),
        has_kernels: has(Op::KERNEL),
        has_copies: copies.into_iter().all(&has),
        has_regions: has(Op::OMP_PARALLEL),
    }
}

fn has_launcher() -> bool {
    TRACER.get().is_some_and(|tracer| tracer.settings.has_launcher)
}

pub fn is_started() -> bool {
    TRACER.get().is_some()
}

/// Opens the process's trace at its first event. [`rocprof_core::Setup`] calls it.
pub fn open_store() -> Option<Store> {
    TRACER.get().map(recorder::open)
}
