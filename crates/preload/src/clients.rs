//! Starts the plugins, and makes the runtimes report to them.
//!
//! Plugins start at the first sign of a runtime, and never from our constructor: the program may
//! still call `rocprofiler_force_configure` from `main`, and their own constructors may not have
//! run.

use crate::{ensure_started, environment, exports, startup};
use rocprof_os::{Object, in_each_object, transparently, warn};
use rocprof_sdk_sys::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_CLIENT_OF_OTHER_SDK: AtomicBool = AtomicBool::new(false);
static IS_TRACER_LATE: AtomicBool = AtomicBool::new(false);

/// Starts the plugins that can be found and have not been started yet.
pub(crate) fn discover() {
    start(None);
    if IS_TRACER_LATE.swap(false, Relaxed) {
        transparently(rocprof_source_hsa::attach_to_running);
    }
}

/// Has the tracer join an HSA runtime that may be running already, at the program's next ROCTx or
/// HIP call. Our constructor cannot do so: it holds the loader's lock, which a thread that is
/// initializing the runtime needs.
pub(crate) fn attach_tracer_at_next_call() {
    IS_TRACER_LATE.store(true, Relaxed);
    rocprof_source_hip::at_first_call(discover);
    rocprof_source_hip::attach();
}

/// Starts the plugins, beginning with `forced` if the program has passed one.
pub(crate) fn start(forced: Option<rocprofiler_configure_func_t>) -> rocprofiler_status_t {
    ensure_started();
    if environment::is_privileged() {
        return ROCPROFILER_STATUS_ERROR_PERMISSION_DENIED;
    }
    let status = rocprof_client_sdk::start_clients(forced, || {
        startup::expect_clients();
        exports::roctx::report_calls();
        rocprof_source_hsa::attach_to_running();
        rocprof_source_hip::offer_tables();
    });
    warn_of_other_sdk();
    status
}

/// Returns whether a client seems to have called another copy of rocprofiler-sdk.
pub(crate) fn has_client_of_other_sdk() -> bool {
    HAS_CLIENT_OF_OTHER_SDK.load(Relaxed)
}

/// Warns if a client has configured nothing here while another rocprofiler-sdk is loaded. A client
/// that opens AMD's library itself configures that one, and gets no records from us.
fn warn_of_other_sdk() {
    let clients = rocprof_client_sdk::idle_clients();
    if clients.is_empty() {
        return;
    }
    let path_if_other = |object: &Object| {
        let is_ours = object.contains((warn_of_other_sdk as *const ()).addr())
            || object.uses_any(&[c"rocprof_rs_own_rocprofiler_force_configure"]);
        object.definition(c"rocprofiler_force_configure").filter(|_| !is_ours)?;
        Some(object.path.to_string_lossy().into_owned())
    };
    if let Some(path) = in_each_object(path_if_other).pop()
        && !HAS_CLIENT_OF_OTHER_SDK.swap(true, Relaxed)
    {
        warn(format_args!(
            "the plugin {} has asked us for nothing, and may have called {path}, another copy of \
             rocprofiler-sdk; preload our librocprofiler-sdk.so.1 to take its place",
            clients.join(", ")
        ));
    }
}
