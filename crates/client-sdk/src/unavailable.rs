//! The functions of the services that we lack, so that any client links and loads. None reads its
//! arguments, which on x86-64 are the caller's to clean up.

use crate::status::Status;
use rocprof_sdk_sys::*;
use std::ffi::c_char;

macro_rules! refuse {
    ($status:ident: $($function:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $function() -> Status {
            $status
        }
    )*};
}

refuse! {
    ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED:
    rocprofiler_configure_spm_service
    rocprofiler_configure_device_thread_trace_service
    rocprofiler_configure_dispatch_thread_trace_service
    rocprofiler_thread_trace_decoder_create
    rocprofiler_thread_trace_decoder_codeobj_load
    rocprofiler_thread_trace_decoder_codeobj_unload
    rocprofiler_trace_decode
}

// Clients take this one for a GPU that cannot sample, and go on.
refuse! {
    ROCPROFILER_STATUS_ERROR_NOT_AVAILABLE:
    rocprofiler_query_pc_sampling_agent_configurations
    rocprofiler_configure_pc_sampling_service
}

/// There is never a decoder to destroy.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_thread_trace_decoder_destroy() {}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_thread_trace_decoder_info_string() -> *const c_char {
    std::ptr::null()
}
