//! Notes the host function that stands for each kernel. The trace and the plugins get it when the
//! kernel is loaded.

use crate::payload::{Payload, lasting_copy};
use rocprof_core::is_selected;
use rocprof_record::Op;
use rocprof_sdk_sys::rocprofiler_callback_tracing_code_object_host_kernel_symbol_register_data_t as Data;
use rocprof_sdk_sys::{rocprofiler_address_t, rocprofiler_dim3_t};
use rocprof_source_hsa::HostFunction;
use std::ffi::{CStr, CString, c_char};
use std::ptr::with_exposed_provenance;

/// Remembers a host function that the program registers.
///
/// # Safety
/// The payload has the parameters of `__hipRegisterFunction`.
pub(crate) unsafe fn register(payload: *const Payload) {
    // SAFETY: the caller's promise.
    let [modules, address, name, thread_limit] =
        [0, 1, 3, 4].map(|word| unsafe { Payload::word(payload, word) });
    if name != 0 && (is_selected(Op::CODE_OBJECT) || is_selected(Op::KERNEL)) {
        // SAFETY: it is the kernel's name.
        let name = unsafe { CStr::from_ptr(with_exposed_provenance::<c_char>(name as usize)) };
        HostFunction { address, modules, thread_limit: thread_limit as u32 }
            .register(name.to_bytes());
    }
}

/// Returns the host function of a kernel's symbol. The IDs are left for the caller to fill in, and
/// the dimensions are zero, since the compiler passes none.
pub fn host_kernel(symbol: &CStr) -> Option<Data> {
    let symbol = symbol.to_bytes().strip_suffix(b".kd").unwrap_or(symbol.to_bytes());
    let registered = HostFunction::of(symbol)?;
    let none = rocprofiler_dim3_t { x: 0, y: 0, z: 0 };
    Some(Data {
        size: size_of::<Data>() as u64,
        host_function_id: 0,
        kernel_id: 0,
        code_object_id: 0,
        host_function: rocprofiler_address_t { handle: registered.address },
        modules: rocprofiler_address_t { handle: registered.modules },
        device_function: lasting_copy(&CString::new(symbol).ok()?).as_ptr(),
        thread_limit: registered.thread_limit,
        thread_ids: none,
        block_ids: none,
        block_dims: none,
        grid_dims: none,
        workgroup_size: 0,
    })
}
