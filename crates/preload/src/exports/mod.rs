//! The exported functions that may start the library or its plugins. The rest of rocprofiler-sdk's
//! are in `rocprof_client_sdk`.

pub(crate) mod exit;
mod hsa;
mod legacy;
mod memory_lock;
pub(crate) mod ompt;
pub(crate) mod roctx;
mod sanitizer;
mod timer;

use rocprof_sdk_sys::{rocprofiler_configure_func_t, rocprofiler_status_t};

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_force_configure(
    configure: rocprofiler_configure_func_t,
) -> rocprofiler_status_t {
    crate::clients::start(Some(configure))
}
