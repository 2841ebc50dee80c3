//! Attaches to HIP when its library is loaded, or when it hands over a table.

use crate::{clients, ensure_started, environment};
use rocprof_os::transparently;
use rocprof_source_hip::HipTable;
use std::ffi::c_void;

/// Runs just before the constructors of HIP's library.
pub(crate) fn runtime_starts() {
    ensure_started();
    if !environment::is_privileged() && rocprof_client_sdk::are_clients_expected() {
        rocprof_source_hip::at_first_call(clients::discover);
    }
    rocprof_source_hip::attach();
}

/// Takes a dispatch table that HIP offers through rocprofiler-register.
///
/// # Safety
/// `address` is that table of a runtime.
pub(crate) unsafe fn take_table(table: HipTable, address: *mut c_void) {
    // SAFETY: the caller's promise.
    transparently(|| unsafe {
        rocprof_source_hip::take_table(table, address.expose_provenance(), clients::discover);
        if !rocprof_source_hip::is_probing() {
            rocprof_client_sdk::notify_of_runtimes();
        }
    });
}
