//! The source of PyTorch's operators.
//!
//! PyTorch wraps each operator and each step of a backward pass in a `RecordFunction`, and calls the
//! callbacks that have been registered for those. We register one pair for all threads when
//! `libtorch_cpu.so` is loaded. `torch.profiler` registers its own beside ours.
//!
//! An operator is recorded as a call, so it is the ancestor of the calls and the GPU work inside it.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `abi`: PyTorch's C++ functions and structures, and the check of their layout.
//! 2. `forwards`: finds the forward operator of a backward one.
//! 3. `callbacks`: records a start and an end.

#![deny(missing_docs)]

mod abi;
mod callbacks;
mod forwards;

use abi::Torch;
use rocprof_core::{Source, Thread, is_kind_selected};
use rocprof_os::{Library, Object};
use rocprof_record::Kind;
use rocprof_settings::vars;
use std::sync::OnceLock;

/// Whether the first PyTorch that was loaded is traced, and what the summary says about it.
static NOTE: OnceLock<(bool, String)> = OnceLock::new();

/// Returns whether a loaded object is the library of PyTorch's that has `RecordFunction`.
pub fn is_runtime(object: &Object) -> bool {
    // A wheel that bundles the library may add a hash to its name.
    object.file_name().starts_with(b"libtorch_cpu")
}

/// Registers our callbacks, if operators are to be traced. The library must stay loaded.
pub fn attach(library: &'static Library) {
    if NOTE.get().is_some() {
        return;
    }
    NOTE.get_or_init(|| {
        if !is_kind_selected(Kind::Torch) {
            let setting = format!("--trace default,torch or {}=default,torch", vars::TRACE.name);
            return (false, format!("PyTorch is loaded; {setting} records its operators"));
        }
        match Torch::attach(library, callbacks::start, callbacks::end) {
            Ok(version) => (true, version),
            Err(cause) => (false, format!("{cause}, so its operators are not recorded")),
        }
    });
    Thread::describe_now(|thread| PyTorch.describe(thread));
}

/// Gives the core this source's hooks.
pub struct PyTorch;

impl Source for PyTorch {
    fn describe(&self, thread: &mut Thread) {
        if let Some((is_traced, message)) = NOTE.get() {
            thread.note(Kind::Torch.name(), *is_traced, message);
        }
    }
}
