//! Decides whether a wrapped call needs anything from us, and sends it down the general path.

use crate::library::is_probing;
use crate::payload::Payload;
use crate::record::record;
use crate::role::Role;
use crate::signature::Signature;
use crate::{captures, copies, streams};
use rocprof_core::{Callee, interest};
use rocprof_os::transparently;
use rocprof_record::HipFunction;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

static AT_FIRST_CALL: OnceLock<fn()> = OnceLock::new();
/// This word is not zero while [`AT_FIRST_CALL`] has yet to run.
static AWAITS_FIRST_CALL: AtomicU32 = AtomicU32::new(0);

/// Arranges for `start` to run before the program's first HIP call. Call it before attaching.
pub fn at_first_call(start: fn()) {
    if AT_FIRST_CALL.set(start).is_ok() {
        AWAITS_FIRST_CALL.store(1, SeqCst);
    }
}

pub(crate) fn awaits_first_call() -> bool {
    AWAITS_FIRST_CALL.load(SeqCst) != 0
}

/// Returns whether a wrapper has more to do than to pass its call on.
#[inline(always)]
pub(crate) fn is_wanted(function: HipFunction, role: Role) -> bool {
    // A capture's launches are counted even while tracing is paused.
    let capturing = if role == Role::Plain { 0 } else { captures::in_progress() };
    role.is_wanted()
        | (interest(function.op()).0 | AWAITS_FIRST_CALL.load(Relaxed) | capturing != 0)
}

/// Makes and traces a call. All wrappers share this one copy, which keeps the library small.
///
/// # Safety
/// The payload has the call's parameters, and the callee puts its result there.
#[inline(never)]
pub(crate) unsafe fn trace(function: HipFunction, payload: *mut Payload, callee: Callee) {
    if AWAITS_FIRST_CALL.load(Relaxed) != 0 {
        first_call();
    }
    // SAFETY: the caller's promise.
    unsafe {
        match Signature::of(function).role {
            Role::Plain => record(function, payload, callee),
            Role::RegistersMemory | Role::UnregistersMemory => {
                copies::follow_registration(function, payload, callee)
            }
            _ => streams::follow(function, payload, callee),
        }
    }
}

/// Runs [`AT_FIRST_CALL`]. Threads that arrive meanwhile run it too, and so wait for the first.
#[cold]
#[inline(never)]
fn first_call() {
    if !is_probing() {
        transparently(|| AT_FIRST_CALL.get().inspect(|start| start()));
        AWAITS_FIRST_CALL.store(0, SeqCst);
    }
}
