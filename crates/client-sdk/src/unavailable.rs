//! Defines the functions of the services that this library lacks, so that any client links and
//! loads. None reads its arguments, which on x86-64 are the caller's to clean up.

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
    rocprofiler_attach
    rocprofiler_detach
    rocprofiler_configure_spm_service
    rocprofiler_configure_spm_device_counting_service
    rocprofiler_configure_buffer_spm_dispatch_service
    rocprofiler_configure_callback_spm_dispatch_service
    rocprofiler_iterate_spm_supported_counters
    rocprofiler_spm_configure_buffer_dispatch_service
    rocprofiler_spm_configure_callback_dispatch_service
    rocprofiler_spm_create_counter_config
    rocprofiler_spm_destroy_counter_config
    rocprofiler_spm_dispatch_counting_service_set_agents
    rocprofiler_spm_iterate_agent_supported_counters
    rocprofiler_spm_query_agent_configurations
    rocprofiler_configure_device_thread_trace_service
    rocprofiler_configure_dispatch_thread_trace_service
    rocprofiler_thread_trace_decoder_create
    rocprofiler_thread_trace_decoder_codeobj_load
    rocprofiler_thread_trace_decoder_codeobj_unload
    rocprofiler_trace_decode
}

// Clients take this status to mean a GPU that cannot sample, and carry on.
refuse! {
    ROCPROFILER_STATUS_ERROR_NOT_AVAILABLE:
    rocprofiler_query_pc_sampling_agent_configurations
    rocprofiler_configure_pc_sampling_service
}

/// Does nothing, since no decoder can have been created.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_thread_trace_decoder_destroy() {}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_thread_trace_decoder_info_string() -> *const c_char {
    std::ptr::null()
}
