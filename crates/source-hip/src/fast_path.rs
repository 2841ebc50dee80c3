//! The fast path, for the common call: no plugin has a callback for it, and it has no string.

use crate::payload::{self, Payload};
use crate::role::Role;
use crate::signature::Signature;
use crate::{captures, record, streams};
use rocprof_core::{Call, has_callbacks, interest};
use rocprof_record::{ContextSet, HipFunction, StackId};
use std::arch::asm;

/// Returns the contexts that want a call, if it may take the fast path.
#[inline(always)]
pub(crate) fn contexts(function: HipFunction) -> Option<ContextSet> {
    let (signature, contexts) = (Signature::of(function), interest(function.op()));
    let suits = match signature.role {
        Role::Plain => true,
        Role::UsesStream => !streams::is_use_reported() && !captures::is_any_in_progress(),
        _ => false,
    };
    // A function's first call takes the general path, which describes it and starts the clients.
    let is_fast = suits
        && signature.text.is_none()
        && !contexts.is_empty()
        && !has_callbacks(function.op(), contexts)
        && record::is_described(function);
    is_fast.then_some(contexts)
}

/// Makes the compiler assemble a word in a register. The processor stalls on a load of a word that
/// was just stored in two halves.
#[inline(always)]
fn whole(mut word: u64) -> u64 {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(reg) word, options(pure, nomem, nostack, preserves_flags)) };
    word
}

/// Ends a call's record. A record with arguments has `N` words, and `fill` writes the parameters.
///
/// # Safety
/// The payload has the call's result.
#[inline(always)]
pub(crate) unsafe fn end<const N: usize>(
    call: Call,
    function: HipFunction,
    contexts: ContextSet,
    (payload, stack): (*mut Payload, Option<StackId>),
    fill: impl FnOnce(),
) {
    // SAFETY: the caller's promise, and a record with arguments has `N` words.
    unsafe {
        if N > 1 && payload::wants_arguments(contexts) {
            fill();
            let rest = payload::into_args(function, true, payload, None).as_ptr();
            call.end_with::<N>(&std::array::from_fn(|index| match stack {
                Some(stack) if index == 0 => stack.0,
                _ => whole(rest.add(index - usize::from(stack.is_some())).read()),
            }));
        } else if let Some(stack) = stack {
            call.end_with(&[stack.0, Payload::result_word(payload)]);
        } else {
            call.end_with(&[Payload::result_word(payload)]);
        }
    }
}
