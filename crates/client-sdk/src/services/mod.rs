//! The tracing services that a context can be configured with.

mod buffering;
mod callbacks;
pub(crate) mod code_objects;
pub(crate) mod completions;
mod external_ids;
mod registrations;
pub(crate) mod runtimes;

use rocprof_core::{CallbackGuard, CorrelationIds, Listener, Phase, current_tid};
use rocprof_sdk_sys::*;

fn correlation(internal: u64, external: u64, ancestor: u64) -> rocprofiler_correlation_id_t {
    rocprofiler_correlation_id_t {
        internal,
        external: rocprofiler_user_data_t { value: external },
        ancestor,
    }
}

/// Calls a listener about something that has no correlation ID, unless its context has closed.
fn invoke<T>(listener: &Listener, phase: Phase, payload: &mut T, user_data: &mut u64) {
    // SAFETY: the payload is that of the listener's kind.
    let call = || unsafe {
        listener.call(
            current_tid(),
            CorrelationIds::default(),
            phase,
            std::ptr::from_mut(payload).cast(),
            user_data,
        )
    };
    CallbackGuard::run(listener.context, call);
}
