//! When clients start, and what the runtimes need to be told for their sake.
//!
//! They start at the first sign of a runtime, never from our constructor: a program may still force
//! one from `main`, and their own constructors may not have run.

use crate::{ensure_started, environment, exports, startup};
use rocprof_abi::*;

/// Starts those that can be found and have not been.
pub(crate) fn discover() {
    start(None);
}

pub(crate) fn start(forced: Option<rocprofiler_configure_func_t>) -> rocprofiler_status_t {
    ensure_started();
    if environment::is_privileged() {
        return ROCPROFILER_STATUS_ERROR_PERMISSION_DENIED;
    }
    rocprof_sdk::start_clients(forced, || {
        startup::expect_clients();
        exports::roctx::report_calls();
        rocprof_hsa::attach_to_running();
        rocprof_hip::offer_tables();
    })
}
