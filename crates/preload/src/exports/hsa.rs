//! The entry points through which ROCr hands its API table to a tool.
//!
//! ROCr calls `OnLoad` in the libraries of `HSA_TOOLS_LIB` and in those that export a priority, or
//! goes through rocprofiler-register. HIP and other libraries use rocprofiler-register too.

use crate::{clients, hip, runtime_flags};
use rocprof_os::transparently;
use rocprof_sdk_sys::*;
use rocprof_source_hip::HipTable;
use std::ffi::{CStr, c_char, c_int, c_void};

/// From ROCm 5.3, a loaded library with this symbol gets `OnLoad`. Lower comes first.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 10;

/// Attaches to ROCr if any client wants it. `route` names the entry point, for the trace's notes.
///
/// # Safety
/// `table` is null or the runtime's.
unsafe fn attach(table: *mut c_void, route: &'static str) {
    if table.is_null() {
        return;
    }
    // SAFETY: the caller's promise. Every route ends with `OnUnload`.
    transparently(|| unsafe {
        let _in_tool_load = rocprof_source_hsa::InToolLoad::begin();
        runtime_flags::rocr_has_started();
        clients::discover();
        // HIP may have been loaded without calling our `__gmon_start__`.
        rocprof_source_hip::attach();
        if rocprof_source_hsa::is_wanted() || rocprof_client_sdk::has_clients() {
            rocprof_source_hsa::attach(table, route);
            rocprof_client_sdk::notify_of_runtimes();
        } else {
            rocprof_source_hsa::keep_offered_table(table);
        }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(
    table: *mut c_void,
    _version: u64,
    _failures: u64,
    _failed: *const *const c_char,
) -> bool {
    // SAFETY: the runtime passes its table.
    unsafe { attach(table, "OnLoad") };
    true
}

#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    transparently(|| {
        rocprof_source_hsa::detach();
        if rocprof_source_hsa::attached_runtime().is_none() {
            rocprof_client_sdk::unregister_hsa_table();
        }
    });
}

/// Takes a runtime's tables from rocprofiler-register. They are not passed on to a rocprofiler-sdk
/// that we hide: its clients' calls come to us, so it must not start them too.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_set_api_table(
    name: *const c_char,
    version: u64,
    _instance: u64,
    tables: *mut *mut c_void,
    count: u64,
) -> c_int {
    if name.is_null() || tables.is_null() || count == 0 {
        return 1;
    }
    // SAFETY: the caller passes a C string and `count` tables.
    let (name, first) = unsafe { (CStr::from_ptr(name), *tables) };
    let table = match name.to_bytes() {
        b"hsa" => {
            // SAFETY: it is the runtime's.
            unsafe { attach(first, "rocprofiler-register") };
            // On success ROCr would skip `OnLoad` for every other tool, and `OnUnload` for us.
            return 1;
        }
        name @ (b"hip" | b"hip_compiler") => {
            let table = if name == b"hip" { HipTable::Runtime } else { HipTable::Compiler };
            // SAFETY: it is the runtime's.
            unsafe { hip::take_table(table, first) };
            return 0;
        }
        b"rccl" => ROCPROFILER_RCCL_TABLE,
        b"rocdecode" => ROCPROFILER_ROCDECODE_TABLE,
        b"rocjpeg" => ROCPROFILER_ROCJPEG_TABLE,
        _ => return 0,
    };
    transparently(|| rocprof_client_sdk::register_runtime_table(table, first, version));
    clients::discover();
    0
}
