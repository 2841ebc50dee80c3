//! Hooks for the stores to a signal, which for a queue's doorbell submit its packets.
//!
//! A thread handles the slots that it has reserved itself, and on a queue that is not HIP's also
//! any other that is written. It never waits for a slot: it marks its own as ready, and whichever
//! thread completes a run of them tells the GPU.

use super::HIP_PRODUCERS;
use super::publisher::Mark;
use super::reservation::own_reservation;
use crate::calls::{real, signature};
use crate::packet::Packet;
use crate::queue::submitter::must_look;
use crate::queue::{Queue, State};
use crate::signal::Signal;
use crate::sync::lock_keeping_errno;
use hsa_sys::*;
use rocprof_core::{has_callbacks, interest, lose};
use rocprof_os::{catch_panic, lock, transparently};
use rocprof_record::{ContextSet, Loss, Op};
use std::ops::Range;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

type Locked<'a> = MutexGuard<'a, State>;

impl Queue {
    /// Handles the doorbell for the slots before `end`. Returns false if the queue is not held.
    #[inline(always)]
    fn ring_held(&self, end: u64) -> bool {
        let contexts = interest(Op::KERNEL);
        let must_look = must_look(contexts);
        let mut state =
            if must_look { self.lock_to_trace() } else { lock_keeping_errno(&self.state) };
        let own = own_reservation().take_until(self, end);
        let State { submitter, publisher } = &mut *state;
        let Some(reserved) = self.check_hold(publisher, end) else { return false };
        let is_alone = publisher.rung_until <= publisher.ready_until && !publisher.has_marks();
        publisher.rung_until = publisher.rung_until.max(end);
        let index = publisher.ready_until;
        if !must_look && !publisher.has_marks() {
            publisher.ready_until = index.max(publisher.rung_until.min(reserved));
        } else if is_alone
            && end == index + 1
            && own == (index..end)
            && !has_callbacks(Op::KERNEL, contexts)
            && !own_reservation().is_read_back(index)
            && let Some(packet) = self.packet(publisher, index)
        {
            // This is the usual case: one packet, the thread's own, with none waiting before it.
            if let Some(signal) = submitter.trace(contexts, &packet) {
                // SAFETY: the GPU has not been told of the slot.
                unsafe { self.ring.set_completion_signal(index, signal) };
            }
            publisher.ready_until = end;
        } else {
            self.handle_slots(state, own, true);
            return true;
        }
        self.publish(publisher, reserved);
        true
    }

