//! Work that a call leaves for another thread to submit, perhaps after the call has returned.
//!
//! The call cannot know how many kernels and copies that will be. So it counts far more than there
//! can be, and the other thread pays back those that there were not.

use super::{Correlation, Event, RangeRef, StackKind, Thread};
use crate::{clock, context};
use rocprof_record::layout::{ANCESTOR, ORIGIN, balance_bits};
use rocprof_record::{CorrelationId, Op};

const SHARES: i32 = 1 << 16;

/// Its ID does not retire until it has been taken over, and that has ended.
pub struct DeferredWork {
    /// Of the call, if one was traced.
    correlation: Option<Correlation>,
    range: RangeRef,
}

impl Thread {
    pub fn defer_work(&mut self) -> DeferredWork {
        let call = self.causing_call();
        let has_space = ((call.get(ORIGIN) >> 32) as i32).checked_add(2 * SHARES).is_some();
        let correlation = (!call.is_free() && has_space).then(|| {
            call.set(ORIGIN, call.get(ORIGIN).wrapping_add(balance_bits(SHARES)));
            Correlation {
                id: call.id(),
                ancestor: CorrelationId(call.get(ANCESTOR)),
                balance: -SHARES,
            }
        });
        DeferredWork { correlation, range: self.range() }
    }

    /// Until [`Thread::end_deferred_work`], this thread's work is that call's.
    pub fn begin_deferred_work(&mut self, deferred_work: DeferredWork) {
        self.inherit_range(deferred_work.range);
        if let Some(correlation) = deferred_work.correlation {
            let event = Event::new(Op::VOID, context::selecting(Op::RETIREMENT), []);
            self.place(StackKind::Calls, event, correlation, clock::now());
        }
    }

    pub fn end_deferred_work(&mut self) {
        if self.stack(StackKind::Calls).top().header().op() == Op::VOID {
            self.end_any(StackKind::Calls, clock::now());
        }
        self.inherit_range(RangeRef::NONE);
    }

    /// For work that nobody will submit.
    pub fn cancel_deferred_work(&mut self, deferred_work: DeferredWork) {
        let contexts = context::selecting(Op::RETIREMENT);
        if let Some(correlation) = deferred_work.correlation.filter(|_| !contexts.is_empty()) {
            self.span(Event::new(Op::VOID, contexts, []), correlation, clock::now(), clock::now());
        }
    }
}
