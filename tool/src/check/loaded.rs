//! Opens a runtime's library in a child process, which never closes it.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub(super) struct Loaded(*mut c_void);

impl Loaded {
    pub(super) fn open(path: &Path) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the path is a C string.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) };
        (!handle.is_null()).then_some(Self(handle))
    }

    fn address(self, name: &str) -> Result<*mut c_void, String> {
        let symbol = CString::new(name).unwrap_or_default();
        // SAFETY: the handle is open, and the name is a C string.
        let address = unsafe { libc::dlsym(self.0, symbol.as_ptr()) };
        if address.is_null() { Err(format!("the library has no {name}")) } else { Ok(address) }
    }

    /// Looks a function up.
    ///
    /// # Safety
    /// `F` must be the type of a pointer to that function.
    pub(super) unsafe fn function<F>(self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's promise.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    /// Returns the real path of the file that defines a symbol.
    pub(super) fn file_of(self, name: &str) -> Option<PathBuf> {
        let address = self.address(name).ok()?;
        // SAFETY: the structure is plain data, and on success it has a C string for a name.
        let path = unsafe {
            let mut place: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut place) != 0).then(|| CStr::from_ptr(place.dli_fname))?
        };
        std::fs::canonicalize(OsStr::from_bytes(path.to_bytes())).ok()
    }
}
