//! Serves `rocprofiler_configure_attach`, in a process on standby.
//!
//! A client that defines it records only during captures. Its `tool_attach` runs at the start of
//! each, and its `tool_detach` at the end, on a thread that exists only for those calls.

use super::discovery::Configure;
use super::{CLIENTS, Client, Stage, VERSION, notifications};
use crate::contexts::{Context, rocprofiler_start_context, rocprofiler_stop_context};
use rocprof_os::{Object, PerProcess, in_each_object, lock, set_internal_thread, spawn_for_client};
use rocprof_sdk_sys::*;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static IS_EXPECTED: AtomicBool = AtomicBool::new(false);
static PROGRESS: PerProcess<Mutex<Progress>> = PerProcess::new();

/// Counts the starts and the ends of captures. An odd number stands for being attached.
#[derive(Default)]
struct Progress {
    wanted: u64,
    done: u64,
    has_thread: bool,
}

/// Holds what a client wants for attaching.
pub(super) struct Attachment {
    functions: rocprofiler_tool_configure_attach_result_t,
    /// The contexts that its initializer started. In rocprofiler-sdk, that runs at the first attach.
    started: Vec<rocprofiler_context_id_t>,
}

/// Says that the process is on standby. Call it before any client starts.
pub fn expect_attaching() {
    IS_EXPECTED.store(true, SeqCst);
}

/// Tells the clients that a capture has begun, or with false, that it has ended. It does not wait.
pub fn set_attached(is_attached: bool) {
    let mut progress = lock(PROGRESS.get());
    progress.wanted += u64::from(is_attached != (progress.wanted % 2 == 1));
    if !progress.has_thread {
        let has_client = CLIENTS.iter().any(|client| client.attachment.get().is_some());
        progress.has_thread = has_client && spawn_for_client(c"rocprof-attach", catch_up).is_ok();
        if !progress.has_thread {
            progress.done = progress.wanted;
        }
    }
}

/// Returns whether the clients have been told of every start and end of a capture.
pub fn has_attaching_caught_up() -> bool {
    PROGRESS.peek().is_none_or(|progress| !lock(progress).has_thread)
}

fn catch_up() {
    // A client may flush its buffers here, for which only the program's threads wait.
    set_internal_thread(false);
    loop {
        let mut progress = lock(PROGRESS.get());
        if progress.done == progress.wanted {
            progress.has_thread = false;
            return;
        }
        progress.done += 1;
        let attaches = progress.done % 2 == 1;
        drop(progress);
        CLIENTS.iter().for_each(|client| client.set_attached(attaches));
    }
}

/// Returns the `rocprofiler_configure_attach` of the object that has this `rocprofiler_configure`.
/// It takes the loader's lock.
pub(super) fn find(configure: Configure) -> Option<usize> {
    let in_same = |object: &Object| {
        object
            .contains(configure as usize)
            .then(|| object.definition(c"rocprofiler_configure_attach"))?
    };
    IS_EXPECTED.load(SeqCst).then(|| in_each_object(in_same).pop())?
}

impl Client {
    fn own_contexts(&self) -> impl Iterator<Item = &'static Context> {
        let all = Context::all().filter(|context| Context::find(context.handle).is_ok());
        all.filter(move |context| std::ptr::eq(context.client, self))
    }

    /// Calls the function at `address`, which [`find`] has returned.
    pub(super) fn configure_attach(
        &'static self,
        address: usize,
        priority: u32,
    ) -> Option<rocprofiler_tool_configure_attach_result_t> {
        // SAFETY: the ABI fixes the function's signature, and its result is null or that structure.
        self.as_current(|| unsafe {
            let configure: rocprofiler_configure_attach_func_t = std::mem::transmute(address);
            configure?(ROCPROFILER_VERSION, VERSION.as_ptr(), priority, self.id.get())
                .as_ref()
                .copied()
        })
    }

    /// Stops what the client's initializer has started, until there is a capture.
    pub(super) fn wait_for_attach(&self, functions: rocprofiler_tool_configure_attach_result_t) {
        let started = self.own_contexts().filter(|it| it.core.is_started()).map(|it| it.handle);
        let started: Vec<_> = started.collect();
        started.iter().for_each(|&context| _ = rocprofiler_stop_context(context));
        self.attachment.get_or_init(|| Attachment { functions, started });
    }

    fn set_attached(&self, attaches: bool) {
        let attachment = self.attachment.get().filter(|_| self.is(Stage::Running));
        let Some(Attachment { functions, started }) = attachment else { return };
        let mut contexts: Vec<_> = self.own_contexts().map(|context| context.handle).collect();
        if attaches {
            started.iter().for_each(|&context| _ = rocprofiler_start_context(context));
        } else {
            contexts.iter().for_each(|&context| _ = rocprofiler_stop_context(context));
            self.core.flush_with_gpu_work();
        }
        notifications::notify(|may_call| match (functions.tool_attach, functions.tool_detach) {
            _ if !may_call(Some(self)) => {}
            // SAFETY: it is the client's own function, with its own data and its own contexts.
            (Some(attach), _) if attaches => unsafe {
                let count = contexts.len() as u64;
                attach(Some(detach_early), contexts.as_mut_ptr(), count, functions.tool_data);
            },
            // SAFETY: it is the client's own function, with its own data.
            (_, Some(detach)) if !attaches => unsafe { detach(functions.tool_data) },
            _ => {}
        });
    }
}

/// Stops a client's contexts before the end of the capture, at which its `tool_detach` still runs.
extern "C" fn detach_early(id: rocprofiler_client_id_t) {
    let contexts =
        CLIENTS.iter().filter(|it| it.handle == id.handle).flat_map(Client::own_contexts);
    contexts.for_each(|context| _ = rocprofiler_stop_context(context.handle));
}
