//! Takes note of the process's CPython, and tells the trace if its frames cannot be read.

use crate::current::is_enabled;
use rocprof_core::{Source, Thread};
use rocprof_os::{Library, Object};
use rocprof_python::Interpreter;

/// Gives the core and the loader's watcher the hooks for CPython.
pub struct Python;

impl Python {
    /// Returns whether a loaded object has CPython in it.
    pub fn is_runtime(object: &Object) -> bool {
        rocprof_python::is_runtime(object)
    }

    /// Adds the frames of this CPython to stacks from now on. The library must stay loaded.
    pub fn attach(library: &'static Library) {
        rocprof_python::attach(library);
        Thread::describe_now(|thread| Self.describe(thread));
    }
}

impl Source for Python {
    fn describe(&self, thread: &mut Thread) {
        if let Some(refusal) = Interpreter::refusal().filter(|_| is_enabled()) {
            thread.note("python", false, &format!("{refusal}, so stacks have no Python frames"));
        }
    }
}
