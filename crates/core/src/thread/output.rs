//! A thread's end of its ring, and what it does when the ring is full.

use super::packing::OwnPacking;
use super::{OpenRecordData, SharerData, Thread, ThreadShared};
use crate::interest::uses_client_data;
use crate::loss::{self, lose};
use crate::sink::WhenFull;
use crate::slot::Slot;
use crate::{clock, wakeup};
use rocprof_os::{Timeout, is_internal_thread, transparently, warn, without_signals};
use rocprof_record::definition::Text;
use rocprof_record::layout::{ARGS, HEADER, ID, MAX_STORED_ARGS};
use rocprof_record::{ClientData, ContextSet, CorrelationId, Header, Loss, Record, TextRole, Wait};
use rocprof_ring::{Position, Producer, Reservation};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How long a thread waits for a drain that makes no progress. It is longer than the drain waits
/// for a stalled client, so that the client is given up on first.
const FULL_RING_TIMEOUT: Duration = Duration::from_secs(15);
/// The words of the longest event, with client data for every context.
pub(super) const LONGEST_EVENT: usize =
    ARGS + MAX_STORED_ARGS + ClientData::WORDS * ContextSet::BITS + SharerData::MAX_WORDS;

pub(crate) struct Output {
    producer: Producer,
    shared: &'static ThreadShared,
    /// The drain's position when this thread gave up waiting for it.
    gave_up_at: Option<Position>,
    /// Whether a larger ring may be had. It is false at the full size, or after a lack of memory.
    can_grow: bool,
    packing: OwnPacking,
}

impl Thread {
    /// Returns whether [`Thread::pack_with_team`] has anything to do. It makes no call, so the fast
    /// path can use it to give up.
    #[inline(always)]
    pub fn is_due_to_pack(&self) -> bool {
        self.output.packing.is_due(&self.output.producer)
    }

    /// Packs the thread's records if the drain has asked for that help, and the turn has come.
    ///
    /// Call it where the threads of a team go on together, such as at the end of a barrier. They
    /// then all pack at once, and none has to wait while another does.
    #[inline(always)]
    pub fn pack_with_team(&mut self) {
        if self.is_due_to_pack() {
            self.output.pack_with_team();
        }
    }
}

#[inline(always)]
fn copied<const N: usize>(words: &[u64; N]) -> [u64; N] {
    std::array::from_fn(|index| words[index])
}

impl Output {
    pub(super) fn new(producer: Producer, shared: &'static ThreadShared) -> Self {
        Self { producer, shared, gave_up_at: None, can_grow: true, packing: OwnPacking::default() }
    }

