//! HIP: API calls, and the streams and graphs that GPU work belongs to.
//!
//! One set of wrappers serves every HIP. From 6.1 they go in the runtime's dispatch tables, and
//! before that in place of its symbols. We export none of HIP's names: a program that links us
//! would bind to them, and one that probes for HIP would be fooled.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `version`: reads HIP's version from its files.
//! 1. `library`: finds the loaded runtime.
//! 1. `conditions`: says when a wrapper has work to do although no context wants its call.
//! 1. `role`: says what each function means for streams, graphs and kernels.
//! 1. `signature`: has each function's parameters, result and table.
//! 1. `payload`: holds one call's parameters and result.
//! 1. `graph_observer`: shows graphs to the source of a library whose kernels they capture.
//! 1. `captures`: notes the ranges and the stacks of the launches that a graph captures.
//! 1. `arguments`: describes the fields of a call's record, and reads them back.
//! 1. `record`: records a call.
//! 1. `host_kernels`: notes the host functions that stand for kernels.
//! 1. `deferred`: follows commands that a stream's own thread submits.
//! 1. `handle_numbers`: gives handles numbers that are never reused.
//! 1. `graphs`: numbers graphs, and records their launches.
//! 1. `streams`: numbers streams, and follows the calls that use them.
//! 1. `copies`: follows the calls that copy or pin host memory.
//! 1. `dispatch`: sends a call down the general path.
//! 1. `fast_path`: records the common call.
//! 1. `wrappers`: has a wrapper for each function.
//! 1. `patch`: puts the wrappers in place.
//! 1. `attach`: keeps the runtime wrapped as the contexts need.
//! 1. `timer`: times streams for the program.

mod arguments;
mod attach;
mod captures;
mod conditions;
mod copies;
mod deferred;
mod dispatch;
mod fast_path;
mod graph_observer;
mod graphs;
mod handle_numbers;
mod host_kernels;
mod library;
mod patch;
mod payload;
mod record;
mod role;
mod signature;
mod streams;
pub mod timer;
mod version;
mod wrappers;

pub use arguments::recorded_call;
pub use attach::{Attached, attach, attached, offer_tables, take_table};
pub use dispatch::at_first_call;
pub use graph_observer::{GraphObserver, observe_graphs};
pub use host_kernels::host_kernel;
pub use library::{is_probing, is_runtime};
pub use payload::{keep_arguments, store_arguments};
pub use signature::HipTable;
pub use streams::capture_of;
pub use version::of_library as version_of;

use rocprof_core::{Source, Thread};

/// The source of HIP's records.
pub struct Hip;

impl Source for Hip {
    fn selection_changed(&self) {
        attach();
    }

    fn describe(&self, thread: &mut Thread) {
        attach::describe(thread);
    }

    fn forked(&self) {
        record::forked();
    }
}
