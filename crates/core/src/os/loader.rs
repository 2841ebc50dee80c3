//! Questions to the dynamic loader.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

/// The definition that ours hides, or that comes after us. A miss leaves no `dlerror` behind.
pub fn next_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name is a C string.
    unsafe {
        NonNull::new(libc::dlsym(libc::RTLD_NEXT, name.as_ptr())).or_else(|| {
            libc::dlerror();
            None
        })
    }
}

/// The path by which the object that holds `address` was loaded.
pub fn object_containing(address: usize) -> Option<Vec<u8>> {
    // SAFETY: `dladdr` accepts any address, and fills in a C string or null.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(std::ptr::without_provenance(address), &mut info) != 0
            && !info.dli_fname.is_null();
        is_found.then(|| CStr::from_ptr(info.dli_fname).to_bytes().to_vec())
    }
}
