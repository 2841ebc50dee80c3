//! Gives each of OpenMP's callbacks to every tool that wants it: the tracer, a second OMPT tool and
//! the clients.

pub(crate) mod clients;
mod events;
pub(crate) mod inquiry;
mod pool;
mod target_5_0;
pub(crate) mod tool_data;

pub(crate) use events::of_event;

use crate::abi::EVENTS;
use clients::{PayloadStorage, ToolPayload};
use rocprof_core::{
    AtomicExactSet, CallbackEvent, StackKind, exact_interest, is_kind_selected, is_selected,
};
use rocprof_record::{Kind, Op};
use rocprof_sdk_sys::ROCPROFILER_OMPT_ID_callback_functions;
use std::ffi::c_int;
use std::sync::atomic::AtomicPtr;

/// Holds the functions that take one event, or null.
pub(crate) struct Receivers {
    pub(crate) tracer: AtomicPtr<()>,
    pub(crate) second_tool: AtomicPtr<()>,
}

impl Receivers {
    #[inline(always)]
    pub(crate) fn of(event: c_int) -> &'static Self {
        const NULL: *mut () = std::ptr::null_mut();
        static ALL: [Receivers; EVENTS] = [const {
            Receivers { tracer: AtomicPtr::new(NULL), second_tool: AtomicPtr::new(NULL) }
        }; _];
        &ALL[event as usize % EVENTS]
    }
}

/// Describes how one event is relayed.
pub(crate) struct Relay {
    /// The operation by which clients know the event, if they do.
    pub(crate) op: Option<Op>,
    /// Whether the tools' data needs the event, even if no tool wants it.
    pub(crate) tracks_lifetime: bool,
    /// Whether the event is libomptarget's, which asks for its callbacks as it starts and never
    /// again.
    pub(crate) is_bound_once: bool,
    /// The callback that serves every tool.
    pub(crate) to_all: *const (),
    /// The cheaper callback for when only clients' buffers want the event.
    pub(crate) to_buffers: *const (),
}

pub(crate) fn ops() -> impl Iterator<Item = Op> {
    (0..Op::OMPT_CALLBACKS).map(Op::ompt_callback)
}

/// Returns whether the tracer or any client, started or not, selects an OpenMP event.
pub(crate) fn is_wanted() -> bool {
    is_kind_selected(Kind::Ompt) || ops().any(is_selected)
}

/// Gives the runtime's entry points to the started contexts that have not had them.
pub(crate) fn deliver_entry_points() {
    static DELIVERED: AtomicExactSet = AtomicExactSet::new();
    let op = Op::ompt_callback(ROCPROFILER_OMPT_ID_callback_functions);
    let contexts = DELIVERED.insert(exact_interest(op));
    if !contexts.is_empty() {
        CallbackEvent::instant_for(
            op,
            StackKind::DetachedScopes,
            contexts,
            ToolPayload::new(&mut PayloadStorage::uninit(), inquiry::functions_of),
        );
    }
}
