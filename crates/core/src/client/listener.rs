//! A client's functions that run on the thread of an event.

use crate::handshake::OpenContexts;
use crate::{Context, Phase};
use rocprof_os::Items;
use rocprof_os::List;
use rocprof_record::{ContextSet, Op, Tid};
use rocprof_sdk_sys::*;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

static LISTENERS: [List<Enlisted>; Op::COUNT] = [const { List::new() }; Op::COUNT];
static ASKERS: [List<ExternalIdRequest>; Op::COUNT] = [const { List::new() }; Op::COUNT];

pub type Callback = unsafe extern "C-unwind" fn(
    rocprofiler_callback_tracing_record_t,
    *mut rocprofiler_user_data_t,
    *mut c_void,
);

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

/// Is told of each phase of one operation, under the ABI's names for it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Listener {
    pub context: Context,
    pub handle: rocprofiler_context_id_t,
    pub kind: rocprofiler_callback_tracing_kind_t,
    pub operation: rocprofiler_tracing_operation_t,
    pub callback: Callback,
    pub data: *mut c_void,
    /// Where a source keeps a word for each client: which is this one's.
    pub client_index: usize,
}

pub(crate) struct Enlisted {
    pub(crate) listener: Listener,
    /// Its context, or none once that has closed.
    hears: OpenContexts,
}

impl Enlisted {
    #[inline(always)]
    pub(crate) fn of(op: Op) -> Items<Self> {
        LISTENERS[op.0 as usize].iter()
    }

    #[inline(always)]
    pub(crate) fn is_among(&self, contexts: ContextSet) -> bool {
        contexts.intersects(self.hears.open_to())
    }
}

pub(super) fn silence(contexts: ContextSet) {
    let listeners = LISTENERS.iter().flat_map(List::iter);
    listeners.for_each(|enlisted| enlisted.hears.shut(contexts));
}

/// Is asked for the external ID of one operation.
pub struct ExternalIdRequest {
    pub context: Context,
    pub handle: rocprofiler_context_id_t,
    pub kind: rocprofiler_external_correlation_id_request_kind_t,
    pub operation: rocprofiler_tracing_operation_t,
    pub callback: RequestCallback,
    pub data: *mut c_void,
}

// SAFETY: `data` is only passed back to the client, whose callback may run on any thread.
unsafe impl Sync for Listener {}
// SAFETY: as above.
unsafe impl Send for Listener {}
// SAFETY: as above.
unsafe impl Sync for ExternalIdRequest {}

impl Listener {
    /// It is called once its context follows `op`.
    pub fn add(self, op: Op) {
        LISTENERS[op.0 as usize]
            .push(Enlisted { listener: self, hears: OpenContexts::new(self.context.as_set()) });
        self.context.attend(op);
    }

    pub fn exists_for(op: Op) -> bool {
        Enlisted::of(op).next().is_some()
    }

    /// # Safety
    /// The payload is that of the listener's kind, and `user_data` is a word that it may change.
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
    /// It is asked only if its context selects `op`.
    pub fn add(self, op: Op) {
        self.context.use_client_data();
        ASKERS[op.0 as usize].push(self).context.attend(op);
    }

    pub(crate) fn of(op: Op) -> impl Iterator<Item = &'static Self> {
        ASKERS[op.0 as usize].iter()
    }
}
