//! How an OpenMP runtime finds its tool.

use crate::ensure_started;
use rocprof_ompt::StartToolResult;
use std::ffi::{c_char, c_uint};

#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(
    omp_version: c_uint,
    runtime_version: *const c_char,
) -> *mut StartToolResult {
    ensure_started();
    // SAFETY: the runtime passes a C string.
    unsafe { rocprof_ompt::start_tool(omp_version, runtime_version) }
}
