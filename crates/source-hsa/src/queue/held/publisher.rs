//! Keeps track of which slots of a held queue are ready for the GPU, and tells it of them.

use super::NOT_HELD;
use crate::calls::real;
use crate::packet::Packet;
use crate::queue::{Queue, Queues};
use crate::sync::try_lock;
use rocprof_core::{interest, is_selected, lose, wake_if_parked};
use rocprof_os::Timeout;
use rocprof_record::{Loss, Op};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

/// How long packets that were rung for may wait behind a slot whose producer does not ring.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);
/// A queue that stalls so often is given back.
const MOST_STALLS: u8 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// We saw the queue made, so every reservation through the runtime comes to us.
    New,
    /// The queue may have been in use before our hooks were in place.
    Older,
    Held,
    GivenBack,
}

/// What has been done with a slot that the GPU has not been told of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    Unseen,
    /// A thread is handling it without the queue's lock.
    Busy,
    Ready,
}

pub(in crate::queue) struct Publisher {
    phase: Phase,
    /// The real write index.
    published: u64,
    /// The slots before this one need nothing more from us.
    pub(super) ready_until: u64,
    /// The program has rung for the slots before this one.
    pub(super) rung_until: u64,
    /// The slots before this one are known to be less than a lap ahead of the read index.
    in_lap_until: u64,
    /// The marks of the slots from `ready_until` on, by their place in the ring.
    marks: Box<[Mark]>,
    /// How many are not [`Mark::Unseen`]. It is nearly always zero, and then none is read.
    marked: usize,
    /// The slot at which the drain has seen the queue stall, and since when.
    stall: Option<(u64, Timeout)>,
    stalls: u8,
}

impl Publisher {
    pub(in crate::queue) fn new(is_new: bool) -> Self {
        Self { phase: if is_new { Phase::New } else { Phase::Older }, ..Self::given_back() }
    }

    /// Returns the publisher of a queue that is never held.
    pub(in crate::queue) fn given_back() -> Self {
        let [published, ready_until, rung_until, in_lap_until] = [0; 4];
        let (phase, marks) = (Phase::GivenBack, Box::default());
        Self {
            phase,
            published,
            ready_until,
            rung_until,
            in_lap_until,
            marks,
            marked: 0,
            stall: None,
            stalls: 0,
        }
    }

    #[inline(always)]
    pub(super) fn is_held(&self) -> bool {
        self.phase == Phase::Held
    }

    #[inline(always)]
    pub(super) fn has_marks(&self) -> bool {
        self.marked != 0
    }

    /// Returns a slot's mark. The slot must be less than a lap ahead of `ready_until`.
    #[inline(always)]
    pub(super) fn mark(&self, index: u64) -> Mark {
        if self.has_marks() {
            self.marks[index as usize & (self.marks.len() - 1)]
        } else {
            Mark::Unseen
        }
    }

    pub(super) fn set_mark(&mut self, index: u64, mark: Mark) {
        let old = std::mem::replace(&mut self.marks[index as usize & (self.marks.len() - 1)], mark);
        self.marked =
            self.marked + usize::from(mark != Mark::Unseen) - usize::from(old != Mark::Unseen);
    }

    /// Returns whether the GPU has yet to be told of that slot.
    pub(super) fn still_holds(&self, index: u64) -> bool {
        self.is_held() && index >= self.ready_until
    }
}

impl Queue {
    /// Begins to hold the queue if it may be held now. Returns whether it is held.
    pub(super) fn begin_to_hold(&self, publisher: &mut Publisher) -> bool {
        let may_hold_older = Queues::of(self.runtime).may_hold_older.load(Acquire);
        if publisher.phase == Phase::New || publisher.phase == Phase::Older && may_hold_older {
            let index = self.ring.write_index();
            publisher.marks = vec![Mark::Unseen; self.ring.size() as usize].into();
            (publisher.published, publisher.ready_until, publisher.rung_until) =
                (index, index, index);
            publisher.phase = Phase::Held;
            self.hold.reserved.store(index, Release);
        }
        publisher.is_held()
    }

    /// Returns the program's write index if the queue is still held. If a producer has gone round
    /// the runtime's functions to reserve its slots, the queue is given back.
    #[inline(always)]
    pub(super) fn check_hold(&self, publisher: &mut Publisher, rung_until: u64) -> Option<u64> {
        let reserved = self.hold.reserved.load(Acquire);
        let is_usual = publisher.is_held()
            && self.ring.write_index() == publisher.published
            && rung_until <= reserved;
        (is_usual || self.check_hold_closely(publisher, reserved)).then_some(reserved)
    }

