//! The short path, for the common call: no client hears of it, and its record is just its words.

use crate::calls::{self, Payload};
use crate::functions::Facts;
use crate::origins::{self, Role};
use rocprof_core::{Call, has_callbacks, interest};
use rocprof_record::{ContextSet, HipFunction};
use std::arch::asm;

/// The contexts, if the call may take this path.
#[inline(always)]
pub(crate) fn contexts(function: HipFunction) -> Option<ContextSet> {
    let (facts, contexts) = (Facts::of(function), interest(function.op()));
    let suits = match facts.role {
        Role::Plain => true,
        Role::UsesStream => !origins::is_use_heard(),
        _ => false,
    };
    // Its first call took the long path, which describes it and starts the clients.
    let is_quiet = suits
        && facts.text.is_none()
        && !contexts.is_empty()
        && !has_callbacks(function.op(), contexts)
        && calls::is_described(function);
    is_quiet.then_some(contexts)
}

/// Has a word put together in a register. A load of a word that was stored in halves would wait.
#[inline(always)]
fn whole(mut word: u64) -> u64 {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(reg) word, options(pure, nomem, nostack, preserves_flags)) };
    word
}

/// `N` counts the words of a record with arguments, and `fill` writes the parameters.
///
/// # Safety
/// The payload has the call's result.
#[inline(always)]
pub(crate) unsafe fn end<const N: usize>(
    call: Call,
    function: HipFunction,
    contexts: ContextSet,
    payload: *mut Payload,
    fill: impl FnOnce(),
) {
    // SAFETY: the caller's promise, and a record with arguments has `N` words.
    unsafe {
        if N > 1 && calls::wants_arguments(contexts) {
            fill();
            let args: [u64; N] = *calls::into_args(function, true, payload, None).as_ptr().cast();
            call.end_with(&args.map(whole));
        } else {
            call.end_with(&[Payload::result_word(payload)]);
        }
    }
}
