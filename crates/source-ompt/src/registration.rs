//! Decides which function the runtime calls for each event.
//!
//! An event that nobody needs is never registered. One that only the tracer needs goes straight to
//! it, and the others go through the relay.

use crate::abi::{EVENTS, SET_ALWAYS, SET_ERROR, SetCallback};
use crate::offload::{device, target};
use crate::region::{self, NEED_REGIONS};
use crate::relay::{self, Receivers, tool_data};
use crate::{libomp, mutex, runtime, task, work};
use rocprof_core::{Listener, has_callbacks, is_selected};
use rocprof_os::{PerProcess, lock, without_signals};
use rocprof_record::{ContextSet, Op};
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Whether a client has started a context for OpenMP. One that is configured and never started
/// costs nothing.
static CLIENT_HAS_STARTED: AtomicBool = AtomicBool::new(false);
/// Serializes calls of `ompt_set_callback`, since libomp keeps the bits of all events in one word.
static REGISTERING: PerProcess<Mutex<()>> = PerProcess::new();

/// The operations that need to know which devices there are.
const NEED_DEVICES: &[Op] = &[Op::OMP_DEVICE_INITIALIZE, Op::OMP_DEVICE_UNLOAD];

/// The tracer's callbacks: the `ompt_callbacks_t` value, the function, and the operations that need
/// it.
#[rustfmt::skip]
const CALLBACKS: &[(c_int, *const (), &[Op])] = &[
    (1, region::thread_begin as _, &[Op::OMP_THREAD_BEGIN, Op::OMP_THREAD_END]),
    (2, region::thread_end as _, &[Op::OMP_THREAD_END]),
    (3, region::parallel_begin as _, NEED_REGIONS),
    (4, region::parallel_end as _, NEED_REGIONS),
    (5, task::create as _, task::NEED_IDENTITY),
    (6, task::schedule as _, task::NEED_IDENTITY),
    (7, region::implicit_task as _, NEED_REGIONS),
    (7, region::implicit_task as _, &[Op::OMP_INITIAL_TASK]),
    (12, device::initialize as _, NEED_DEVICES),
    (12, device::initialize as _, target::NEED_REGION),
    (13, device::finalize as _, &[Op::OMP_DEVICE_FINALIZE, Op::OMP_DEVICE_UNLOAD]),
    (14, device::load as _, &[Op::OMP_DEVICE_LOAD, Op::OMP_DEVICE_UNLOAD]),
    (15, device::unload as _, &[Op::OMP_DEVICE_UNLOAD]),
    (16, work::sync_region_wait as _, &[Op::OMP_SYNC_REGION_WAIT]),
    (17, mutex::released as _, &[Op::OMP_MUTEX_RELEASED]),
    (18, task::dependences as _, &[Op::OMP_DEPENDENCES]),
    (19, task::task_dependence as _, &[Op::OMP_TASK_DEPENDENCE]),
    (20, work::work as _, &[Op::OMP_WORK]),
    (21, work::masked as _, &[Op::OMP_MASKED]),
    (23, work::sync_region as _, &[Op::OMP_SYNC_REGION, Op::OMP_WORK]),
    (24, mutex::lock_init as _, &[Op::OMP_LOCK_INIT]),
    (25, mutex::lock_destroy as _, &[Op::OMP_LOCK_DESTROY]),
    (26, mutex::acquire as _, &[Op::OMP_MUTEX_ACQUIRE, Op::OMP_MUTEX_TEST]),
    (27, mutex::acquired as _, &[Op::OMP_MUTEX_ACQUIRE, Op::OMP_MUTEX_TEST]),
    (28, mutex::nest_lock as _, &[Op::OMP_NEST_LOCK, Op::OMP_MUTEX_ACQUIRE, Op::OMP_MUTEX_TEST]),
    (29, work::flush as _, &[Op::OMP_FLUSH]),
    (30, task::cancel as _, &[Op::OMP_CANCEL]),
    (31, work::reduction as _, &[Op::OMP_REDUCTION]),
    (32, work::dispatch as _, &[Op::OMP_DISPATCH]),
    (33, target::region as _, target::NEED_REGION),
    (34, target::data_operation as _, &[Op::OMP_TARGET_DATA_OP]),
    (35, target::submit as _, &[Op::OMP_TARGET_SUBMIT]),
    (37, work::error as _, &[Op::OMP_ERROR]),
];

