//! External correlation IDs, which a client pushes ahead of the work or supplies on request as it
//! begins.

use crate::contexts::{Context, Service};
use crate::kinds::{Kind, Producer};
use crate::status::{INVALID_ARGUMENT, Result, Status, list, require, run_exported, write_output};
use rocprof_core::{ExternalIdRequest, RequestCallback};
use rocprof_record::Tid;
use rocprof_sdk_sys::*;
use std::ffi::c_void;

/// Linux gives no thread a higher ID.
const MAX_TID: u64 = 1 << 22;

fn tid(thread: rocprofiler_thread_id_t) -> Result<Tid> {
    require((1..=MAX_TID).contains(&thread), INVALID_ARGUMENT).map(|()| Tid(thread as u32))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_push_external_correlation_id(
    context: rocprofiler_context_id_t,
    thread: rocprofiler_thread_id_t,
    id: u64,
) -> Status {
    run_exported(|| {
        Context::find_even_if_finalized(context)?.core.push_external(tid(thread)?, id);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_pop_external_correlation_id(
    context: rocprofiler_context_id_t,
    thread: rocprofiler_thread_id_t,
    id: Option<&mut u64>,
) -> Status {
    run_exported(|| {
        write_output(
            id,
            Context::find_even_if_finalized(context)?.core.pop_external(tid(thread)?).unwrap_or(0),
        );
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_external_correlation_id_request_service(
    context: rocprofiler_context_id_t,
    kinds: *const rocprofiler_external_correlation_id_request_kind_t,
    count: usize,
    callback: Option<RequestCallback>,
    data: *mut c_void,
) -> Status {
    run_exported(|| {
        let context = Context::find(context)?;
        let callback = callback.ok_or(INVALID_ARGUMENT)?;
        require(kinds.is_null() || count > 0, INVALID_ARGUMENT)?;
        // SAFETY: the client passes that many.
        let listed = unsafe { list(kinds, count) }?;
        listed.iter().try_for_each(|&number| Kind::find(|kind| kind.request, number).map(drop))?;
        context.claim(Service::Requests, 0)?;

        let is_chosen = |kind: &Kind| {
            kind.sdk.request != 0 && (listed.is_empty() || listed.contains(&kind.sdk.request))
        };
        for kind in Kind::all().filter(is_chosen) {
            let mut ops = kind.ops(&kind.operations().collect::<Vec<_>>());
            // A kernel's ID is requested once, as it is enqueued.
            ops.truncate(if matches!(kind.producer, Producer::Kernels) { 1 } else { ops.len() });
            for (operation, op) in ops {
                ExternalIdRequest {
                    context: context.core,
                    handle: context.handle,
                    kind: kind.sdk.request,
                    operation,
                    callback,
                    data,
                }
                .add(op);
            }
        }
        Ok(())
    })
}
