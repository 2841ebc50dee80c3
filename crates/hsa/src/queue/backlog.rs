//! Packets that the GPU's ring has no room for yet.
//!
//! An intercept queue takes the program's packets at once, so nothing holds the program back, and
//! the runtime's own handling of a full ring aborts or corrupts memory. Our barriers take room
//! too. Holding the submitter until they fit could deadlock a program that fills its queue and
//! only then releases the GPU. So we keep what does not fit, write it when it does,
//! and hold the submitter only where the program would have had to wait anyway.

use super::packet::Packet;
use super::ring::Ring;
use rocprof_core::os::{self, lock};
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// After so long without progress a submitter goes on: it may be the thread that the GPU needs.
const PATIENCE: Duration = Duration::from_millis(100);
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Backlog {
    /// While this is false, only the queue's handler writes to the GPU's ring.
    has_packets: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    packets: VecDeque<Packet>,
    has_pump: bool,
    is_closed: bool,
}

/// The longer nothing has moved, the longer the nap.
fn nap(since_progress: Duration) {
    std::thread::sleep((since_progress / 8).clamp(SHORTEST_NAP, LONGEST_NAP));
}

impl Backlog {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        !self.has_packets.load(Acquire)
    }

    /// From the queue's handler. Holds the caller while more than `limit` packets are outstanding.
    pub(super) fn add(self: &Arc<Self>, hardware: Ring, packets: &[Packet], limit: u64) {
        let mut state = lock(&self.state);
        state.packets.extend(packets);
        self.has_packets.store(true, Release);
        let mut progress = Instant::now();
        loop {
            if self.advance(&mut state, hardware) {
                progress = Instant::now();
            }
            if state.packets.is_empty() {
                return;
            }
            let may_go = hardware.occupancy() + state.packets.len() as u64 <= limit
                || progress.elapsed() > PATIENCE;
            if may_go && self.ensure_pump(&mut state, hardware) {
                return;
            }
            drop(state);
            nap(progress.elapsed());
            state = lock(&self.state);
        }
    }

    /// Moves what fits. Returns whether anything did.
    fn advance(&self, state: &mut State, hardware: Ring) -> bool {
        if state.is_closed {
            state.packets.clear();
        }
        if state.packets.is_empty() {
            return false;
        }
        let count = state.packets.len().min(hardware.room() as usize);
        // SAFETY: they fit, and while there is a backlog the handler too writes only through here.
        let mut batch = unsafe { hardware.batch() };
        state.packets.drain(..count).for_each(|packet| batch.push(packet));
        batch.submit();
        self.has_packets.store(!state.packets.is_empty(), Release);
        count > 0
    }

    /// The pump is not the drain, so that the GPU never waits for a disk or a client.
    fn ensure_pump(self: &Arc<Self>, state: &mut State, hardware: Ring) -> bool {
        if !state.has_pump {
            let backlog = Arc::clone(self);
            state.has_pump = os::spawn(c"rocprof-queue", move || backlog.pump(hardware)).is_ok();
        }
        state.has_pump
    }

    fn pump(&self, hardware: Ring) {
        let mut progress = Instant::now();
        loop {
            nap(progress.elapsed());
            let mut state = lock(&self.state);
            if self.advance(&mut state, hardware) {
                progress = Instant::now();
            } else if state.packets.is_empty() && progress.elapsed() > PATIENCE {
                state.has_pump = false;
                return;
            }
        }
    }

    /// The queue is about to be destroyed, which abandons its packets wherever they are.
    pub(super) fn close(&self) {
        lock(&self.state).is_closed = true;
    }
}
