//! Calls of the dynamic loader, with its errors handled.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;

/// Returns the next definition of a symbol after this library's, in the loader's order.
pub fn next_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: it is a handle that `dlsym` takes.
    unsafe { symbol_in(libc::RTLD_NEXT, name) }
}

/// Returns a symbol's address in a library. A miss leaves no `dlerror` behind.
///
/// # Safety
/// `dlsym` takes the handle.
pub unsafe fn symbol_in(library: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the caller's promise, and the name is a C string.
    unsafe {
        NonNull::new(libc::dlsym(library, name.as_ptr())).or_else(|| {
            libc::dlerror();
            None
        })
    }
}

/// Returns the path by which the object that holds `address` was loaded.
pub fn object_containing(address: usize) -> Option<Vec<u8>> {
    // SAFETY: `dladdr` accepts any address, and fills in a C string or null.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(std::ptr::without_provenance(address), &mut info) != 0
            && !info.dli_fname.is_null();
        is_found.then(|| CStr::from_ptr(info.dli_fname).to_bytes().to_vec())
    }
}

/// Loads a library permanently, or with `RTLD_NOLOAD` keeps one loaded. The error is the loader's
/// message.
pub fn open_library(path: &CStr, flags: c_int) -> Result<NonNull<c_void>, String> {
    // SAFETY: the path is a C string, and so is the error, if there is one.
    unsafe {
        let flags = flags | libc::RTLD_NODELETE;
        NonNull::new(libc::dlopen(path.as_ptr(), flags)).ok_or_else(|| {
            let error = NonNull::new(libc::dlerror()).map(|error| CStr::from_ptr(error.as_ptr()));
            error.unwrap_or_default().to_string_lossy().into_owned()
        })
    }
}
