//! Calls listeners for something that makes no record, and has no correlation ID of its own.

use super::CallbackGuard;
use super::listener::{CorrelationIds, Phase, RegisteredListener};
use crate::exact_set::{CONTEXT_INDICES, ExactSet};
use crate::interest::{exact_interest, interest};
use crate::thread::overrides::external_id;
use crate::thread::{StackKind, Thread, current_tid};
use rocprof_record::Op;
use rocprof_record::layout::ANCESTOR;
use std::mem::MaybeUninit;

/// Takes an event that makes no record through its phases. Its contexts are chosen once, so an
/// exit follows its entry even after a stop.
pub struct Notification {
    op: Op,
    contexts: ExactSet,
    /// The user data by context. It is set for each of `contexts` at the first phase.
    user_data: [MaybeUninit<u64>; CONTEXT_INDICES],
    has_begun: bool,
    /// Whether the listeners get the IDs of the thread's innermost call, or else none.
    has_ids_of_call: bool,
}

impl Notification {
    /// Returns the notification, or `None` if no context wants `op`.
    #[inline(always)]
    pub fn begin(op: Op) -> Option<Self> {
        (!interest(op).is_empty()).then(|| Self {
            op,
            contexts: exact_interest(op),
            user_data: [MaybeUninit::uninit(); _],
            has_begun: false,
            has_ids_of_call: false,
        })
    }

    /// Does the same as [`Notification::begin`], for something that happens in a traced call.
    #[inline(always)]
    pub fn begin_in_call(op: Op) -> Option<Self> {
        Self::begin(op).map(|notification| Self { has_ids_of_call: true, ..notification })
    }

    /// Calls the listeners for one phase.
    ///
    /// # Safety
    /// The payload is that of the operation's kind.
    pub unsafe fn invoke<T: Copy>(&mut self, phase: Phase, payload: T) {
        let thread = Thread::with_own(|thread| thread.tid()).unwrap_or_else(current_tid);
        if !std::mem::replace(&mut self.has_begun, true) {
            self.contexts.indices().for_each(|index| _ = self.user_data[index].write(0));
        }
        for RegisteredListener { listener, .. } in RegisteredListener::of(self.op) {
            if !self.contexts.contains(listener.context.index()) {
                continue;
            }
            let user_data = self.user_data[listener.context.index()].as_mut_ptr();
            let ids_of_call = |thread: &mut Thread| {
                let call = thread.stack(StackKind::Calls).top();
                CorrelationIds {
                    internal: call.id().0,
                    external: external_id(thread.shared, listener.context.index()),
                    ancestor: call.get(ANCESTOR),
                }
            };
            let ids = self.has_ids_of_call.then(|| Thread::with_own(ids_of_call)).flatten();
            // Each client gets a copy, since it may change the payload.
            let mut payload = payload;
            // SAFETY: the caller's promise.
            CallbackGuard::run(listener.context, || unsafe {
                listener.call(
                    thread,
                    ids.unwrap_or_default(),
                    phase,
                    (&raw mut payload).cast(),
                    user_data,
                )
            });
        }
    }
}
