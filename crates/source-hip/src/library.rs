//! Finds the HIP runtime among the loaded libraries, and gives access to its code and symbols.

use rocprof_core::Thread;
use rocprof_os::{Object, fast_local, in_each_object};
use rocprof_record::Kind;
use std::cell::Cell;
use std::ffi::CString;
use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The first runtime that was found, since a wrapper can serve only one. It stays loaded.
static LIBRARY: OnceLock<Library> = OnceLock::new();
static HAS_SECOND_RUNTIME: AtomicBool = AtomicBool::new(false);

// Whether the calls that HIP gets from this thread are our own.
fast_local!(pub(crate) fn probing() -> &Cell<bool>);

/// Returns whether this thread is calling HIP in order to attach to it, and not for the program.
pub fn is_probing() -> bool {
    probing().get()
}

/// A loaded HIP runtime.
pub(crate) struct Library(rocprof_os::Library);

impl Deref for Library {
    type Target = rocprof_os::Library;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Returns whether a loaded object is a HIP runtime.
pub fn is_runtime(object: &Object) -> bool {
    // The symbol alone would not tell, since other tools define HIP's names too.
    object.file_name().starts_with(b"libamdhip64") && object.definition(c"hipApiName").is_some()
}

impl Library {
    /// Returns the runtime, if it has been found already.
    pub(crate) fn get() -> Option<&'static Self> {
        LIBRARY.get()
    }

    /// Looks for the runtime among the loaded libraries. This may take the loader's lock.
    pub(crate) fn find() -> Option<&'static Self> {
        let found =
            in_each_object(|object| is_runtime(object).then(|| rocprof_os::Library::of(object)));
        let has_second = found.len() > 1;
        if LIBRARY.get().is_none() {
            let first = found.into_iter().next().filter(rocprof_os::Library::keep_loaded)?;
            let _ = LIBRARY.set(Self(first));
        }
        if has_second && !HAS_SECOND_RUNTIME.swap(true, SeqCst) {
            Thread::describe_now(describe);
        }
        LIBRARY.get()
    }

    /// Returns the address of a function that the runtime exports.
    pub(crate) fn export(&self, name: &str) -> Option<usize> {
        self.0.export(&CString::new(name).ok()?)
    }
}

/// Notes in the trace that a second runtime is loaded, if one is.
pub(crate) fn describe(thread: &mut Thread) {
    if HAS_SECOND_RUNTIME.load(SeqCst) {
        let gap = "a second HIP runtime is loaded, and only the first is traced";
        thread.note(Kind::Hip.name(), false, gap);
    }
}
