//! Which function each event is given to. An event that nobody needs is never registered, and one
//! that only the tracer needs goes straight to it.

use crate::abi::{EVENTS, Lookup, SET_ALWAYS, SET_ERROR, SetCallback};
use crate::offload::{device, target};
use crate::relay::{self, Receivers, words};
use crate::{libomp, mutex, region, task, work};
use rocprof_core::{Listener, has_callbacks, interest, is_selected};
use rocprof_os::PerProcess;
use rocprof_os::{lock, without_signals};
use rocprof_record::{ContextSet, Op};
use std::ffi::{CStr, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};

static LOOKUP: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
/// A client that is configured and never started costs nothing.
static CLIENT_HAS_STARTED: AtomicBool = AtomicBool::new(false);
/// libomp keeps a bit for each event in one word.
static REGISTERING: PerProcess<Mutex<()>> = PerProcess::new();

/// Scopes that a region's end bounds, or whose own end may never come.
pub(crate) const NEED_REGIONS: &[Op] = &[
    Op::OMP_PARALLEL,
    Op::OMP_IMPLICIT_TASK,
    Op::OMP_SYNC_REGION,
    Op::OMP_SYNC_REGION_WAIT,
    Op::OMP_WORK,
];

/// They need to know which devices there are.
const NEED_DEVICES: &[Op] = &[Op::OMP_DEVICE_INITIALIZE, Op::OMP_DEVICE_UNLOAD];

/// The `ompt_callbacks_t` value, the callback, and the operations that need it.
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

/// Whether a started context wants any of them.
#[inline(always)]
pub(crate) fn is_watched(ops: &[Op]) -> bool {
    ops.iter().any(|&op| !interest(op).is_empty())
}

/// One of the runtime's entry points, or null.
pub(crate) fn look_up(name: &CStr) -> *mut c_void {
    // SAFETY: the pointer is null or the runtime's lookup function, which takes any C string.
    unsafe {
        let lookup: Option<Lookup> = std::mem::transmute(LOOKUP.load(SeqCst));
        lookup.map_or(std::ptr::null_mut(), |lookup| lookup(name.as_ptr()))
    }
}

pub(crate) fn connect(lookup: Lookup) {
    LOOKUP.store(lookup as *mut (), SeqCst);
}

/// Afterwards no thread is registering a callback with a runtime that has shut down.
pub(crate) fn disconnect() {
    while_registering(|| LOOKUP.store(std::ptr::null_mut(), SeqCst));
}

/// A signal handler may start a context, and must not find the lock held.
fn while_registering<R>(work: impl FnOnce() -> R) -> R {
    without_signals(|| {
        let _registering = lock(REGISTERING.get());
        work()
    })
}

fn set_callback() -> Option<SetCallback> {
    // SAFETY: the pointer is null or that function.
    unsafe { std::mem::transmute(look_up(c"ompt_set_callback")) }
}

pub(crate) fn is_connected() -> bool {
    set_callback().is_some()
}

/// The second tool no longer wants an event. A relay sees that for itself.
pub(crate) fn withdraw(event: c_int) -> c_int {
    while_registering(|| match set_callback().filter(|_| relay::of_event(event).is_none()) {
        // SAFETY: null turns the event off.
        Some(set_callback) => unsafe { set_callback(event, std::ptr::null()) },
        None => SET_ALWAYS,
    })
}

pub(crate) fn admit_clients() {
    CLIENT_HAS_STARTED.store(true, SeqCst);
}

fn is_for_clients(op: Op) -> bool {
    CLIENT_HAS_STARTED.load(SeqCst) && is_selected(op)
}

/// Always the relay, which a client that starts later must find there. Null if nobody wants it.
pub(crate) fn for_libomptarget(event: c_int) -> *const () {
    let Receivers { tracer, guest } = Receivers::of(event);
    let has_receiver = [tracer, guest].iter().any(|receiver| !receiver.load(SeqCst).is_null());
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
    let is_heard = |op| is_for_clients(op) && Listener::exists_for(op);
    let shares_words = crate::guest::is_present() || relay::ops().any(is_heard);
    for (event, answer) in (0..).zip(&mut answers) {
        let Receivers { tracer, guest } = Receivers::of(event);
        let (tracer, guest) = (tracer.load(SeqCst).cast_const(), guest.load(SeqCst).cast_const());
        let callback = match relay::of_event(event) {
            None => guest,
            Some(relay) if relay.is_bound_once => for_libomptarget(event),
            Some(relay) => {
                let is_for_clients = relay.op.is_some_and(is_for_clients);
                let receivers = [!tracer.is_null(), !guest.is_null(), is_for_clients];
                match (receivers, shares_words) {
                    (_, true) if relay.keeps_words || receivers != [false; 3] => relay.to_all,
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
            && let Some(callback) = libomp::safe_callback(event, callback, !guest.is_null())
        {
            // SAFETY: each callback has the signature that OpenMP gives its event.
            *answer = unsafe { set_callback(event, callback) };
            tracing::debug!(event, answer = *answer, "ompt_set_callback");
        }
    }
    // Only now: a callback that goes straight to the tracer must never meet a shared word.
    if shares_words {
        words::begin_sharing();
    }
    answers
}
