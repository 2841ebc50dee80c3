//! Records that begin on one thread and may end on another: GPU work and process-wide ranges.

use super::preferences::have_tags;
use super::tags::Tags;
use super::{Correlation, Event, Thread};
use crate::{Context, Slot, drain};
use rocprof_os::{transparently, without_signals};
use rocprof_record::layout::{
    ANCESTOR, ARGS, HEADER, MAX_ARGS, MAX_STORED_ARGS, ORIGIN, balance_bits,
};
use rocprof_record::{CorrelationId, Header, Tag};
use rocprof_ring::prepare_to_write_all;

/// A reusable place for one such record.
pub struct Pending {
    slot: &'static Slot,
    pub(super) tags: Tags,
}

impl Pending {
    #[inline(always)]
    pub fn slot(&self) -> &'static Slot {
        self.slot
    }

    /// Zeros unless a hearing has given it that context's.
    pub fn tag(&self, context: Context) -> Tag {
        let own = self.tags.of(self.slot.id()).filter(|tags| tags.0.intersects(context.as_set()));
        own.map_or(Tag::default(), |(_, cells)| cells[context.index()].get())
    }

    /// Returns the place of its open record among the others.
    pub fn correlation(&self) -> Correlation {
        let balance = (self.slot.get(ORIGIN) >> 32) as i32;
        Correlation {
            id: self.slot.id(),
            ancestor: CorrelationId(self.slot.get(ANCESTOR)),
            balance,
        }
    }

    /// For one that is about to be opened, and that another core closed.
    #[inline(always)]
    pub fn prefetch(&self) {
        prepare_to_write_all(self.slot);
    }
}

impl Thread {
    /// Their memory is never freed, so keep them for reuse. Empty if there is no memory.
    #[cold]
    pub fn new_pending(&mut self, count: usize) -> impl Iterator<Item = Pending> + use<> {
        let slots =
            transparently(|| without_signals(|| self.process().storage.slots(count))).flatten();
        slots.into_iter().flatten().map(|slot| Pending { slot, tags: Tags::default() })
    }

    /// `start` is zero if only the end will tell.
    #[inline(always)]
    pub fn open<const N: usize>(
        &mut self,
        pending: &mut Pending,
        event: Event<N>,
        correlation: Correlation,
        start: u64,
    ) {
        pending.slot.fill(event.fixed_words(self.tid, correlation, start, 0), &event.args);
        drain::wake_if_parked();
    }

    /// Publishes a record of exactly `N` arguments. An `end` of zero says that it never ended.
    #[inline(always)]
    pub fn close<const N: usize>(&mut self, pending: &mut Pending, start: u64, end: u64) {
        if have_tags(pending.slot.header().contexts())
            || !self.output.try_emit_slot::<N>(pending.slot, Some(start), end)
        {
            self.output.emit_slot(pending.slot, start, end, Some(&pending.tags));
        }
        pending.slot.clear();
        drain::wake_if_parked();
    }

    /// Publishes a record of any length, with `more` after the arguments that it began with.
    pub fn close_with(&mut self, pending: &mut Pending, start: u64, end: u64, more: &[u64]) {
        let [header, origin, id, ancestor] = pending.slot.read(HEADER);
        let (mut args, begun_with) = ([0; MAX_STORED_ARGS], Header(header).words() - ARGS);
        args[..MAX_ARGS].copy_from_slice(&pending.slot.read::<MAX_ARGS>(ARGS));
        args[begun_with..][..more.len()].copy_from_slice(more);
        let fixed = [Header(header).with_args(more.len()).0, origin, id, ancestor, start, end];
        self.output.emit_any(fixed, &args[..begun_with + more.len()], || Some(&pending.tags));
        pending.slot.clear();
    }

    /// Takes back the record that this thread has just opened: its work never began.
    pub fn cancel(&mut self, pending: &mut Pending) {
        let call = self.causing_call();
        if call.id() == pending.slot.id() {
            call.set(ORIGIN, call.get(ORIGIN).wrapping_sub(balance_bits(1)));
        }
        pending.slot.clear();
    }
}