/// Forgets a runtime that has shut down. Afterwards no thread is registering a callback with it.
pub(crate) fn disconnect() {
    while_registering(|| runtime::set_lookup(None));
}

/// Runs `work` under the lock. Signals are blocked, since a handler may start a context.
fn while_registering<R>(work: impl FnOnce() -> R) -> R {
    without_signals(|| {
        let _registering = lock(REGISTERING.get());
        work()
    })
}

fn set_callback() -> Option<SetCallback> {
    // SAFETY: the pointer is null or that function.
    unsafe { std::mem::transmute(runtime::look_up(c"ompt_set_callback")) }
}

pub(crate) fn is_connected() -> bool {
    set_callback().is_some()
}

/// Turns off an event that the second tool no longer wants. An event with a relay stays on, and the
/// relay skips that tool.
pub(crate) fn withdraw(event: c_int) -> c_int {
    while_registering(|| match set_callback().filter(|_| relay::of_event(event).is_none()) {
        // SAFETY: null turns the event off.
        Some(set_callback) => unsafe { set_callback(event, std::ptr::null()) },
        None => SET_ALWAYS,
    })
}

pub(crate) fn note_client_start() {
    CLIENT_HAS_STARTED.store(true, SeqCst);
}

fn is_for_clients(op: Op) -> bool {
    CLIENT_HAS_STARTED.load(SeqCst) && is_selected(op)
}

/// Returns the callback for an event of libomptarget's, or null if nobody wants it. It is always
/// the relay, since a client may start later and libomptarget asks only once.
pub(crate) fn for_libomptarget(event: c_int) -> *const () {
    let Receivers { tracer, second_tool } = Receivers::of(event);
    let has_receiver =
        [tracer, second_tool].iter().any(|receiver| !receiver.load(SeqCst).is_null());
    let relay =
        relay::of_event(event).filter(|relay| has_receiver || relay.op.is_some_and(is_selected));
    relay.map_or(std::ptr::null(), |relay| relay.to_all)
}

/// Brings the runtime up to date. Returns its answer for each event.
pub(crate) fn register() -> [c_int; EVENTS] {
    while_registering(register_each)
}

fn register_each() -> [c_int; EVENTS] {
    let mut answers = [SET_ERROR; EVENTS];
    // libomptarget may have its callbacks before libomp has started.
    let set_callback = set_callback();

    for &(event, callback, ops) in CALLBACKS {
        if ops.iter().copied().any(is_selected) {
            Receivers::of(event).tracer.store(callback.cast_mut(), SeqCst);
        }
    }
    let has_listeners = |op| is_for_clients(op) && Listener::exists_for(op);
    let shares_data = runtime::has_second_tool() || relay::ops().any(has_listeners);
    for (event, answer) in (0..).zip(&mut answers) {
        let Receivers { tracer, second_tool } = Receivers::of(event);
        let (tracer, second_tool) =
            (tracer.load(SeqCst).cast_const(), second_tool.load(SeqCst).cast_const());
        let callback = match relay::of_event(event) {
            None => second_tool,
            Some(relay) if relay.is_bound_once => for_libomptarget(event),
            Some(relay) => {
                let is_for_clients = relay.op.is_some_and(is_for_clients);
                let receivers = [!tracer.is_null(), !second_tool.is_null(), is_for_clients];
                match (receivers, shares_data) {
                    (_, true) if relay.tracks_lifetime || receivers != [false; 3] => relay.to_all,
                    ([true, _, true], _) => relay.to_all,
                    ([_, _, true], _)
                        if relay.op.is_some_and(|op| has_callbacks(op, ContextSet::ALL)) =>
                    {
                        relay.to_all
                    }
                    ([_, _, true], _) => relay.to_buffers,
                    _ => tracer,
                }
            }
        };
        if let Some(set_callback) = set_callback.filter(|_| !callback.is_null())
            && let Some(callback) = libomp::safe_callback(event, callback, !second_tool.is_null())
        {
            // SAFETY: each callback has the signature that OpenMP gives its event.
            *answer = unsafe { set_callback(event, callback) };
            tracing::debug!(event, answer = *answer, "ompt_set_callback");
        }
    }
    // This comes last: a callback that goes straight to the tracer must never find a handle in an
    // `ompt_data_t`.
    if shares_data {
        tool_data::begin_sharing();
    }
    answers
}