    /// Handles the thread's own slots and, where it may, those of others. Then it publishes.
    #[inline(never)]
    fn handle_slots<'a>(&'a self, mut state: Locked<'a>, own: Range<u64>, may_defer: bool) {
        let takes_others = own.is_empty() || self.hold.producers.load(Relaxed) != HIP_PRODUCERS;
        let mut next_own = own.start;
        while state.publisher.is_held() {
            let publisher = &mut state.publisher;
            let (first, reserved) = (publisher.ready_until, self.hold.reserved.load(Acquire));
            let first_mark =
                (first < publisher.rung_until.min(reserved)).then(|| publisher.mark(first));
            next_own = next_own.max(first);
            if first_mark == Some(Mark::Ready) {
                publisher.set_mark(first, Mark::Unseen);
                publisher.ready_until += 1;
            } else if first_mark == Some(Mark::Unseen)
                && takes_others
                && !own.contains(&first)
                && let Some(packet) = self.packet(publisher, first)
            {
                state = self.handle_slot(state, first, &packet);
            } else if next_own >= own.end {
                return self.publish(publisher, reserved);
            } else {
                let index = next_own;
                next_own += 1;
                match self.packet(publisher, index) {
                    // The thread has rung for a slot that something else, such as a kernel, will
                    // fill.
                    None => self.skip_until(publisher, own.end),
                    Some(_) if publisher.mark(index) != Mark::Unseen => {}
                    Some(packet) if may_defer && must_defer(index, &packet) => {
                        publisher.set_mark(index, Mark::Busy);
                        own_reservation().defer(index);
                    }
                    Some(packet) => state = self.handle_slot(state, index, &packet),
                }
            }
        }
    }

    /// Traces one packet, and makes its slot ready.
    #[inline(always)]
    fn handle_slot<'a>(&'a self, mut state: Locked<'a>, index: u64, packet: &Packet) -> Locked<'a> {
        let contexts = interest(Op::KERNEL);
        if packet.is_kernel() && has_callbacks(Op::KERNEL, contexts) {
            return self.handle_slot_with_callbacks(state, contexts, index, packet);
        }
        if let Some(signal) = state.submitter.trace(contexts, packet) {
            // SAFETY: the GPU has not been told of the slot.
            unsafe { self.ring.set_completion_signal(index, signal) };
        }
        if index == state.publisher.ready_until {
            state.publisher.ready_until += 1;
        } else {
            state.publisher.set_mark(index, Mark::Ready);
        }
        state
    }

    /// Traces a kernel for which plugins have callbacks. They run without the queue's lock, since
    /// they may launch kernels, or wait for threads that do.
    #[inline(never)]
    fn handle_slot_with_callbacks<'a>(
        &'a self,
        mut state: Locked<'a>,
        contexts: ContextSet,
        index: u64,
        packet: &Packet,
    ) -> Locked<'a> {
        state.publisher.set_mark(index, Mark::Busy);
        drop(state);
        let opened =
            own_reservation().suspend_during(|| self.open_with_callbacks(contexts, packet));
        let mut state = lock_keeping_errno(&self.state);
        if state.publisher.still_holds(index) {
            if let Some(signal) = state.submitter.launch_opened(opened, packet) {
                // SAFETY: the GPU has not been told of the slot.
                unsafe { self.ring.set_completion_signal(index, signal) };
            }
            state.publisher.set_mark(index, Mark::Ready);
        } else if let Some(opened) = opened {
            opened.close_if_open(self.runtime);
        }
        state
    }

    /// Handles the slot that [`must_defer`] has put off.
    pub(super) fn submit_deferred(&self, index: u64) {
        self.give_back_after_panic(|| {
            let mut state = self.lock_to_trace();
            if state.publisher.still_holds(index) {
                state.publisher.set_mark(index, Mark::Unseen);
                self.handle_slots(state, index..index + 1, false);
            } else {
                lose(interest(Op::KERNEL), Loss::Unseen);
            }
        });
    }

    /// Runs `work`. A panic ends tracing, and gives the queue back so that packets still reach the
    /// GPU.
    #[inline(always)]
    fn give_back_after_panic<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let result = catch_panic(work);
        if result.is_none() {
            transparently(|| self.give_back(&mut lock(&self.state).publisher));
        }
        result
    }
}

/// Returns whether HIP would mistake a pooled signal in this packet for a signal of its own.
fn must_defer(index: u64, packet: &Packet) -> bool {
    own_reservation().is_read_back(index)
        && packet.is_kernel()
        && packet.completion_signal().handle == 0
}

/// # Safety
/// The signal is the one that `queue` has, or had, for its doorbell.
#[inline(never)]
unsafe fn ring(
    signal: hsa_signal_t,
    value: i64,
    queue: &Queue,
    store: signature::hsa_signal_store_relaxed,
) {
    // SAFETY: the program's own call, passed on.
    let store = || unsafe { store(signal, value) };
    let end = (value as u64).wrapping_add(1);
    if let Some(interception) = &queue.interception {
        return interception.doorbell.ring(end, store);
    }
    // An ordinary signal can get the address of a doorbell whose queue the runtime has freed.
    // SAFETY: the caller's promise.
    let is_doorbell = unsafe { Signal::of(signal) }.is_some_and(Signal::is_hardware_doorbell);
    if !is_doorbell
        || queue.give_back_after_panic(
            #[inline(always)]
            || queue.ring_held(end),
        ) != Some(true)
    {
        store();
    }
}

macro_rules! hooks {
    ($($name:ident)*) => {$(
        pub(crate) unsafe extern "C-unwind" fn $name(signal: hsa_signal_t, value: hsa_signal_value_t) {
            unsafe extern "C-unwind" fn pass_on(signal: hsa_signal_t, value: hsa_signal_value_t) {
                // SAFETY: the program's own call, passed on.
                unsafe { real::$name(signal, value) }
            }

            // SAFETY: the program's own call, carried out or passed on.
            unsafe {
                match Queue::with_doorbell(signal) {
                    Some(queue) => ring(signal, value, queue, pass_on),
                    None => pass_on(signal, value),
                }
            }
        }
    )*};
}

hooks!(hsa_signal_store_relaxed hsa_signal_store_screlease);
