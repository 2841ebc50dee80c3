//! The tracer is the built-in client, which stores the trace. It has a context like any other
//! client, but packs its records straight from the rings, which it keeps in a live file so that
//! they outlast the process.

mod checkpoint;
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
mod store;
mod window;
mod writer;

pub use counters::count_for_tracer;
pub use ending::{fold_dead_processes, has_had_children, note_exit, note_immediate_exit};
pub use kernel_filter::KernelFilter;
pub use pauses::{note_chosen_ranges, set_paused};
pub use report::{Export, report};
pub use window::Retention;

use rocprof_core::{Context, Store};
use rocprof_record::definition::Collection;
use rocprof_record::{Kind, Op};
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
pub fn start(settings: Settings, ops: impl IntoIterator<Item = Op>) -> Option<Context> {
    let (context, starts_paused) = (Context::create()?, settings.starts_paused);
    let (was_paused, first_pid) = (AtomicBool::new(starts_paused), std::process::id());
    TRACER.set(Tracer { context, settings, was_paused, first_pid }).ok()?;
    pause_log::set(pause_log::Reason::Paused, starts_paused);
    context.select(ops);
    if !starts_paused {
        context.start();
    }
    Some(context)
}

pub fn is_started() -> bool {
    TRACER.get().is_some()
}

/// Opens the process's trace at its first event. [`rocprof_core::Setup`] calls it.
pub fn open_store() -> Option<Store> {
    TRACER.get().map(recorder::open)
}