    #[cold]
    #[inline(never)]
    fn check_hold_closely(&self, publisher: &mut Publisher, reserved: u64) -> bool {
        let is_bypassed = match publisher.phase {
            Phase::New => true,
            Phase::Older | Phase::GivenBack => return false,
            // Some programs ring with the index after their packet. That slot is then empty.
            Phase::Held => {
                self.ring.write_index() != publisher.published
                    || self.packet(publisher, reserved).is_some()
                        && self.hold.reserved.load(Acquire) == reserved
            }
        };
        if is_bypassed {
            self.give_back(publisher);
        }
        !is_bypassed
    }

    /// Returns the packet in a slot, if its producer has written it.
    #[inline(always)]
    pub(super) fn packet(&self, publisher: &mut Publisher, index: u64) -> Option<Packet> {
        if index >= publisher.in_lap_until {
            // The GPU writes the read index, so it is seldom in our cache.
            publisher.in_lap_until = self.ring.read_index() + self.ring.size();
        }
        if index < publisher.in_lap_until { self.ring.packet(index) } else { None }
    }

    /// Tells the GPU of the slots that are ready. The program's own value would take it further.
    #[inline(always)]
    pub(super) fn publish(&self, publisher: &mut Publisher, reserved: u64) {
        let end = publisher.ready_until;
        let is_stalled = end < publisher.rung_until.min(reserved);
        if is_stalled != self.hold.is_stalled.load(Relaxed) {
            self.hold.is_stalled.store(is_stalled, Relaxed);
            wake_if_parked();
        }
        publisher.published = end;
        // SAFETY: every x86-64 processor has the instruction, and the doorbell is this queue's.
        unsafe {
            // The ring may be device memory, where stores combine and pass each other.
            std::arch::x86_64::_mm_sfence();
            self.ring.write_index_word().store(end, Release);
            if end > 0 {
                real::hsa_signal_store_screlease(self.doorbell, end as i64 - 1);
            }
        }
    }

    /// Makes the slots before `end` ready as they are, since nobody can be relied on to ring again.
    #[cold]
    pub(super) fn skip_until(&self, publisher: &mut Publisher, end: u64) {
        let contexts = interest(Op::KERNEL);
        for index in publisher.ready_until..end.min(publisher.ready_until + self.ring.size()) {
            if publisher.mark(index) == Mark::Unseen && !contexts.is_empty() {
                match self.packet(publisher, index) {
                    Some(packet) if packet.is_kernel() => lose(contexts, Loss::Unseen),
                    Some(_) => {}
                    None => self.runtime.report_gap(
                        "packets that were written after their doorbell was rung are not traced",
                    ),
                }
            }
            publisher.set_mark(index, Mark::Unseen);
        }
        publisher.ready_until = publisher.ready_until.max(end);
    }

    /// Stops holding the queue for good. The real index takes over from ours.
    #[cold]
    pub(in crate::queue) fn give_back(&self, publisher: &mut Publisher) {
        let was = std::mem::replace(&mut publisher.phase, Phase::GivenBack);
        if was == Phase::Held {
            let reserved = self.hold.reserved.fetch_or(NOT_HELD, AcqRel);
            self.ring.write_index_word().fetch_max(reserved, AcqRel);
            self.hold.is_stalled.store(false, Relaxed);
            let rung_until = publisher.rung_until.min(reserved);
            if rung_until > publisher.published {
                // SAFETY: the doorbell is this queue's, and the program has rung it so far.
                unsafe { real::hsa_signal_store_screlease(self.doorbell, rung_until as i64 - 1) };
            }
        }
        if was != Phase::GivenBack && is_selected(Op::KERNEL) {
            self.runtime.report_gap("kernels on a queue whose producer goes round the runtime's functions are not traced");
        }
    }

    /// Releases packets that have waited too long behind a slot whose producer has not rung. On the
    /// real queue the GPU would have run them. Returns whether the queue must be looked at again.
    pub(in crate::queue) fn watch_for_stall(&self) -> bool {
        if !self.hold.is_stalled.load(Relaxed) {
            return false;
        }
        let Some(mut state) = try_lock(&self.state) else { return true };
        let publisher = &mut state.publisher;
        let slot = publisher.ready_until;
        let stall = publisher.stall.take().filter(|stall| stall.0 == slot);
        let (_, timeout) =
            publisher.stall.insert(stall.unwrap_or_else(|| (slot, Timeout::new(STALL_TIMEOUT))));
        if timeout.has_expired() && self.hold.is_stalled.load(Relaxed) {
            let reserved = self.hold.reserved.load(Acquire);
            self.skip_until(publisher, publisher.rung_until.min(reserved));
            self.publish(publisher, reserved);
            publisher.stalls += 1;
            if publisher.stalls == MOST_STALLS {
                self.give_back(publisher);
            }
        }
        true
    }

    /// Keeps the drain off a ring that may be about to be freed.
    pub(in crate::queue) fn stop_watching_for_stall(&self) {
        let _state = rocprof_os::lock(&self.state);
        self.hold.is_stalled.store(false, Relaxed);
    }
}
