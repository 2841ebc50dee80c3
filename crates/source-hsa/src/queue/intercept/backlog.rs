//! Packets that the GPU's ring has no room for yet.
//!
//! An intercept queue takes the program's packets at once, so nothing holds the program back, and
//! the runtime's own handling of a full ring aborts or corrupts memory. The packets for counters
//! take room too. Holding the submitter until they fit could deadlock a program that fills its queue and
//! only then releases the GPU. So we keep what does not fit, write it when it does,
//! and hold the submitter only where the program would have had to wait anyway.

use crate::calls::real;
use crate::queue::packet::Packet;
use crate::queue::ring::Ring;
use hsa_sys::*;
use rocprof_os::lock;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// After so long without progress a submitter goes on: it may be the thread that the GPU needs.
const PROGRESS_TIMEOUT: Duration = Duration::from_millis(100);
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
                || progress.elapsed() > PROGRESS_TIMEOUT;
            drop(state);
            if may_go && self.ensure_pump(hardware) {
                return;
            }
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
    /// Starting a thread runs plugins' hooks, so the lock is not held meanwhile.
    fn ensure_pump(self: &Arc<Self>, hardware: Ring) -> bool {
        let pump = || Pump { backlog: Arc::clone(self), hardware, progress: Instant::now() };
        let had_pump = std::mem::replace(&mut lock(&self.state).has_pump, true);
        let has_pump = had_pump || pump().start_thread() || pump().borrow_thread();
        if !has_pump {
            lock(&self.state).has_pump = false;
        }
        has_pump
    }

    /// The queue is about to be destroyed, which abandons its packets wherever they are.
    pub(super) fn close(&self) {
        lock(&self.state).is_closed = true;
    }
}

/// Writes the backlog while the submitter goes on.
struct Pump {
    backlog: Arc<Backlog>,
    hardware: Ring,
    progress: Instant,
}

/// A pump on the thread on which the runtime calls signal handlers.
struct Guest {
    pump: Pump,
    /// It is always zero, so its handler is always due.
    signal: hsa_signal_t,
}

impl Pump {
    /// Returns false once it has retired.
    fn stroke(&mut self) -> bool {
        nap(self.progress.elapsed());
        let mut state = lock(&self.backlog.state);
        if self.backlog.advance(&mut state, self.hardware) {
            self.progress = Instant::now();
        }
        let is_idle = state.packets.is_empty() && self.progress.elapsed() > PROGRESS_TIMEOUT;
        state.has_pump = !is_idle && !state.is_closed;
        state.has_pump
    }

    fn start_thread(mut self) -> bool {
        rocprof_os::spawn(c"rocprof-queue", move || while self.stroke() {}).is_ok()
    }

    /// For when no thread can be started. The runtime has had that one since the queue was made.
    fn borrow_thread(self) -> bool {
        let mut signal = hsa_signal_t::default();
        // SAFETY: no consumers are listed, and `signal` is valid for writing.
        let status = unsafe { real::hsa_signal_create(0, 0, std::ptr::null(), &mut signal) };
        status == HSA_STATUS_SUCCESS && Box::new(Guest { pump: self, signal }).queue_up().is_ok()
    }
}

impl Guest {
    /// Anew for each stroke: the runtime calls the oldest handler that is due, so one that stayed
    /// would starve all that came later.
    fn queue_up(self: Box<Self>) -> Result<(), Box<Self>> {
        unsafe extern "C" fn on_turn(_: hsa_signal_value_t, guest: *mut c_void) -> bool {
            // SAFETY: `queue_up` gave up this box, and the runtime calls its handler once.
            let mut guest = unsafe { Box::from_raw(guest.cast::<Guest>()) };
            rocprof_os::transparently(move || {
                while guest.pump.stroke() {
                    let Err(refused) = guest.queue_up() else { return };
                    guest = refused;
                }
            });
            false
        }

        let (signal, guest) = (self.signal, Box::into_raw(self));
        // SAFETY: the signal is ours, and the handler takes the box over unless it is refused.
        unsafe {
            let (is_zero, data) = (HSA_SIGNAL_CONDITION_EQ, guest.cast());
            match real::hsa_amd_signal_async_handler(signal, is_zero, 0, Some(on_turn), data) {
                HSA_STATUS_SUCCESS => Ok(()),
                _ => Err(Box::from_raw(guest)),
            }
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        // SAFETY: the signal is ours. The runtime keeps it for a handler that is running, and
        // refuses the call once it is shutting down.
        unsafe { real::hsa_signal_destroy(self.signal) };
    }
}
