//! Records that begin on one thread and may end on another: GPU work and process-wide ranges.

use super::{Correlation, Event, OpenRecordData, StackKind, Thread};
use crate::interest::uses_client_data;
use crate::slot::Slot;
use crate::wakeup;
use rocprof_os::{transparently, without_signals};
use rocprof_record::layout::{
    ANCESTOR, ARGS, HEADER, MAX_ARGS, MAX_STORED_ARGS, ORIGIN, balance_bits,
};
use rocprof_record::{CorrelationId, Header};
use rocprof_ring::prepare_to_write_all;

/// Holds one open record that is on no thread's stack. It can be reused.
pub struct Pending {
    slot: &'static Slot,
    pub(crate) client_data: OpenRecordData,
    /// The sharers that get a copy's record, for its enter callbacks, which come later.
    pub(crate) sharers: u64,
}

impl Pending {
    /// Returns the slot of the record.
    #[inline(always)]
    pub fn slot(&self) -> &'static Slot {
        self.slot
    }

    /// Returns the correlation of the open record.
    pub fn correlation(&self) -> Correlation {
        let balance = (self.slot.get(ORIGIN) >> 32) as i32;
        Correlation {
            id: self.slot.id(),
            ancestor: CorrelationId(self.slot.get(ANCESTOR)),
            balance,
        }
    }

    /// Starts fetching the slot's cache lines. It helps before opening a record that another core
    /// closed.
    #[inline(always)]
    pub fn prefetch(&self) {
        prepare_to_write_all(self.slot);
    }
}

impl Thread {
    /// Allocates `count` [`Pending`] records, or none if there is no memory. The memory is never
    /// freed, so keep them for reuse.
    #[cold]
    pub fn new_pending(&mut self, count: usize) -> impl Iterator<Item = Pending> + use<> {
        let slots =
            transparently(|| without_signals(|| self.process().storage.slots(count))).flatten();
        slots.into_iter().flatten().map(|slot| Pending {
            slot,
            client_data: OpenRecordData::default(),
            sharers: 0,
        })
    }

    /// Opens a record. `start` is zero if it will be known only at the end.
    #[inline(always)]
    pub fn open<const N: usize>(
        &mut self,
        pending: &mut Pending,
        event: Event<N>,
        correlation: Correlation,
        start: u64,
    ) {
        pending.slot.fill(event.fixed_words(self.tid, correlation, start, 0), &event.args);
        wakeup::wake_if_parked();
    }

    /// Publishes a record of exactly `N` arguments. An `end` of zero says that it never ended.
    #[inline(always)]
    pub fn close<const N: usize>(&mut self, pending: &mut Pending, start: u64, end: u64) {
        if uses_client_data(pending.slot.header().contexts())
            || !self.output.try_emit_slot::<N>(pending.slot, Some(start), end)
        {
            self.output.emit_slot(pending.slot, start, end, Some(&pending.client_data));
        }
        pending.slot.clear();
        wakeup::wake_if_parked();
    }

    /// Publishes a record of any length, with `more` after the arguments that it began with.
    pub fn close_with(&mut self, pending: &mut Pending, start: u64, end: u64, more: &[u64]) {
        let [header, origin, id, ancestor] = pending.slot.read(HEADER);
        let (mut args, begun_with) = ([0; MAX_STORED_ARGS], Header(header).words() - ARGS);
        args[..MAX_ARGS].copy_from_slice(&pending.slot.read::<MAX_ARGS>(ARGS));
        args[begun_with..][..more.len()].copy_from_slice(more);
        let fixed = [Header(header).with_more_args(more.len()).0, origin, id, ancestor, start, end];
        self.output
            .emit_any(fixed, &args[..begun_with + more.len()], || Some(&pending.client_data));
        pending.slot.clear();
    }

    /// Takes back a record that this thread has just opened, because its work never began.
    pub fn cancel(&mut self, pending: &mut Pending) {
        let calls = self.stack(StackKind::Calls).open();
        if let Some(call) = calls.iter().find(|call| call.id() == pending.slot.id()) {
            call.set(ORIGIN, call.get(ORIGIN).wrapping_sub(balance_bits(1)));
        }
        pending.slot.clear();
    }
}
