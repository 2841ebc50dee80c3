//! Gives streams the numbers that GPU work carries, and reports streams to plugins.

use crate::handle_numbers::HandleNumbers;
use crate::payload::Payload;
use crate::record::record;
use crate::role::{CREATION, DESTRUCTION, Role, USE};
use crate::signature::Signature;
use crate::{captures, graphs, host_kernels};
use rocprof_core::{Callee, Notification, Phase, Thread};
use rocprof_core::{interest, is_selected};
use rocprof_os::fast_local;
use rocprof_os::transparently;
use rocprof_record::{HipFunction, Op, definition};
use rocprof_sdk_sys::*;
use rocprof_source_hsa::LaunchSite;
use std::cell::Cell;
use std::ptr::with_exposed_provenance;

pub const NULL_STREAM: u64 = 0;
pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;
/// The offset of the stream in both `hipLaunchConfig_t` and `HIP_LAUNCH_CONFIG`.
const STREAM_IN_CONFIGURATION: usize = 32;

static STREAMS: HandleNumbers = HandleNumbers::new();

struct OwnStreams {
    /// The number of the stream that `hipStreamPerThread` stands for on this thread.
    per_thread: Cell<u32>,
    /// The number of the stream that this thread last passed to `hipConfigureCall`.
    configured: Cell<u32>,
}

fast_local!(fn own_streams() -> &OwnStreams);

#[inline(always)]
fn stream_number(handle: u64) -> u32 {
    #[cold]
    #[inline(never)]
    fn add(handle: u64) -> u32 {
        let is_own = handle == PER_THREAD_STREAM;
        let number = if is_own { STREAMS.next() } else { STREAMS.add(handle) };
        if is_selected(Op::HIP_ORIGIN) {
            Thread::with_own(|thread| {
                thread.define(definition::Stream {
                    number: number.into(),
                    handle,
                    numbered: rocprof_core::clock::now(),
                    owner: if is_own { thread.tid() } else { Default::default() },
                })
            });
        }
        number
    }

    match handle {
        NULL_STREAM | LEGACY_STREAM => 0,
        PER_THREAD_STREAM => {
            let own = &own_streams().per_thread;
            if own.get() == 0 {
                own.set(add(handle));
            }
            own.get()
        }
        _ => STREAMS.find(handle).unwrap_or_else(|| add(handle)),
    }
}

/// Returns the number of the capture that takes the work of the stream with this handle, or zero.
/// It knows the captures that began after [`observe_graphs`](crate::observe_graphs).
#[inline(always)]
pub fn capture_of(handle: u64) -> u32 {
    #[cold]
    fn search(handle: u64) -> u32 {
        transparently(|| captures::number_for(stream_number(handle))).flatten().unwrap_or(0)
    }

    if captures::is_any_in_progress() { search(handle) } else { 0 }
}

fn stream_data(number: u32, handle: u64) -> rocprofiler_callback_tracing_hip_stream_data_t {
    rocprofiler_callback_tracing_hip_stream_data_t {
        size: size_of::<rocprofiler_callback_tracing_hip_stream_data_t>() as u64,
        stream_id: rocprofiler_stream_id_t { handle: number.into() },
        stream_value: rocprofiler_address_t { handle },
    }
}

/// Restores the launch site of the enclosing call when it is dropped, however this call ends.
pub(crate) struct LaunchSiteGuard(LaunchSite);

/// Returns whether a plugin wants to know which stream each call uses.
#[inline(always)]
pub(crate) fn is_use_reported() -> bool {
    !interest(USE).is_empty()
}

/// Makes a stream the launch site of the GPU work that this thread submits next.
#[inline(never)]
pub(crate) fn enter_stream(handle: u64) -> LaunchSiteGuard {
    LaunchSiteGuard(
        LaunchSite { stream: stream_number(handle), is_hip: true, ..LaunchSite::default() }
            .make_current(),
    )
}

impl Drop for LaunchSiteGuard {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.make_current();
    }
}

