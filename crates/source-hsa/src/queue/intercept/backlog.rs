//! Packets that the GPU's ring has no room for yet.
//!
//! An intercept queue takes the program's packets at once, so nothing holds the program back, and
//! the runtime's own handling of a full ring aborts or corrupts memory. The packets for counters
//! take room too. Holding the submitter until they fit could deadlock a program that fills its
//! queue and only then releases the GPU. So we keep what does not fit, write it when it does, and
//! hold the submitter only where the program would have had to wait anyway.

use crate::calls::real;
use crate::packet::Packet;
use crate::ring::Ring;
use hsa_sys::*;
use rocprof_os::lock;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A submitter goes on after this long without progress, since the GPU may be waiting for it.
const PROGRESS_TIMEOUT: Duration = Duration::from_millis(100);
const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Backlog {
    /// While this is false, only the queue's handler writes to the GPU's ring.
    has_packets: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    packets: VecDeque<Packet>,
    has_writer: bool,
    is_closed: bool,
}

/// Sleeps for a time that grows with the time since the last progress.
fn back_off(since_progress: Duration) {
    std::thread::sleep((since_progress / 8).clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
}

impl Backlog {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        !self.has_packets.load(Acquire)
    }

    /// Adds the handler's packets, and holds the caller while more than `limit` are outstanding.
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
            if may_go && self.ensure_writer(hardware) {
                return;
            }
            back_off(progress.elapsed());
            state = lock(&self.state);
        }
    }

    /// Moves the packets that fit to the GPU's ring. Returns whether any did.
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

    /// Starts a writer unless there is one, and returns whether there is one now. The drain does
    /// not do this job, so that the GPU never waits for it. Starting a thread runs plugins' hooks,
    /// so the lock is not held meanwhile.
    fn ensure_writer(self: &Arc<Self>, hardware: Ring) -> bool {
        let writer =
            || BacklogWriter { backlog: Arc::clone(self), hardware, progress: Instant::now() };
        let had_writer = std::mem::replace(&mut lock(&self.state).has_writer, true);
        let has_writer = had_writer || writer().start_thread() || writer().use_handler_thread();
        if !has_writer {
            lock(&self.state).has_writer = false;
        }
        has_writer
    }

    /// Stops writing, since the queue is about to be destroyed, which abandons its packets.
    pub(super) fn close(&self) {
        lock(&self.state).is_closed = true;
    }
}

/// Writes the backlog while the submitter goes on.
struct BacklogWriter {
    backlog: Arc<Backlog>,
    hardware: Ring,
    progress: Instant,
}

/// Runs a [`BacklogWriter`] on the thread on which the runtime calls signal handlers.
///
/// It is for a process that may start no thread, as under a container's limit on processes. Without
/// a writer the submitter would have to wait, and a program that fills its queue before it releases
/// the GPU would hang.
struct HandlerWriter {
    writer: BacklogWriter,
    /// A signal that is always zero, so that its handler is always due.
    signal: hsa_signal_t,
}

impl BacklogWriter {
    /// Sleeps, and then writes what fits. Returns false once the writer is no longer needed.
    fn step(&mut self) -> bool {
        back_off(self.progress.elapsed());
        let mut state = lock(&self.backlog.state);
        if self.backlog.advance(&mut state, self.hardware) {
            self.progress = Instant::now();
        }
        let is_idle = state.packets.is_empty() && self.progress.elapsed() > PROGRESS_TIMEOUT;
        state.has_writer = !is_idle && !state.is_closed;
        state.has_writer
    }

    fn start_thread(mut self) -> bool {
        rocprof_os::spawn(c"rocprof-queue", move || while self.step() {}).is_ok()
    }

    /// Runs the writer on the runtime's handler thread, which has existed since the queue was made.
    fn use_handler_thread(self) -> bool {
        let mut signal = hsa_signal_t::default();
        // SAFETY: no consumers are listed, and `signal` is valid for writing.
        let status = unsafe { real::hsa_signal_create(0, 0, std::ptr::null(), &mut signal) };
        status == HSA_STATUS_SUCCESS
            && Box::new(HandlerWriter { writer: self, signal }).register().is_ok()
    }
}

impl HandlerWriter {
    /// Registers a handler for one step. The runtime calls the oldest handler that is due, so one
    /// that stayed registered would starve all that came later.
    fn register(self: Box<Self>) -> Result<(), Box<Self>> {
        unsafe extern "C" fn on_due(_: hsa_signal_value_t, handler: *mut c_void) -> bool {
            // SAFETY: `register` gave up this box, and the runtime calls its handler once.
            let mut handler = unsafe { Box::from_raw(handler.cast::<HandlerWriter>()) };
            rocprof_os::transparently(move || {
                while handler.writer.step() {
                    let Err(refused) = handler.register() else { return };
                    handler = refused;
                }
            });
            false
        }

        let (signal, handler) = (self.signal, Box::into_raw(self));
        // SAFETY: the signal is ours, and the handler takes the box over unless it is refused.
        unsafe {
            let (is_zero, data) = (HSA_SIGNAL_CONDITION_EQ, handler.cast());
            match real::hsa_amd_signal_async_handler(signal, is_zero, 0, Some(on_due), data) {
                HSA_STATUS_SUCCESS => Ok(()),
                _ => Err(Box::from_raw(handler)),
            }
        }
    }
}

impl Drop for HandlerWriter {
    fn drop(&mut self) {
        // SAFETY: the signal is ours. The runtime keeps it for a handler that is running, and
        // refuses the call once it is shutting down.
        unsafe { real::hsa_signal_destroy(self.signal) };
    }
}
