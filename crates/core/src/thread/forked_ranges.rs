//! A copy of the open ranges of a thread that is about to fork.
//!
//! The child cannot use the slots themselves: they are shared memory, which the parent goes on
//! changing.

use super::{Correlation, Event, StackKind, Thread};
use crate::loss::lose;
use rocprof_record::layout::ANCESTOR;
use rocprof_record::{ContextSet, CorrelationId, Loss, Op, Ticks};

const INHERITED_RANGES: usize = 64;

pub(super) struct ForkedRanges {
    ranges: [InheritedRange; INHERITED_RANGES],
    depth: usize,
    deeper_contexts: ContextSet,
}

#[derive(Clone, Copy, Default)]
struct InheritedRange {
    contexts: ContextSet,
    id: CorrelationId,
    ancestor: CorrelationId,
    start: Ticks,
    text: u64,
    note: u64,
}

impl Default for ForkedRanges {
    fn default() -> Self {
        Self {
            ranges: [Default::default(); INHERITED_RANGES],
            depth: 0,
            deeper_contexts: ContextSet::NONE,
        }
    }
}

impl Thread {
    pub(super) fn save_ranges_for_fork(&mut self) {
        let open = self.stack(StackKind::Ranges).open();
        self.forked_ranges.depth = open.len();
        self.forked_ranges.deeper_contexts =
            open.last().map_or(ContextSet::NONE, |slot| slot.header().contexts());
        for (range, slot) in self.forked_ranges.ranges.iter_mut().zip(open) {
            *range = InheritedRange {
                contexts: slot.header().contexts(),
                id: slot.id(),
                ancestor: CorrelationId(slot.get(ANCESTOR)),
                start: slot.start(),
                text: slot.arg(0),
                note: slot.source_data(),
            };
        }
    }

    pub(super) fn inherit_ranges(&mut self, forked_ranges: &ForkedRanges) {
        for range in forked_ranges.ranges.iter().take(forked_ranges.depth) {
            let event = Event::new(Op::RANGE, range.contexts, [range.text]);
            let correlation = Correlation { id: range.id, ancestor: range.ancestor, balance: 0 };
            if let Some(slot) = self.begin_as(StackKind::Ranges, event, correlation, range.start) {
                slot.set_source_data(range.note);
            }
        }
        for _ in INHERITED_RANGES..forked_ranges.depth {
            lose(forked_ranges.deeper_contexts, Loss::NoRoom);
        }
    }
}
