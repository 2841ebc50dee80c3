//! The three ways in which ROCr hands its table to a tool.

use crate::ensure_started;
use rocprof_core::os::{guarded, next_symbol};
use std::ffi::{CStr, c_char, c_int, c_void};

/// From ROCm 5.3, a loaded library with this symbol gets `OnLoad`. Lower comes first.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 10;

/// # Safety
/// `table` is null or the runtime's.
unsafe fn attach(table: *mut c_void, route: &'static str) {
    ensure_started();
    if !table.is_null() && rocprof_hsa::is_wanted() {
        // SAFETY: the caller's promise.
        guarded(|| unsafe { rocprof_hsa::attach(table, route) });
    }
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
    guarded(rocprof_hsa::detach);
}

/// rocprofiler-register calls the first definition, so one that we hide gets the tables from us.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_set_api_table(
    name: *const c_char,
    version: u64,
    instance: u64,
    tables: *mut *mut c_void,
    count: u64,
) -> c_int {
    type SetApiTable =
        unsafe extern "C" fn(*const c_char, u64, u64, *mut *mut c_void, u64) -> c_int;
    // SAFETY: the caller passes a C string and `count` tables, and the next definition is this function's.
    unsafe {
        let is_hsa =
            !name.is_null() && CStr::from_ptr(name) == c"hsa" && !tables.is_null() && count > 0;
        if is_hsa {
            attach(*tables, "rocprofiler-register");
        }
        let next: Option<SetApiTable> =
            std::mem::transmute(guarded(|| next_symbol(c"rocprofiler_set_api_table")).flatten());
        let status = next.map_or(0, |next| next(name, version, instance, tables, count));
        // On success ROCr would skip `OnLoad` for every other tool, and `OnUnload` for us.
        if is_hsa { 1 } else { status }
    }
}
