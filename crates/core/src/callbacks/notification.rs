//! Calls listeners for something that makes no record, and has no correlation ID of its own.

use super::CallbackGuard;
use super::listener::{CorrelationIds, Phase, RegisteredListener};
use crate::interest::interest;
use crate::thread::overrides::external_id;
use crate::thread::{StackKind, Thread, current_tid};
use rocprof_record::layout::ANCESTOR;
use rocprof_record::{ContextSet, MAX_CONTEXTS, Op};

/// Takes an event that makes no record through its phases. Its contexts are chosen once, so an
/// exit follows its entry even after a stop.
pub struct Notification {
    op: Op,
    contexts: ContextSet,
    /// Whether the listeners get the IDs of the thread's innermost call, or else none.
    has_ids_of_call: bool,
    user_data: [u64; MAX_CONTEXTS],
}

impl Notification {
    /// Returns the notification, or `None` if no context wants `op`.
    #[inline(always)]
    pub fn begin(op: Op) -> Option<Self> {
        let contexts = interest(op);
        (!contexts.is_empty()).then_some(Self {
            op,
            contexts,
            has_ids_of_call: false,
            user_data: [0; _],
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
        let listeners =
            RegisteredListener::of(self.op).filter(|registered| registered.is_among(self.contexts));
        for RegisteredListener { listener, .. } in listeners {
            let ids_of_call = |thread: &mut Thread| {
                let call = thread.stack(StackKind::Calls).top();
                CorrelationIds {
                    internal: call.id().0,
                    external: external_id(thread.shared, listener.context.index()),
                    ancestor: call.get(ANCESTOR),
                }
            };
            let ids = self.has_ids_of_call.then(|| Thread::with_own(ids_of_call)).flatten();
            let user_data = &mut self.user_data[listener.context.index()];
            // Each client gets a copy, since it may change the payload.
            let mut payload = payload;
            // SAFETY: the caller's promise.
            CallbackGuard::run(listener.context.as_set(), || unsafe {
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
