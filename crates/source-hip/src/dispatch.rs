//! Decides whether a wrapped call needs anything from us, and sends it down the general path.

use crate::conditions::{self, Condition::AwaitsFirstCall};
use crate::library::is_probing;
use crate::payload::Payload;
use crate::record::record;
use crate::role::Role;
use crate::signature::Signature;
use crate::{copies, streams};
use rocprof_core::{Callee, interest};
use rocprof_os::transparently;
use rocprof_record::HipFunction;
use std::sync::OnceLock;

static AT_FIRST_CALL: OnceLock<fn()> = OnceLock::new();

/// Arranges for `start` to run before the program's first HIP call. Call it before attaching.
pub fn at_first_call(start: fn()) {
    if AT_FIRST_CALL.set(start).is_ok() {
        AwaitsFirstCall.set(true);
    }
}

pub(crate) fn awaits_first_call() -> bool {
    AwaitsFirstCall.holds()
}

/// Returns whether a wrapper has more to do than to pass its call on.
#[inline(always)]
pub(crate) fn is_wanted(function: HipFunction, role: Role) -> bool {
    role.wanted_by(interest(function.op())).0 | conditions::all() != 0
}

/// Makes and traces a call. All wrappers share this one copy, which keeps the library small.
///
/// # Safety
/// The payload has the call's parameters, and the callee puts its result there.
#[inline(never)]
pub(crate) unsafe fn trace(function: HipFunction, payload: *mut Payload, callee: Callee) {
    if awaits_first_call() {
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
        AwaitsFirstCall.set(false);
    }
}
