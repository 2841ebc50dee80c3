//! What is open on a thread.

use super::preferences::{self, Externals};
use super::{Event, Lineage, Seat, Thread};
use crate::os::{guarded, without_signals};
use crate::process::Process;
use crate::{Slot, lose};
use rocprof_record::layout::{ANCESTOR, ARGS, SLOT_WORDS};
use rocprof_record::{ContextSet, CorrelationId, Loss, Op, Ticks};

/// Bounds the memory of a program that pushes and never pops.
const MAX_DEPTH: usize = 16384;
const INHERITED_RANGES: usize = 64;

/// These do not nest in each other, so each has a stack of its own.
#[derive(Clone, Copy)]
pub enum StackKind {
    Calls,
    Ranges,
    Scopes,
}

impl StackKind {
    pub(super) const ALL: [Self; 3] = [Self::Calls, Self::Ranges, Self::Scopes];
}

pub struct Stack {
    slots: &'static [Slot],
    depth: usize,
    top: Option<&'static Slot>,
    top_id: CorrelationId,
    /// By depth; empty until a context uses external IDs.
    externals: Vec<Externals>,
}

impl Stack {
    pub(super) fn new(slots: &'static [Slot]) -> Self {
        Self { slots, depth: 0, top: None, top_id: CorrelationId::NONE, externals: Vec::new() }
    }

    #[inline(always)]
    pub fn top(&self) -> Option<&'static Slot> {
        self.top
    }

    /// Outermost first.
    #[inline(always)]
    pub fn open(&self) -> &'static [Slot] {
        &self.slots[..self.depth]
    }

    #[inline(always)]
    pub(super) fn top_id(&self) -> CorrelationId {
        self.top_id
    }

    #[inline(always)]
    pub(super) fn push(&mut self, id: CorrelationId, process: &Process) -> Option<&'static Slot> {
        let slot = match self.slots.get(self.depth) {
            Some(slot) => slot,
            None => self.grow(process)?,
        };
        (self.depth, self.top, self.top_id) = (self.depth + 1, Some(slot), id);
        Some(slot)
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) {
        self.top.inspect(|slot| slot.clear());
        self.depth -= 1;
        self.top = self.slots.get(self.depth.wrapping_sub(1));
        self.top_id = self.top.map_or(CorrelationId::NONE, Slot::id);
    }

    /// Returns the first free slot.
    #[cold]
    fn grow(&mut self, process: &Process) -> Option<&'static Slot> {
        let count = Some((4 * self.depth).min(MAX_DEPTH)).filter(|&count| count > self.depth)?;
        let slots = guarded(|| without_signals(|| process.storage.slots(count)))??;
        for (old, new) in self.slots.iter().zip(slots) {
            let words = old.words();
            new.fill(std::array::from_fn(|word| words[word]), &words[ARGS..SLOT_WORDS]);
            old.clear();
        }
        self.slots = slots;
        slots.get(self.depth)
    }

    #[inline(always)]
    pub(super) fn capture_externals(&mut self, contexts: ContextSet, seat: &Seat) {
        #[cold]
        fn capture(stack: &mut Stack, contexts: ContextSet, seat: &Seat) {
            stack.externals.resize_with(stack.depth.max(stack.externals.len()), Externals::default);
            stack.externals[stack.depth - 1].capture(contexts, stack.top_id, seat);
        }

        if preferences::have_externals(contexts) {
            capture(self, contexts, seat);
        }
    }

    pub(super) fn top_externals(&self) -> &Externals {
        self.externals.get(self.depth - 1).unwrap_or(Externals::NONE)
    }
}

/// The open ranges of a thread that is about to fork. The slots themselves will not do for the
/// child: they are shared memory, which the parent goes on changing.
pub(super) struct Bequest {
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

impl Default for Bequest {
    fn default() -> Self {
        Self {
            ranges: [Default::default(); INHERITED_RANGES],
            depth: 0,
            deeper_contexts: ContextSet::NONE,
        }
    }
}

impl Thread {
    pub(super) fn bequeath_ranges(&mut self) {
        let open = self.stack(StackKind::Ranges).open();
        self.bequest.depth = open.len();
        self.bequest.deeper_contexts =
            open.last().map_or(ContextSet::NONE, |slot| slot.header().contexts());
        for (range, slot) in self.bequest.ranges.iter_mut().zip(open) {
            *range = InheritedRange {
                contexts: slot.header().contexts(),
                id: slot.id(),
                ancestor: CorrelationId(slot.get(ANCESTOR)),
                start: slot.start(),
                text: slot.arg(0),
                note: slot.note(),
            };
        }
    }

    pub(super) fn inherit_ranges(&mut self, bequest: &Bequest) {
        for range in bequest.ranges.iter().take(bequest.depth) {
            let event = Event::new(Op::RANGE, range.contexts, [range.text]);
            let lineage = Lineage { id: range.id, ancestor: range.ancestor, balance: 0 };
            if let Some(slot) = self.begin_as(StackKind::Ranges, event, lineage, range.start) {
                slot.set_note(range.note);
            }
        }
        (INHERITED_RANGES..bequest.depth).for_each(|_| lose(bequest.deeper_contexts, Loss::NoRoom));
    }
}
