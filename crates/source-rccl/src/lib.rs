//! Traces RCCL's calls, and ties each collective, send and receive to the kernel that runs it.
//!
//! The library exports no RCCL name. When RCCL is loaded, we wrap its own symbols. That works in
//! every version, with or without rocprofiler-register, and leaves both RCCL's dispatch table and
//! its one profiler plugin to other tools. Only a thread's outermost call is recorded.
//!
//! A call only asks for an *operation*. RCCL launches its kernel before the call returns, at the end
//! of the group, on a thread of its own, or at each replay of a graph. We keep the operation until
//! HSA's source shows us that kernel, and then record the two together.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `functions`: each function's parameters, and passing a call on.
//! 1. `datatypes`: the size and name of each datatype.
//! 1. `definitions`: facts that the trace must have once it begins.
//! 1. `communicators`: the identity of each communicator, and its sequence numbers.
//! 1. `operation`: an operation, from its call to its record.
//! 1. `device_state`: which communicator a kernel works for.
//! 1. `launching`: the operations whose kernels a thread is about to launch.
//! 1. `buffers`: each thread's lists of operations.
//! 1. `nonblocking`: the operations whose kernels a thread of RCCL's launches.
//! 1. `graphs`: the operations that graphs have captured, and their replays.
//! 1. `kernels`: what happens when RCCL launches a kernel.
//! 1. `record`: a call's record, and plugins' callbacks.
//! 1. `lifetimes`: the calls that make and destroy communicators.
//! 1. `enqueue`: the calls that ask for operations, and groups of them.
//! 1. `wrappers`: the table of wrappers.
//! 1. `attach`: recognizing RCCL, and wrapping it.

#![deny(missing_docs)]

mod attach;
mod buffers;
mod communicators;
mod datatypes;
mod definitions;
mod device_state;
mod enqueue;
mod functions;
mod graphs;
mod kernels;
mod launching;
mod lifetimes;
mod nonblocking;
mod operation;
mod record;
mod wrappers;

pub use attach::{attach, is_runtime};
pub use record::at_first_call;

use rocprof_core::{Source, Thread};

/// The source of RCCL's records.
pub struct Rccl;

impl Source for Rccl {
    fn selection_changed(&self) {
        attach::wrap_if_wanted();
    }

    fn describe(&self, thread: &mut Thread) {
        attach::describe(thread);
        definitions::write_waiting(thread);
    }

    fn forked(&self) {
        record::forked();
    }
}
