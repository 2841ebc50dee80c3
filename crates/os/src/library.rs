//! A runtime's library, and the wrapping of its functions without exporting their names.
//!
//! An exported name would hide the runtime's from every program, and tell those that probe for it
//! that it is there. So we change what the runtime's own symbols stand for. Objects that have been
//! bound to a function get its wrapper in its place. Those that bind later, and `dlsym`, find the
//! wrapper in the runtime's symbol table.

use crate::loader::open_library;
use crate::objects::{Object, in_each_object, patch_objects};
use std::ffi::{CStr, CString, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// A loaded library or the executable, with the addresses of its segments.
pub struct Library {
    path: CString,
    /// The addresses from its first byte to its last.
    pub extent: Range<usize>,
    /// Its executable segments.
    pub code: Vec<Range<usize>>,
    /// Its data, without what the loader makes read-only.
    pub data: Vec<Range<usize>>,
}

/// Names a function to wrap.
pub struct Hook<'a> {
    /// The name by which the library exports the function.
    pub name: &'a CStr,
    /// The address of the function that callers get in its place.
    pub wrapper: usize,
    /// Where the wrapper finds the library's function. It starts as zero. Two names of one function
    /// may share it.
    pub original: &'a AtomicUsize,
}

impl Library {
    /// Describes a loaded object.
    pub fn of(object: &Object) -> Self {
        Self {
            path: object.path.to_owned(),
            extent: object.extent(),
            code: object.code_segments(),
            data: object.writable_segments(),
        }
    }

    /// Makes sure that the library is never unloaded, and returns whether it is still there. This
    /// takes the loader's lock, and runs the library's constructors unless they have begun.
    pub fn keep_loaded(&self) -> bool {
        self.path.is_empty()
            || open_library(&self.path, libc::RTLD_NOLOAD | libc::RTLD_LAZY).is_ok()
    }

    /// Returns the path by which it was loaded, which is empty for the executable.
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(self.path.to_bytes()).as_ref()
    }

    /// Calls `look` with the loaded object. `look` must not call the loader.
    pub fn inspect<T>(&self, mut look: impl FnMut(&Object) -> T) -> Option<T> {
        in_each_object(|object| object.contains(self.extent.start).then(|| look(object))).pop()
    }

    /// Returns the address of a symbol that the library exports, which for a function that has been
    /// wrapped is that of its wrapper.
    pub fn export(&self, name: &CStr) -> Option<usize> {
        self.inspect(|object| object.definition(name))?
    }

    /// Sends all calls of these functions to their wrappers, and returns how many of the names are
    /// now wrapped. That includes the calls that the library makes of its own exports.
    ///
    /// A name is left alone if the library lacks it, or if its `original` has another function
    /// already, such as that of a second copy of the library. This waits for the loader's lock.
    ///
    /// # Safety
    /// Each wrapper has the signature of its function, and is never unloaded.
    pub unsafe fn interpose(&self, hooks: &[Hook]) -> usize {
        let (mut wrapped, mut wrappers) = (0, Vec::new());
        self.inspect(|library| {
            let mut definitions = Vec::new();
            for hook in hooks {
                let Some(address) = library.definition(hook.name) else { continue };
                if address != hook.wrapper {
                    let claimed = hook.original.compare_exchange(0, address, SeqCst, SeqCst);
                    if claimed.is_err_and(|original| original != address) {
                        continue;
                    }
                    wrappers.push((address, hook.wrapper));
                    definitions.push((hook.name, hook.wrapper));
                }
                wrapped += 1;
            }
            // SAFETY: the caller's promise.
            unsafe { library.redefine_all(&definitions) };
        });
        if !wrappers.is_empty() {
            wrappers.sort_unstable();
            let wrapper_of = |bound: usize| {
                let search = || wrappers.binary_search_by_key(&bound, |pair| pair.0).ok();
                Some(wrappers[self.extent.contains(&bound).then(search)??].1)
            };
            // SAFETY: each function is replaced by its own wrapper.
            patch_objects(|_| true, |object| unsafe { object.rebind(wrapper_of) });
        }
        wrapped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapper_gets_the_calls_that_were_bound_before_and_those_that_are_looked_up_after() {
        static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
        static TAKEN: AtomicUsize = AtomicUsize::new(1);
        type Function = extern "C" fn() -> i64;
        extern "C" fn wrapper() -> i64 {
            // SAFETY: it is the address of `gethostid`.
            !unsafe { std::mem::transmute::<usize, Function>(ORIGINAL.load(SeqCst))() }
        }
        #[inline(never)]
        fn call() -> i64 {
            // SAFETY: the call has no arguments.
            unsafe { libc::gethostid() }
        }

        let is_libc = |object: &Object| object.file_name() == b"libc.so.6";
        let libc = in_each_object(|object| is_libc(object).then(|| Library::of(object))).remove(0);
        let (unwrapped, wrapper) = (call(), wrapper as *const () as usize);
        let hooks = [(c"gethostid", &ORIGINAL), (c"getpid", &TAKEN), (c"not_there", &ORIGINAL)]
            .map(|(name, original)| Hook { name, wrapper, original });
        for _ in 0..2 {
            // SAFETY: the one function that is wrapped has the wrapper's signature.
            assert_eq!(unsafe { libc.interpose(&hooks) }, 1);
            assert_eq!(call(), !unwrapped);
        }
        // SAFETY: the name is a C string.
        let found = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"gethostid".as_ptr()) };
        assert_eq!(found.addr(), wrapper);
    }
}
