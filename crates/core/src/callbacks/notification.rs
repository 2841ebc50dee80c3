//! Calls listeners for something that has no correlation ID and makes no record.

use super::CallbackGuard;
use super::listener::{CorrelationIds, Phase, RegisteredListener};
use crate::interest::interest;
use crate::thread::{Thread, current_tid};
use rocprof_record::{ContextSet, MAX_CONTEXTS, Op};

/// Takes an event that makes no record through its phases. Its contexts are chosen once, so an
/// exit follows its entry even after a stop.
pub struct Notification {
    op: Op,
    contexts: ContextSet,
    user_data: [u64; MAX_CONTEXTS],
}

impl Notification {
    /// Returns the notification, or `None` if no context wants `op`.
    #[inline(always)]
    pub fn begin(op: Op) -> Option<Self> {
        let contexts = interest(op);
        (!contexts.is_empty()).then_some(Self { op, contexts, user_data: [0; _] })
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
            let user_data = &mut self.user_data[listener.context.index()];
            // Each client gets a copy, since it may change the payload.
            let mut payload = payload;
            // SAFETY: the caller's promise.
            CallbackGuard::run(listener.context.as_set(), || unsafe {
                listener.call(
                    thread,
                    CorrelationIds::default(),
                    phase,
                    (&raw mut payload).cast(),
                    user_data,
                )
            });
        }
    }
}
