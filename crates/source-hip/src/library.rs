//! Finds the HIP runtime among the loaded libraries, and gives access to its code and symbols.

use rocprof_core::Thread;
use rocprof_os::{Object, fast_local, in_each_object, open_library};
use rocprof_record::Kind;
use std::cell::Cell;
use std::ffi::{CString, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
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

/// A loaded HIP runtime, with the addresses of its segments.
pub(crate) struct Library {
    path: CString,
    pub(crate) extent: Range<usize>,
    pub(crate) code: Vec<Range<usize>>,
    pub(crate) data: Vec<Range<usize>>,
}

/// Returns whether a loaded object is a HIP runtime.
pub fn is_runtime(object: &Object) -> bool {
    // The symbol alone would not tell, since other tools define HIP's names too.
    object.file_name().starts_with(b"libamdhip64") && object.definition(c"hipApiName").is_some()
}

/// Returns whether an address is inside a HIP runtime.
pub fn is_runtime_at(address: usize) -> bool {
    !in_each_object(|object| (object.contains(address) && is_runtime(object)).then_some(()))
        .is_empty()
}

impl Library {
    /// Returns the runtime, if it has been found already.
    pub(crate) fn get() -> Option<&'static Self> {
        LIBRARY.get()
    }

    pub(crate) fn path(&self) -> &Path {
        OsStr::from_bytes(self.path.to_bytes()).as_ref()
    }

    /// Looks for the runtime among the loaded libraries. This may take the loader's lock.
    pub(crate) fn find() -> Option<&'static Self> {
        let inspect = |object: &Object| {
            let segments = || [object.code_segments(), object.writable_segments()];
            is_runtime(object).then(|| (object.path.to_owned(), object.extent(), segments()))
        };
        let found = in_each_object(inspect);
        let has_second = found.len() > 1;
        if LIBRARY.get().is_none() {
            let (path, extent, [code, data]) = found.into_iter().next()?;
            open_library(&path, libc::RTLD_NOLOAD | libc::RTLD_LAZY).ok()?;
            let _ = LIBRARY.set(Self { path, extent, code, data });
        }
        if has_second && !HAS_SECOND_RUNTIME.swap(true, SeqCst) {
            Thread::describe_now(describe);
        }
        LIBRARY.get()
    }

    /// Calls `look` with the runtime's loaded object.
    pub(crate) fn inspect<T>(&self, mut look: impl FnMut(&Object) -> T) -> Option<T> {
        in_each_object(|object| object.contains(self.extent.start).then(|| look(object))).pop()
    }

    /// Returns the address of a function that the runtime exports.
    pub(crate) fn export(&self, name: &str) -> Option<usize> {
        let name = CString::new(name).ok()?;
        self.inspect(|hip| hip.definition(&name))?
    }
}

/// Notes in the trace that a second runtime is loaded, if one is.
pub(crate) fn describe(thread: &mut Thread) {
    if HAS_SECOND_RUNTIME.load(SeqCst) {
        let gap = "a second HIP runtime is loaded, and only the first is traced";
        thread.note(Kind::Hip.name(), false, gap);
    }
}
