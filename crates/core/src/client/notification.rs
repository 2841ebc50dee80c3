//! Tells listeners of something that has no correlation ID and makes no record.

use super::{CorrelationIds, Enlisted};
use crate::{CallbackGuard, Phase, Thread, interest};
use rocprof_record::{ContextSet, MAX_CONTEXTS, Op};

/// Its contexts are chosen once, so an exit follows its entry even after a stop.
pub struct Notification {
    op: Op,
    contexts: ContextSet,
    user_data: [u64; MAX_CONTEXTS],
}

impl Notification {
    /// `None` if nobody listens.
    #[inline(always)]
    pub fn begin(op: Op) -> Option<Self> {
        let contexts = interest(op);
        (!contexts.is_empty()).then_some(Self { op, contexts, user_data: [0; _] })
    }

    /// # Safety
    /// The payload is that of the operation's kind.
    pub unsafe fn invoke<T: Copy>(&mut self, phase: Phase, payload: T) {
        let thread = Thread::with_own(|thread| thread.tid()).unwrap_or_else(crate::current_tid);
        let listeners = Enlisted::of(self.op).filter(|enlisted| enlisted.is_among(self.contexts));
        for Enlisted { listener, .. } in listeners {
            let user_data = &mut self.user_data[listener.context.index()];
            // A copy, which the client may spoil.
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
