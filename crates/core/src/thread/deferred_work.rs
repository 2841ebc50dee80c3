//! Work that a call leaves for another thread to submit, perhaps after the call has returned.
//!
//! The call cannot know how many kernels and copies that will be, so it reserves 65,536 references
//! to its ID. The submitting thread releases the unused ones when it is done.

use super::{Correlation, Event, RangeRef, StackKind, Thread};
use crate::{clock, interest};
use rocprof_record::layout::{ANCESTOR, ORIGIN, balance_bits};
use rocprof_record::{CorrelationId, Op};

const RESERVED_REFERENCES: i32 = 1 << 16;

/// Carries a call's ID and range to the thread that submits its work. The ID does not retire until
/// that work has ended or been cancelled.
pub struct DeferredWork {
    /// The call's correlation, if a call was traced.
    correlation: Option<Correlation>,
    range: RangeRef,
}

impl Thread {
    /// Returns what another thread needs to submit work in the name of this thread's current call.
    pub fn defer_work(&mut self) -> DeferredWork {
        let call = self.causing_call();
        let has_space =
            ((call.get(ORIGIN) >> 32) as i32).checked_add(2 * RESERVED_REFERENCES).is_some();
        let correlation = (!call.is_free() && has_space).then(|| {
            call.set(ORIGIN, call.get(ORIGIN).wrapping_add(balance_bits(RESERVED_REFERENCES)));
            Correlation {
                id: call.id(),
                ancestor: CorrelationId(call.get(ANCESTOR)),
                balance: -RESERVED_REFERENCES,
            }
        });
        DeferredWork { correlation, range: self.range_of_work() }
    }

    /// Attributes this thread's GPU work to that call, until [`Thread::end_deferred_work`].
    pub fn begin_deferred_work(&mut self, deferred_work: DeferredWork) {
        self.inherit_range(deferred_work.range);
        self.has_deferred_work = true;
        if let Some(correlation) = deferred_work.correlation {
            let event = Event::new(Op::VOID, interest::selecting(Op::RETIREMENT), []);
            self.push_record(StackKind::Calls, event, correlation, clock::now());
        }
    }

    /// Ends the attribution, and releases the unused references.
    pub fn end_deferred_work(&mut self) {
        if self.stack(StackKind::Calls).top().header().op() == Op::VOID {
            self.end_any(StackKind::Calls, clock::now());
        }
        self.inherit_range(RangeRef::NONE);
        self.has_deferred_work = false;
    }

    /// Releases the references of work that no thread will submit.
    pub fn cancel_deferred_work(&mut self, deferred_work: DeferredWork) {
        let contexts = interest::selecting(Op::RETIREMENT);
        if let Some(correlation) = deferred_work.correlation.filter(|_| !contexts.is_empty()) {
            self.span(Event::new(Op::VOID, contexts, []), correlation, clock::now(), clock::now());
        }
    }
}
