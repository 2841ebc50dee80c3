//! Creates, starts and stops clients' contexts, and finds them by handle.

use crate::clients::{self, Client, Stage};
use crate::counters::Counting;
use crate::services::{code_objects, completions::Completions, runtimes};
use crate::status::{INVALID_ARGUMENT, Result, Status, require, run_exported};
use rocprof_core::{CONTEXT_INDICES, MAX_CONTEXTS};
use rocprof_os::warn;
use rocprof_sdk_sys::*;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

const FIRST_HANDLE: u64 = 0x100;

static CONTEXTS: [OnceLock<Context>; CONTEXT_INDICES] = [const { OnceLock::new() }; _];

pub(crate) struct Context {
    pub(crate) client: &'static Client,
    pub(crate) core: rocprof_core::Context,
    pub(crate) handle: rocprofiler_context_id_t,
    pub(crate) completions: Completions,
    pub(crate) counting: Counting,
    /// For each [`Service`], a bit for each tracing kind that has been configured.
    configured: [AtomicU64; 3],
    is_destroyed: AtomicBool,
}

#[derive(Clone, Copy)]
pub(crate) enum Service {
    Callbacks,
    Buffering,
    Requests,
}

impl Context {
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        CONTEXTS.iter().filter_map(OnceLock::get)
    }

    pub(crate) fn find(id: rocprofiler_context_id_t) -> Result<&'static Self> {
        let context = Self::find_even_if_finalized(id)?;
        context.client.require_alive().map(|()| context)
    }

    /// Finds a context for a call that rocprofiler-sdk lets succeed after the client's end. Clients
    /// make such calls from their destructors, and abort if one fails.
    pub(crate) fn find_even_if_finalized(id: rocprofiler_context_id_t) -> Result<&'static Self> {
        let context =
            CONTEXTS.get(id.handle.wrapping_sub(FIRST_HANDLE) as usize).and_then(OnceLock::get);
        let context = context.ok_or(ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND)?;
        require(!context.is_destroyed.load(SeqCst), ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND)?;
        Ok(context)
    }

    /// Finds a context that may be given a tracing service now, because a client is being
    /// initialized.
    pub(crate) fn to_configure(id: rocprofiler_context_id_t) -> Result<&'static Self> {
        let context = Self::find(id);
        require(
            context.err() != Some(ROCPROFILER_STATUS_ERROR_FINALIZED),
            ROCPROFILER_STATUS_ERROR_FINALIZED,
        )?;
        clients::configuring().and(context)
    }

    /// Prepares for counting if the client's initializer has left the context with no service.
    ///
    /// Counting is all that it can still be given, and Caliper does that when the program may have
    /// made its queues already.
    pub(crate) fn expect_counting_if_unused(&self) {
        let has = |service: Service| self.configured[service as usize].load(SeqCst) != 0;
        let is_used =
            has(Service::Callbacks) || has(Service::Buffering) || self.counting.is_configured();
        if !is_used && !self.is_destroyed.load(SeqCst) && !self.core.is_started() {
            rocprof_source_hsa::counting::expect_client();
            self.core.select_without_records([rocprof_record::Op::KERNEL]);
        }
    }

    /// Marks a service as configured for a kind, and fails if it already was.
    pub(crate) fn claim(&self, service: Service, kind: u32) -> Result {
        let before = self.configured[service as usize].fetch_or(1 << kind, SeqCst);
        require(before & 1 << kind == 0, ROCPROFILER_STATUS_ERROR_SERVICE_ALREADY_CONFIGURED)
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_context(id: Option<&mut rocprofiler_context_id_t>) -> Status {
    run_exported(|| {
        let id = id.ok_or(INVALID_ARGUMENT)?;
        require(id.handle == 0, ROCPROFILER_STATUS_ERROR_CONTEXT_ID_NOT_ZERO)?;
        let client = clients::configuring()?;
        let Some(core) = client.core.create_context() else {
            warn(format_args!(
                "a client cannot have another context: a process has {MAX_CONTEXTS}"
            ));
            return Err(ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES);
        };
        id.handle = FIRST_HANDLE + core.index() as u64;
        CONTEXTS[core.index()].get_or_init(|| Context {
            client,
            core,
            handle: *id,
            completions: Completions::default(),
            counting: Counting::default(),
            configured: Default::default(),
            is_destroyed: AtomicBool::new(false),
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn rocprofiler_start_context(id: rocprofiler_context_id_t) -> Status {
    run_exported(|| {
        let context = Context::find(id)?;
        require(
            !context.client.is(Stage::Finalizing),
            ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED,
        )?;
        if context.core.is_started() {
            return Ok(());
        }
        context.counting.require_free_counters()?;
        // Code objects are reported before the context's first dispatch, and again for those that
        // were loaded meanwhile.
        code_objects::catch_up(context);
        context.core.start();
        code_objects::catch_up(context);
        runtimes::notify_contexts();
        rocprof_source_ompt::client_has_started();
        context.counting.begin(context)
    })
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn rocprofiler_stop_context(id: rocprofiler_context_id_t) -> Status {
    run_exported(|| {
        let context = Context::find_even_if_finalized(id)?;
        if context.client.is(Stage::Finalized) {
            return Ok(());
        }
        // A finalizer may stop what we have just stopped for it.
        let was_started = context.core.is_started() || context.client.is(Stage::Finalizing);
        context.core.stop();
        context.counting.end();
        require(was_started, ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND)
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_destroy_context(id: rocprofiler_context_id_t) -> Status {
    run_exported(|| {
        let context = Context::find_even_if_finalized(id)?;
        context.is_destroyed.store(true, SeqCst);
        context.client.core.close_contexts(context.core.alone());
        context.completions.close();
        context.counting.close();
        Ok(())
    })
}

fn ask(
    id: rocprofiler_context_id_t,
    status: Option<&mut c_int>,
    holds: fn(&Context) -> bool,
) -> Status {
    run_exported(|| {
        let (status, context) =
            (status.ok_or(INVALID_ARGUMENT)?, Context::find_even_if_finalized(id));
        *status = context.is_ok_and(holds).into();
        context.map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_context_is_active(
    id: rocprofiler_context_id_t,
    status: Option<&mut c_int>,
) -> Status {
    ask(id, status, |context| context.core.is_started())
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_context_is_valid(
    id: rocprofiler_context_id_t,
    status: Option<&mut c_int>,
) -> Status {
    ask(id, status, |_| true)
}
