//! Detects HIP's library before the program's first call, however and whenever it is loaded.

use crate::{clients, ensure_started, environment};
use rocprof_os::transparently;
use rocprof_source_hip::HipTable;
use std::ffi::c_void;

/// Runs just before the constructors of each library that is loaded. Every library's `_init` calls
/// a function of this name if there is one. The name is gprof's, whose own definition in an
/// executable wins. Interposing `dlopen` instead would change whose search path it uses.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym library_starts);
}

extern "C" fn library_starts(caller: usize) {
    transparently(|| {
        if rocprof_source_hip::is_runtime_at(caller) {
            ensure_started();
            if !environment::is_privileged() && rocprof_client_sdk::are_clients_expected() {
                rocprof_source_hip::at_first_call(clients::discover);
            }
            rocprof_source_hip::attach();
        }
    });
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
