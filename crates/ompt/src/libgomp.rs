//! GCC's OpenMP runtime never calls a tool. Without a word from us, its users get an empty trace.

use rocprof_core::os::{next_symbol, say};
use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static FOUND: AtomicBool = AtomicBool::new(false);

pub(crate) fn was_found() -> bool {
    FOUND.load(Relaxed)
}

/// Says so once, if OpenMP is to be traced and libgomp is the runtime that is loaded.
pub fn warn_about_libgomp() {
    if !was_found()
        && crate::is_wanted()
        && crate::RUNTIME_VERSION.get().is_none()
        && is_the_runtime()
    {
        FOUND.store(true, Relaxed);
        say("this program uses GCC's libgomp, which has no OMPT, so its OpenMP is not traced; \
             link it with LLVM's libomp, or add libomp.so.5 to LD_PRELOAD");
    }
}

fn is_the_runtime() -> bool {
    unsafe extern "C" fn is_libgomp(
        object: *mut libc::dl_phdr_info,
        _: usize,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, with a name.
        let path = unsafe { CStr::from_ptr((*object).dlpi_name) }.to_bytes();
        path.rsplit(|&byte| byte == b'/')
            .next()
            .is_some_and(|name| name.starts_with(b"libgomp"))
            .into()
    }

    // SAFETY: the callback uses no data.
    let is_loaded = unsafe { libc::dl_iterate_phdr(Some(is_libgomp), std::ptr::null_mut()) } != 0;
    // libomp may stand in for it, preloaded or under its name.
    is_loaded && next_symbol(c"__kmpc_fork_call").is_none()
}