    #[inline(always)]
    pub(super) fn reserve(&mut self, words: usize) -> Option<Reservation<'_>> {
        self.producer.reserve(words)
    }

    /// Publishes an event if the active half has space. The caller wakes the drain.
    #[inline(always)]
    fn try_emit<const N: usize>(&mut self, fixed: &[u64; ARGS], args: &[u64; N]) -> bool {
        debug_assert_eq!(Header(fixed[HEADER]).words(), ARGS + N);
        let Some(mut record) = self.producer.reserve(ARGS + N) else { return false };
        // With `for` loops, the compiler passes the arguments through the stack.
        (0..ARGS).for_each(|word| record.set(word, fixed[word]));
        (0..N).for_each(|index| record.set(ARGS + index, args[index]));
        record.commit(ARGS + N);
        true
    }

    /// Publishes an event, or counts it as dropped.
    #[inline(always)]
    pub(crate) fn emit<const N: usize>(&mut self, fixed: [u64; ARGS], args: [u64; N]) {
        if self.try_emit(&fixed, &args) {
            wakeup::wake_if_parked();
        } else {
            // Only these copies need an address, so the fast path's words stay in registers.
            self.emit_slowly(copied(&fixed), &copied(&args), None);
        }
    }

    /// Does the same as [`Self::emit`], for any number of arguments, and for contexts that may have
    /// client data.
    #[inline(always)]
    pub(super) fn emit_any<'a>(
        &mut self,
        fixed: [u64; ARGS],
        args: &[u64],
        client_data: impl FnOnce() -> Option<&'a OpenRecordData>,
    ) {
        if !uses_client_data(Header(fixed[HEADER]).contexts())
            && let Some(mut record) = self.producer.reserve(ARGS + args.len())
        {
            (0..ARGS).for_each(|word| record.set(word, fixed[word]));
            args.iter().enumerate().for_each(|(index, &arg)| record.set(ARGS + index, arg));
            record.commit(ARGS + args.len());
            return wakeup::wake_if_parked();
        }
        self.emit_slowly(copied(&fixed), args, client_data());
    }

    /// Publishes a slot's record of `N` arguments if some context wants it and the active half has
    /// space.
    #[inline(always)]
    pub(super) fn try_emit_slot<const N: usize>(
        &mut self,
        slot: &Slot,
        start: Option<u64>,
        end: u64,
    ) -> bool {
        let [header, origin, id, ancestor, began] = slot.read(HEADER);
        let fixed = [header, origin, id, ancestor, start.unwrap_or(began), end];
        !Header(header).contexts().is_empty() && self.try_emit::<N>(&fixed, &slot.read(ARGS))
    }

    /// Does the same as [`Self::try_emit_slot`], for a record that began with no arguments.
    #[inline(always)]
    pub(super) fn try_emit_slot_with<const N: usize>(
        &mut self,
        slot: &Slot,
        end: u64,
        args: &[u64; N],
    ) -> bool {
        let [header, origin, id, ancestor, start] = slot.read(HEADER);
        let (header, contexts) = (Header(header).with_args(N), Header(header).contexts());
        // The arguments are read word by word, as the caller has just stored them: a wider load
        // would wait for the stores. SAFETY: it is a reference.
        let args = || args.each_ref().map(|arg| unsafe { std::ptr::read_volatile(arg) });
        !contexts.is_empty()
            && !uses_client_data(contexts)
            && self.try_emit(&[header.0, origin, id, ancestor, start, end], &args())
    }

    #[cold]
    pub(super) fn emit_slot(
        &mut self,
        slot: &Slot,
        start: u64,
        end: u64,
        client_data: Option<&OpenRecordData>,
    ) {
        let [header, origin, id, ancestor] = slot.read(HEADER);
        if !Header(header).contexts().is_empty() {
            let args = &slot.words()[ARGS..Header(header).words()];
            self.emit_slowly([header, origin, id, ancestor, start, end], args, client_data);
        }
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn emit_slowly(
        &mut self,
        mut fixed: [u64; ARGS],
        args: &[u64],
        client_data: Option<&OpenRecordData>,
    ) {
        let contexts = Header(fixed[HEADER]).contexts();
        let cells = client_data
            .and_then(|client_data| client_data.of(CorrelationId(fixed[ID])))
            .filter(|&(present, _)| uses_client_data(contexts) && (contexts - present).is_empty());
        if cells.is_some() {
            fixed[HEADER] = Header(fixed[HEADER]).with_client_data().0;
        }
        let client_data = cells.into_iter().flat_map(|(_, cells)| {
            contexts.indices().map(|context| cells.by_context[context].get())
        });
        let words = fixed
            .iter()
            .chain(args)
            .copied()
            .chain(client_data.flat_map(|data| [data.external, data.user_data]));
        let (count, when_full) =
            (Header(fixed[HEADER]).words(), self.shared.process.setup.when_full);
        let is_written = match cells.filter(|_| contexts.intersects(ContextSet::SHARED)) {
            None => self.write(count, words, when_full),
            Some((_, cells)) => {
                let (more, of_sharers) = cells.sharer_data();
                self.write(count + more, words.chain(of_sharers), when_full)
            }
        };
        if !is_written {
            lose(contexts, Loss::RingFull);
            transparently(|| loss::keep_balance(Record::from_parts(&fixed, args)));
        }
    }

    #[cold]
    pub(super) fn emit_text(&mut self, text: Text) -> bool {
        match text.role {
            TextRole::Message | TextRole::Stack => {
                self.write(text.word_count(), text.words(), self.shared.process.setup.when_full)
            }
            TextRole::Symbol => self.emit_definition(text.word_count(), text.words()),
        }
    }

    /// Publishes a definition. It waits for space whatever the setting, since there are few
    /// definitions and many events depend on each.
    pub(super) fn emit_definition(
        &mut self,
        count: usize,
        words: impl Iterator<Item = u64>,
    ) -> bool {
        self.write(count, words, WhenFull::Wait)
    }

    pub(super) fn has_space(&mut self) -> bool {
        self.make_space(LONGEST_EVENT, WhenFull::Drop)
    }

    pub(super) fn wait_for_space(&mut self) -> bool {
        self.make_space(LONGEST_EVENT, self.shared.process.setup.when_full)
    }

    fn write(
        &mut self,
        count: usize,
        words: impl Iterator<Item = u64>,
        when_full: WhenFull,
    ) -> bool {
        self.make_space(count, when_full);
        let Some(mut record) = self.producer.reserve(count) else { return false };
        words.enumerate().for_each(|(index, word)| record.set(index, word));
        record.commit(count);
        wakeup::wake_if_parked();
        true
    }

    /// Makes the active half fit `words`, by switching halves, growing, emptying the ring or waiting.
    /// Returns false if it cannot.
    pub(super) fn make_space(&mut self, words: usize, when_full: WhenFull) -> bool {
        if self.producer.fits(words) {
            return true;
        }
        let can_hold = words <= self.producer.half_words();
        let switched = can_hold && self.producer.switch_halves().is_ok();
        // In steady state the drain paces itself, and has started on the half just filled.
        if switched && !self.producer.consumer_is_late() {
            return true;
        }
        if can_hold && self.empties_own_ring() && (switched || self.empty_own_ring()) {
            return true;
        }
        wakeup::wake_drain();
        self.grow(words)
            || switched
            || can_hold
                && when_full == WhenFull::Wait
                && transparently(|| self.wait_for_drain()) == Some(true)
    }

    /// Returns whether the ring has stopped growing, and belongs to a thread of the program.
    fn may_pack(&self) -> bool {
        self.producer.half_words() >= self.largest_half_words() && !is_internal_thread()
    }

    fn empties_own_ring(&self) -> bool {
        self.shared.process.duty.when_full.load(Relaxed) && self.may_pack()
    }

    fn offer(&mut self) {
        let ThreadShared { rings, process, .. } = self.shared;
        if let Some(new_packer) = process.storage.new_packer {
            self.packing.offer(&self.producer, (rings.id, &rings.offers), new_packer);
        }
    }

    #[cold]
    #[inline(never)]
    fn pack_with_team(&mut self) {
        let packs = self.shared.process.duty.at_barriers.load(Relaxed) && self.may_pack();
        self.packing.join_round(&self.producer, packs);
        if packs {
            transparently(|| self.offer());
        }
    }

    /// Packs and stores a full ring, and switches halves. Returns false if that is left to the drain.
    fn empty_own_ring(&mut self) -> bool {
        if self.gave_up_at == Some(self.producer.released()) {
            return false;
        }
        let process = self.shared.process;
        transparently(|| {
            let start = clock::boottime();
            self.offer();
            (process.setup.store_offers)(self.shared);
            process.storage.count_wait_since(Wait::FullRing, start);
        });
        self.producer.switch_halves().is_ok()
    }

    /// Returns the size that a half of the ring has, or may yet grow to.
    pub(super) fn largest_half_words(&self) -> usize {
        let full = self.shared.process.setup.ring_bytes / 8 / 2;
        if self.can_grow { full } else { self.producer.half_words() }
    }

    /// Moves to a larger ring that has space for `words`, if there is one to be had.
    fn grow(&mut self, words: usize) -> bool {
        let ThreadShared { rings, process, .. } = self.shared;
        let grow = || without_signals(|| rings.grow(process, &self.producer, words));
        let may_grow = self.producer.half_words() < self.largest_half_words();
        let larger = if may_grow { transparently(grow).flatten() } else { None };
        self.can_grow = larger.is_some();
        if let Some(larger) = larger {
            self.producer = larger;
        }
        self.can_grow
    }

    fn wait_for_drain(&mut self) -> bool {
        let process = self.shared.process;
        let mut released = self.producer.released();
        // The drain may be waiting for an internal thread, or be this very thread.
        let may_wait = || !is_internal_thread() && wakeup::is_drain_running();
        // A drain that has just stopped has emptied the ring first, so there is always a last try.
        if !may_wait() || self.gave_up_at == Some(released) {
            return self.try_without_drain();
        }
        process.duty.full_rings.fetch_add(1, Relaxed);
        let (mut timeout, mut waited, mut has_space) =
            (Timeout::new(FULL_RING_TIMEOUT), Duration::ZERO, false);
        while !has_space && may_wait() {
            let Some(sleep) = timeout.next_sleep() else {
                warn(
                    "the rings are not being emptied; dropping and counting records until they are",
                );
                self.gave_up_at = Some(released);
                break;
            };
            self.shared.space_freed.wait(Some(sleep));
            has_space = self.producer.switch_halves().is_ok();
            if std::mem::replace(&mut released, self.producer.released()) != released {
                waited += timeout.elapsed();
                timeout.restart();
            }
        }
        process.storage.count_wait(Wait::FullRing, waited + timeout.elapsed());
        has_space || self.try_without_drain()
    }

    fn try_without_drain(&mut self) -> bool {
        if !is_internal_thread() && !wakeup::is_drain_running() {
            (self.shared.process.setup.sweep_without_drain)(self.shared);
        }
        self.producer.switch_halves().is_ok()
    }
}