/// Makes and records a call that involves a stream, a graph or the registration of a kernel.
///
/// # Safety
/// The payload has the call's parameters, and the callee puts its result there.
#[inline(never)]
pub(crate) unsafe fn follow(function: HipFunction, payload: *mut Payload, mut callee: Callee) {
    let signature = Signature::of(function);
    // SAFETY: each word that is read is a parameter of the function, or what a valid one points at.
    unsafe {
        let mut handle = signature.stream.map_or(NULL_STREAM, |word| Payload::word(payload, word));
        match signature.role {
            Role::UsesStream | Role::LaunchesConfiguredCall => {}
            Role::ConfiguresCall => own_streams().configured.set(stream_number(handle)),
            Role::LaunchesConfiguration => {
                let configuration =
                    with_exposed_provenance::<u64>(Payload::word(payload, 0) as usize);
                if !configuration.is_null() {
                    handle = configuration.byte_add(STREAM_IN_CONFIGURATION).read();
                }
            }
            Role::UsesOwnStream | Role::LaunchesGraph | Role::LaunchesGraphOnOwnStream => {
                if signature.role != Role::LaunchesGraph && handle <= LEGACY_STREAM {
                    handle = PER_THREAD_STREAM;
                }
            }
            Role::Captures => {
                if function.name().ends_with("_spt") && handle <= LEGACY_STREAM {
                    handle = PER_THREAD_STREAM;
                }
            }
            Role::InstantiatesGraph | Role::DestroysGraph => {
                return graphs::follow_lifetime(function, payload, callee);
            }
            _ => return follow_lifetime(function, payload, callee),
        }
        let stream = match signature.role {
            Role::LaunchesConfiguredCall => own_streams().configured.get(),
            _ => stream_number(handle),
        };
        let _site = LaunchSiteGuard(
            LaunchSite { stream, is_hip: true, ..LaunchSite::default() }.make_current(),
        );
        // The graph launch ends before the call's record does, so its last kernel gets the call's
        // ID.
        let mut make = || match signature.role {
            Role::LaunchesGraph | Role::LaunchesGraphOnOwnStream => {
                graphs::launch(payload, &mut callee)
            }
            role if role == Role::Captures || captures::is_any_in_progress() => {
                captures::follow(function, payload, stream, &mut callee);
                if function == HipFunction::hipGraphExecUpdate {
                    graphs::note_update(payload);
                }
            }
            _ => callee.call(),
        };
        let callee = Callee::new(&mut make);
        if is_use_reported() {
            record_on_stream(function, payload, callee, stream_data(stream, handle));
        } else {
            record(function, payload, callee);
        }
    }
}

#[inline(never)]
unsafe fn record_on_stream(
    function: HipFunction,
    payload: *mut Payload,
    callee: Callee,
    stream: rocprofiler_callback_tracing_hip_stream_data_t,
) {
    let Some(mut notification) = Notification::begin(USE) else {
        // SAFETY: the caller's promise.
        return unsafe { record(function, payload, callee) };
    };
    // SAFETY: the payloads are those of their kinds.
    unsafe {
        notification.invoke(Phase::Enter, stream);
        record(function, payload, callee);
        notification.invoke(Phase::Exit, stream);
    }
}

/// Makes and records a call that creates or destroys a stream, or registers a kernel.
#[cold]
#[inline(never)]
unsafe fn follow_lifetime(function: HipFunction, payload: *mut Payload, mut callee: Callee) {
    let role = Signature::of(function).role;
    // SAFETY: the first parameter is the handle, or on success the place of a new one.
    unsafe {
        let first = Payload::word(payload, 0);
        // This comes before the call, since another thread may be given the address once it is
        // free.
        let gone = (role == Role::DestroysStream).then(|| STREAMS.find(first)).flatten();
        match role {
            Role::DestroysStream => STREAMS.remove(first),
            Role::RegistersKernel => _ = transparently(|| host_kernels::register(payload)),
            _ => {}
        }
        let mut has_succeeded = false;
        let mut make = || {
            callee.call();
            has_succeeded = Payload::result_word(payload) == 0;
        };
        record(function, payload, Callee::new(&mut make));
        let (op, stream) = match role {
            Role::CreatesStream if has_succeeded => {
                let handle = with_exposed_provenance::<u64>(first as usize).read();
                // The address may still have a number, since `hipDeviceReset` frees streams unseen.
                STREAMS.remove(handle);
                (CREATION, stream_data(stream_number(handle), handle))
            }
            Role::DestroysStream if has_succeeded => {
                (DESTRUCTION, stream_data(gone.unwrap_or_else(|| STREAMS.next()), first))
            }
            _ => return,
        };
        if let Some(mut notification) = Notification::begin(op) {
            notification.invoke(Phase::Only, stream);
        }
    }
}
