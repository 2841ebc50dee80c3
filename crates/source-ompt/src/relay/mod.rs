//! Gives each of OpenMP's callbacks to all who want it: the tracer, a second tool and the clients.

pub(crate) mod clients;
mod events;
pub(crate) mod inquiry;
mod older;
mod pool;
pub(crate) mod words;

pub(crate) use events::of_event;

use crate::abi::EVENTS;
use clients::{Room, Shown};
use rocprof_core::{CallbackEvent, StackKind, has_callbacks, interest};
use rocprof_record::{ContextSet, Op};
use rocprof_sdk_sys::ROCPROFILER_OMPT_ID_callback_functions;
use std::ffi::c_int;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::SeqCst};

/// The functions that take one event, or null.
pub(crate) struct Receivers {
    pub(crate) tracer: AtomicPtr<()>,
    pub(crate) guest: AtomicPtr<()>,
}

impl Receivers {
    #[inline(always)]
    pub(crate) fn of(event: c_int) -> &'static Self {
        const NULL: *mut () = std::ptr::null_mut();
        static ALL: [Receivers; EVENTS] =
            [const { Receivers { tracer: AtomicPtr::new(NULL), guest: AtomicPtr::new(NULL) } }; _];
        &ALL[event as usize % EVENTS]
    }
}

pub(crate) struct Relay {
    /// What clients know it as, if they do.
    pub(crate) op: Option<Op>,
    /// Shared words need it, whether or not anybody wants it.
    pub(crate) keeps_words: bool,
    /// libomptarget asks for its callbacks as it starts, and never again.
    pub(crate) is_bound_once: bool,
    pub(crate) to_all: *const (),
    /// For when only clients' buffers want it.
    pub(crate) to_buffers: *const (),
}

pub(crate) fn ops() -> impl Iterator<Item = Op> {
    (0..Op::OMPT_CALLBACKS).map(Op::ompt_callback)
}

/// Gives the runtime's entry points to the started contexts that have not had them.
pub(crate) fn announce_functions() {
    static TOLD: AtomicU32 = AtomicU32::new(0);
    let op = Op::ompt_callback(ROCPROFILER_OMPT_ID_callback_functions);
    let started = interest(op);
    let contexts = started - ContextSet(TOLD.fetch_or(started.0, SeqCst));
    if has_callbacks(op, contexts) {
        CallbackEvent::instant(
            op,
            StackKind::DetachedScopes,
            contexts,
            Shown::new(&mut Room::uninit(), inquiry::functions_of),
        );
    }
}
