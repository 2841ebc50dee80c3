//! Decides whose correlation ID a copy has when one traced call is inside another.
//!
//! GPU work has the ID of the outermost HIP call. But a client that also traces the HSA call inside
//! it expects, as from rocprofiler-sdk, that a copy has that call's ID. Such clients get a record of
//! their own, so that what one client traces does not change the IDs that another sees.

use super::{Event, Pending, StackKind, Thread};
use crate::exact_set::{AtomicExactSet, CONTEXT_INDICES, ExactSet};
use crate::interest::exact_interest;
use rocprof_record::{ContextSet, Op};
use std::sync::OnceLock;

/// All the contexts of the client that owns each context. The tracer's has no client.
static OF_SAME_CLIENT: [OnceLock<&AtomicExactSet>; CONTEXT_INDICES] =
    [const { OnceLock::new() }; _];

pub(crate) fn set_owner(context: usize, contexts_of_client: &'static AtomicExactSet) {
    _ = OF_SAME_CLIENT[context].set(contexts_of_client);
}

/// Names the contexts that get one of a copy's records.
#[derive(Clone, Copy)]
pub struct Recipients {
    contexts: ExactSet,
    follow_inner_call: bool,
}

impl Recipients {
    /// Returns the contexts for the record's header.
    pub fn as_set(self) -> ContextSet {
        self.contexts.as_set()
    }
}

impl Thread {
    /// Divides `contexts` among the one or two records that a copy needs if it begins now.
    pub fn recipients_of_copy(
        &self,
        op: Op,
        contexts: ContextSet,
    ) -> impl Iterator<Item = Recipients> + use<> {
        let all = ExactSet::new(contexts, exact_interest(op).sharers());
        let (inner, mut following) = (self.stack(StackKind::Calls).top(), ExactSet::NONE);
        if !std::ptr::eq(inner, self.causing_call()) {
            for index in exact_interest(inner.header().op()).indices() {
                following =
                    OF_SAME_CLIENT[index].get().map_or(following, |of| following | of.load());
            }
        }
        [(all - following, false), (all & following, true)]
            .into_iter()
            .filter(|(contexts, _)| !contexts.is_empty())
            .map(|(contexts, follow_inner_call)| Recipients { contexts, follow_inner_call })
    }

    /// Opens one of a copy's records.
    pub fn open_copy<const N: usize>(
        &mut self,
        pending: &mut Pending,
        recipients: Recipients,
        (op, args): (Op, [u64; N]),
    ) {
        let inner = self.stack(StackKind::Calls).top();
        let call = if recipients.follow_inner_call { inner } else { self.causing_call() };
        let correlation = self.correlation_under(call);
        pending.sharers = recipients.contexts.sharers();
        self.open(pending, Event::new(op, recipients.as_set(), args), correlation, 0);
    }
}
