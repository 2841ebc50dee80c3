//! Lists the running runtimes for a client, under the names that rocprofiler-register has for them.

use super::runtimes::running_tables;
use crate::status::{INVALID_ARGUMENT, Status};
use rocprof_os::transparently;
use rocprof_sdk_sys::*;
use std::ffi::{CStr, c_int, c_void};

/// Returns the name of the library that registers a table, and its number of tables. Of ROCTx's
/// three tables, only the first stands for the library.
fn library_of(table: rocprofiler_intercept_table_t) -> Option<(&'static CStr, u64)> {
    Some(match table {
        ROCPROFILER_HSA_TABLE => (c"hsa", 1),
        ROCPROFILER_HIP_RUNTIME_TABLE => (c"hip", 1),
        ROCPROFILER_HIP_COMPILER_TABLE => (c"hip_compiler", 1),
        ROCPROFILER_MARKER_CORE_TABLE => (c"roctx", 3),
        ROCPROFILER_RCCL_TABLE => (c"rccl", 1),
        ROCPROFILER_ROCDECODE_TABLE => (c"rocdecode", 1),
        ROCPROFILER_ROCJPEG_TABLE => (c"rocjpeg", 1),
        _ => return None,
    })
}

type Visit =
    extern "C-unwind" fn(&mut rocprofiler_runtime_registration_info_t, *mut c_void) -> c_int;

#[unsafe(no_mangle)]
extern "C-unwind" fn rocprofiler_iterate_runtime_registration_info(
    visit: Option<Visit>,
    data: *mut c_void,
) -> Status {
    let Some(visit) = visit else { return INVALID_ARGUMENT };
    let Some(tables) = transparently(running_tables) else { return ROCPROFILER_STATUS_ERROR };
    let mut libraries = tables.filter_map(|(table, version)| {
        let (name, api_table_length) = library_of(table)?;
        Some(rocprofiler_runtime_registration_info_t {
            size: size_of::<rocprofiler_runtime_registration_info_t>(),
            common_name: name.as_ptr(),
            lib_version: version as u32,
            api_table_length,
        })
    });
    libraries.all(|mut info| visit(&mut info, data) == 0);
    ROCPROFILER_STATUS_SUCCESS
}
