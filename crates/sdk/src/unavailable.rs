//! The functions of the services that we lack, so that any client links and loads. None reads its
//! arguments, which on x86-64 are the caller's to clean up.

use crate::status::Status;
use rocprof_abi::*;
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
    rocprofiler_iterate_agent_supported_counters
    rocprofiler_query_counter_info
    rocprofiler_iterate_counter_dimensions
    rocprofiler_query_counter_instance_count
    rocprofiler_query_record_counter_id
    rocprofiler_query_record_dimension_position
    rocprofiler_create_counter
    rocprofiler_load_counter_definition
    rocprofiler_create_counter_config
    rocprofiler_destroy_counter_config
    rocprofiler_create_profile_config
    rocprofiler_destroy_profile_config
    rocprofiler_configure_buffer_dispatch_counting_service
    rocprofiler_configure_callback_dispatch_counting_service
    rocprofiler_configure_device_counting_service
    rocprofiler_sample_device_counting_service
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
