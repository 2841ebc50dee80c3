//! The functions that clients register to run on the thread of an event.

use crate::context::Context;
use crate::exact_set::ExactSet;
use crate::handshake::OpenContexts;
use crate::interest;
use rocprof_os::{Items, List};
use rocprof_record::{ContextSet, Op, Tid};
use rocprof_sdk_sys::*;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

static LISTENERS: [List<RegisteredListener>; Op::COUNT] = [const { List::new() }; Op::COUNT];
static REQUESTS: [List<ExternalIdRequest>; Op::COUNT] = [const { List::new() }; Op::COUNT];

/// Says at which point of an event a callback runs.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Phase {
    /// The event has no duration, and so only one callback.
    Only = ROCPROFILER_CALLBACK_PHASE_NONE,
    /// The event is about to begin.
    Enter = ROCPROFILER_CALLBACK_PHASE_ENTER,
    /// The event has ended.
    Exit = ROCPROFILER_CALLBACK_PHASE_EXIT,
}

/// The ABI's `rocprofiler_callback_tracing_cb_t`.
pub type Callback = unsafe extern "C-unwind" fn(
    rocprofiler_callback_tracing_record_t,
    *mut rocprofiler_user_data_t,
    *mut c_void,
);

/// The ABI's `rocprofiler_external_correlation_id_request_cb_t`.
pub type RequestCallback = unsafe extern "C-unwind" fn(
    rocprofiler_thread_id_t,
    rocprofiler_context_id_t,
    rocprofiler_external_correlation_id_request_kind_t,
    rocprofiler_tracing_operation_t,
    u64,
    *mut rocprofiler_user_data_t,
    *mut c_void,
) -> c_int;

/// Holds the IDs that a callback is given, as in `rocprofiler_correlation_id_t`. Zero means none.
#[derive(Clone, Copy, Default)]
pub struct CorrelationIds {
    /// The event's own ID.
    pub internal: u64,
    /// The ID that the client chose for the event.
    pub external: u64,
    /// The ID of the event inside which this one began.
    pub ancestor: u64,
}

/// Holds a client's callback for each phase of one operation, with the ABI's names for that
/// operation.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Listener {
    /// The context whose events the callback gets.
    pub context: Context,
    /// The client's handle for that context.
    pub handle: rocprofiler_context_id_t,
    /// The ABI's kind of the operation.
    pub kind: rocprofiler_callback_tracing_kind_t,
    /// The ABI's number for the operation within its kind.
    pub operation: rocprofiler_tracing_operation_t,
    /// The client's function.
    pub callback: Callback,
    /// The client's own argument to that function.
    pub data: *mut c_void,
    /// The index of this client's value, where a source keeps one for each client.
    pub client_index: usize,
}

pub(crate) struct RegisteredListener {
    pub(crate) listener: Listener,
    /// The listener's context, or the empty set once that has closed.
    open_contexts: OpenContexts,
}

impl RegisteredListener {
    #[inline(always)]
    pub(crate) fn of(op: Op) -> Items<Self> {
        LISTENERS[op.0 as usize].iter()
    }

    #[inline(always)]
    pub(crate) fn is_among(&self, contexts: ContextSet) -> bool {
        contexts.intersects(self.open_contexts.get())
    }
}

pub(crate) fn close_listeners(contexts: ExactSet) {
    for registered in LISTENERS.iter().flat_map(List::iter) {
        if contexts.contains(registered.listener.context.index()) {
            registered.open_contexts.close(ContextSet::ALL);
        }
    }
}

/// Holds a client's function that chooses the external correlation IDs of one operation.
pub struct ExternalIdRequest {
    /// The context whose events get the IDs.
    pub context: Context,
    /// The client's handle for that context.
    pub handle: rocprofiler_context_id_t,
    /// The ABI's kind of the request.
    pub kind: rocprofiler_external_correlation_id_request_kind_t,
    /// The ABI's number for the operation within its kind.
    pub operation: rocprofiler_tracing_operation_t,
    /// The client's function. It returns zero if it has set an ID.
    pub callback: RequestCallback,
    /// The client's own argument to that function.
    pub data: *mut c_void,
}

// SAFETY: `data` is only passed back to the client, whose callback may run on any thread.
unsafe impl Sync for Listener {}
// SAFETY: as above.
unsafe impl Send for Listener {}
// SAFETY: as above.
unsafe impl Sync for ExternalIdRequest {}

impl Listener {
    /// Registers the listener for `op`. It is called once its context selects `op`.
    pub fn add(self, op: Op) {
        LISTENERS[op.0 as usize].push(RegisteredListener {
            listener: self,
            open_contexts: OpenContexts::new(self.context.as_set()),
        });
        interest::enable_callbacks(self.context.as_set(), op);
    }

    /// Returns whether any listener has been registered for `op`.
    pub fn exists_for(op: Op) -> bool {
        RegisteredListener::of(op).next().is_some()
    }

    /// Calls the client's function.
    ///
    /// # Safety
    /// The payload is that of the listener's kind, and `user_data` points to a value that it may
    /// change.
    #[inline(always)]
    pub unsafe fn call(
        &self,
        thread: Tid,
        ids: CorrelationIds,
        phase: Phase,
        payload: *mut c_void,
        user_data: *mut u64,
    ) {
        let (CorrelationIds { internal, external, ancestor }, unused) = (ids, Unused::uninit());
        let operation = u64::from(self.kind) | u64::from(self.operation as u32) << 32;
        let (context, thread, phase) = (self.handle.handle, thread.0.into(), phase as u64);
        // SAFETY: the client's own function, with its own data, and the caller's promise.
        unsafe {
            call_with_record(
                user_data,
                self.data,
                self.callback,
                unused,
                unused,
                unused,
                context,
                thread,
                internal,
                external,
                ancestor,
                operation,
                phase,
                payload,
            );
        }
    }
}

type Unused = MaybeUninit<u64>;

/// Calls `callback` with the record that the last eight arguments make up.
///
/// C passes the record on the stack, exactly where it passes the arguments after the sixth. Given
/// like this, its words are pushed from registers. A structure would be built and then copied, and
/// the copy would stall on the stores just before it.
#[unsafe(naked)]
unsafe extern "C-unwind" fn call_with_record(
    user_data: *mut u64,
    data: *mut c_void,
    callback: Callback,
    _: Unused,
    _: Unused,
    _: Unused,
    context: u64,
    thread: u64,
    internal_id: u64,
    external_id: u64,
    ancestor_id: u64,
    kind_and_operation: u64,
    phase: u64,
    payload: *mut c_void,
) {
    std::arch::naked_asm!("jmp rdx");
}

const _: () = assert!(size_of::<rocprofiler_callback_tracing_record_t>() == 8 * 8);

impl ExternalIdRequest {
    /// Registers the request for `op`. It is made only if its context selects `op`.
    pub fn add(self, op: Op) {
        self.context.use_client_data();
        let request = REQUESTS[op.0 as usize].push(self);
        interest::enable_callbacks(request.context.as_set(), op);
    }

    pub(crate) fn of(op: Op) -> impl Iterator<Item = &'static Self> {
        REQUESTS[op.0 as usize].iter()
    }
}
