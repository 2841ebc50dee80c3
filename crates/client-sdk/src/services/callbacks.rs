//! Callback tracing: registers a client's callback with whatever produces the kind's events.

use super::{code_objects, runtimes};
use crate::clients::Client;
use crate::contexts::{Context, Service};
use crate::kinds::{Kind, Operation, Producer};
use crate::status::{INVALID_ARGUMENT, Result, Status, require, run_exported};
use rocprof_core::{Callback, Listener};
use rocprof_sdk_sys::*;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Returns the client's index in the user data of OpenMP objects, and assigns one at the first
/// call.
fn ompt_cell(client: &Client) -> Result<usize> {
    static NEXT: AtomicUsize = AtomicUsize::new(rocprof_source_ompt::FIRST_CLIENT);
    let take =
        || Some(NEXT.fetch_add(1, SeqCst)).filter(|&cell| cell < rocprof_source_ompt::MAX_TOOLS);
    client.ompt_cell.get_or_init(take).ok_or(ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_callback_tracing_service(
    context: rocprofiler_context_id_t,
    kind: rocprofiler_callback_tracing_kind_t,
    operations: *const Operation,
    count: usize,
    callback: Option<Callback>,
    data: *mut c_void,
) -> Status {
    run_exported(|| {
        let context = Context::to_configure(context)?;
        let kind = Kind::find(|kind| kind.callback, kind)?;
        // SAFETY: the client passes that many.
        let operations = unsafe { kind.chosen(operations, count, context.client.known_ids()) }?;
        let callback = callback.ok_or(INVALID_ARGUMENT)?;
        require(
            !matches!(kind.producer, Producer::Replay),
            ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED,
        )?;
        let cell =
            if matches!(kind.producer, Producer::Ompt) { ompt_cell(context.client)? } else { 0 };
        context.claim(Service::Callbacks, kind.sdk.callback)?;
        kind.warn_of_gaps();

        let (handle, ops) = (context.handle, kind.ops(&operations));
        let listener = |operation| Listener {
            context: context.core,
            handle,
            kind: kind.sdk.callback,
            operation,
            callback,
            data,
            client_index: cell,
        };
        match kind.producer {
            Producer::CodeObjects => {
                code_objects::subscribe(context, operations.into_iter().map(listener))
            }
            Producer::Runtimes => {
                operations.into_iter().map(listener).for_each(runtimes::subscribe_callback)
            }
            Producer::Kernels | Producer::Copies => {
                for &(operation, op) in &ops {
                    // A copy has one operation for both ends, and a kernel one for each.
                    let is_kernel = matches!(kind.producer, Producer::Kernels);
                    let is_completion =
                        operation == ROCPROFILER_KERNEL_DISPATCH_COMPLETE as Operation;
                    if !is_kernel || !is_completion {
                        listener(operation).add(op);
                        context.core.use_client_data();
                    }
                    if !is_kernel || is_completion {
                        context.completions.subscribe(context, listener(operation), op);
                    }
                }
                context.core.select(ops.iter().map(|op| op.1));
            }
            _ => {
                for &(operation, op) in ops.iter() {
                    listener(operation).add(op);
                }
                context.core.select_without_records(ops.iter().map(|op| op.1));
            }
        }
        Ok(())
    })
}
