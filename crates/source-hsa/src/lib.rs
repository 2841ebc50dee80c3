//! Traces HSA's calls, kernel dispatches, copies, allocations, code objects and agents.
//!
//! The runtime hands us its table of functions. A slot gets a *hook* where we must change what
//! the function does, and a *wrapper* around that where the call itself is traced. A slot that no
//! context needs is left alone. We call the runtime only through `calls::real`.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `sync`: has small helpers for shared data.
//! 1. `lists`: turns the runtime's iterators into lists.
//! 1. `interval`: names a start and an end.
//! 1. `calls`: has a wrapper for each function, and a typed way to the real one.
//! 1. `table`: finds and patches each function's slot.
//! 1. `launch_site`: has the stream and graph of the work that a thread submits.
//! 1. `captured_ranges`: gives a replayed kernel the ranges of its capture.
//! 1. `kernel_observer`: shows a library's kernels to the source of its records.
//! 1. `signal`: reads a signal's value and times in place.
//! 1. `packet`: reads and makes AQL packets.
//! 1. `ring`: reads and writes a queue's ring.
//! 1. `payloads`: turns records into the plugin ABI's structures.
//! 1. `agents`: lists the CPUs and GPUs.
//! 1. `owners`: finds the agent that owns an address.
//! 1. `runtime`: has what every feature needs to know of the open runtime.
//! 1. `memory`: traces allocations and frees.
//! 1. `host_memory`: says whether a copy's host memory is pinned.
//! 1. `blits`: recognizes the kernels with which HIP copies and fills.
//! 1. `code_objects`: names the loaded kernels.
//! 1. `scratch`: traces the queues' scratch memory.
//! 1. `counting`: lets one counted kernel at a time run on a GPU.
//! 1. `completion`: learns when GPU work has finished, and records its times.
//! 1. `copies`: traces copies.
//! 1. `queue`: sees each kernel before the GPU does.
//! 1. `waits`: records finished work when the program learns of it.
//! 1. `hooks`: says which functions each kind of record needs hooked.
//! 1. `session`: attaches to a runtime, patches it and detaches.
//! 1. `late_attach`: finds a runtime that started without us.

mod agents;
mod blits;
mod calls;
mod captured_ranges;
mod code_objects;
mod completion;
mod copies;
pub mod counting;
mod hooks;
mod host_memory;
mod interval;
mod kernel_observer;
mod late_attach;
mod launch_site;
mod lists;
mod memory;
mod owners;
mod packet;
pub mod payloads;
mod queue;
mod ring;
mod runtime;
mod scratch;
mod session;
mod signal;
mod sync;
mod table;
mod waits;

pub use calls::HsaTable;
pub use captured_ranges::{CapturedLaunch, CapturedRange};
pub use captured_ranges::{
    forget_captured_launches, set_captured_launches, update_captured_stacks,
};
pub use code_objects::{CodeObject, ExecutableId, HostFunction, KernelSymbol, Observer};
pub use code_objects::{KernelRules, KernelTests, set_capture_tests, set_kernel_rules};
pub use code_objects::{code_objects_of, executables, name_next_kernels, observe_executables};
pub use host_memory::{CopyCall, set_registered};
pub use interval::Interval;
pub use kernel_observer::{KernelLaunch, KernelObserver, observe_kernels};
pub use late_attach::{InToolLoad, attach_to_running, is_sure_to_find_us};
pub use launch_site::{GraphKernels, LaunchSite};
pub use queue::{GraphLaunch, add_counter_client, force_intercept_queues};
pub use scratch::tolerate_missing_scratch_events;
pub use session::{attach, attached_runtime, detach, keep_offered_table};

use queue::Queues;
use rocprof_core::{Polled, Source, Thread, is_kind_selected};
use rocprof_record::Kind;
use runtime::Runtime;
use session::Session;

const KINDS: [Kind; 6] =
    [Kind::Hsa, Kind::Kernel, Kind::Copy, Kind::Graph, Kind::Memory, Kind::Scratch];

/// The source of HSA's records.
pub struct Hsa;

impl Source for Hsa {
    fn selection_changed(&self) {
        if let Some(session) = Session::current() {
            session.patch(true);
        }
    }

    fn describe(&self, thread: &mut Thread) {
        if let Some(session) = Session::current() {
            session.describe(thread);
        }
    }

    fn poll(&self) -> Polled {
        let poll =
            |runtime: &'static Runtime| Queues::of(runtime).poll().merge(completion::poll(runtime));
        Runtime::current().map(poll).unwrap_or_default()
    }

    fn thread_exits(&self) {
        code_objects::forget_marks();
    }
}

/// Returns whether any context selects a kind of record that comes from HSA.
pub fn is_wanted() -> bool {
    KINDS.into_iter().any(is_kind_selected)
}
