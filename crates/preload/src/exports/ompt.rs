//! The entry points through which an OpenMP runtime finds its tool.

use crate::clients;
use rocprof_source_ompt::StartToolResult;
use std::ffi::{c_char, c_uint, c_void};

#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn ompt_start_tool(
    omp_version: c_uint,
    runtime_version: *const c_char,
) -> *mut StartToolResult {
    clients::discover();
    // SAFETY: the runtime passes a C string.
    unsafe { rocprof_source_ompt::start_tool(omp_version, runtime_version) }
}

/// Interposes libomptarget's first call. The runtime starts in it, and looks for a tool only then.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn __tgt_register_lib(images: *mut c_void) {
    clients::discover();
    // SAFETY: the program's own call, passed on.
    unsafe { rocprof_source_ompt::register_images(images) }
}

/// Lets a client that defines `ompt_start_tool` itself pass the call on to us.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_ompt_start_tool(
    omp_version: c_uint,
    runtime_version: *const c_char,
) -> *mut StartToolResult {
    // SAFETY: the client passes on the runtime's arguments.
    unsafe { ompt_start_tool(omp_version, runtime_version) }
}
