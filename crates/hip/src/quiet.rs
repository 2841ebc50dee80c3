//! The short path, for the common call: no client hears of it, and its record is just its words.

use crate::calls::{self, Payload};
use crate::functions::Facts;
use crate::origins::{self, Role};
use rocprof_core::StackKind::Calls;
use rocprof_core::{Event, Thread, clock, interest, is_attentive};
use rocprof_record::{ContextSet, HipFunction, Op};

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
        && !is_attentive(function.op(), contexts)
        && calls::is_described(function);
    is_quiet.then_some(contexts)
}

/// Ends the call's record, even if a callback of the program's throws or the thread is cancelled.
pub(crate) struct Call(());

impl Call {
    #[inline(never)]
    pub(crate) fn begin(op: Op, contexts: ContextSet) -> Option<Self> {
        let begin = |thread: &mut Thread, contexts: ContextSet| match contexts.is_empty() {
            true => None,
            false => thread.begin(Calls, Event::new(op, contexts, [])),
        };
        Thread::with(contexts, begin)?.map(|_| Self(()))
    }

    /// `N` counts the words of a record with arguments, and `fill` writes the parameters.
    ///
    /// # Safety
    /// The payload has the call's result.
    #[inline(always)]
    pub(crate) unsafe fn end<const N: usize>(
        self,
        function: HipFunction,
        contexts: ContextSet,
        payload: *mut Payload,
        fill: impl FnOnce(),
    ) {
        std::mem::forget(self);
        // SAFETY: the caller's promise, and a record with arguments has `N` words.
        unsafe {
            if N > 1 && calls::wants_arguments(contexts) {
                fill();
                end_with::<N>(&*calls::into_args(function, true, payload, None).as_ptr().cast());
            } else {
                end_with::<1>(&[Payload::result_word(payload)]);
            }
        }
    }
}

#[inline(never)]
fn end_with<const N: usize>(args: &[u64; N]) {
    Thread::with_own(
        #[inline(always)]
        |thread| thread.end_with(Calls, clock::now(), args),
    );
}

impl Drop for Call {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        Thread::with_own(|thread| thread.end_any(Calls, clock::now()));
    }
}
