//! Intercept queues, whose doorbell runs a handler of ours that writes to the GPU's ring.
//!
//! Counters need them, to put packets around each kernel. They also serve where another tool has
//! made one, and where the user asks for them because holding a queue fails on their hardware.

mod backlog;
mod doorbell;
mod hardware;

use super::{Queue, counting_handler};
use crate::packet::Packet;
use crate::ring::Ring;
use crate::runtime::Runtime;
use backlog::Backlog;
pub(super) use doorbell::Doorbell;
use hsa_sys::hsa_amd_queue_intercept_packet_writer;
use rocprof_os::transparently;
use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::Arc;

/// What an intercept queue has, beyond what every queue has.
pub(super) struct Interception {
    state: UnsafeCell<State>,
    backlog: Arc<Backlog>,
    pub(super) doorbell: Doorbell,
}

// SAFETY: only the queue's handler uses the state, and the runtime runs that under a lock.
unsafe impl Sync for Interception {}

struct State {
    hardware: Hardware,
    rewritten: Vec<Packet>,
    /// The GPU's ring has at least this much room.
    known_room: u64,
    /// Until the program's packet of this index, some that we added may still be outstanding.
    added_until: u64,
}

#[derive(Clone, Copy)]
enum Hardware {
    NotAskedFor,
    Found(Ring),
    Hidden,
}

/// The handler's way to the GPU's ring.
pub(super) struct Output<'a> {
    state: &'a mut State,
    backlog: &'a Arc<Backlog>,
}

impl Interception {
    pub(super) fn new(runtime: &Runtime, proxy: Ring) -> Self {
        let hardware = if runtime.has_marker_packets() {
            Hardware::NotAskedFor
        } else {
            proxy.find_hardware_of_rocm5().map_or(Hardware::Hidden, Hardware::Found)
        };
        let state = State { hardware, rewritten: Vec::new(), known_room: 0, added_until: 0 };
        Self {
            state: UnsafeCell::new(state),
            backlog: Arc::default(),
            doorbell: Doorbell::new(runtime, proxy),
        }
    }

    /// # Safety
    /// The caller is the queue's handler, and has no other output.
    pub(super) unsafe fn output(&self) -> Output<'_> {
        // SAFETY: the caller's promise.
        Output { state: unsafe { &mut *self.state.get() }, backlog: &self.backlog }
    }

    /// Stops writing to the GPU's ring, since the queue is about to be destroyed.
    pub(super) fn close(&self) {
        self.backlog.close();
    }
}

pub(super) unsafe extern "C" fn on_packets(
    packets: *const c_void,
    count: u64,
    first_index: u64,
    queue: *mut c_void,
    writer: hsa_amd_queue_intercept_packet_writer,
) {
    // SAFETY: the runtime passes that many packets, and the queue that we registered.
    let (packets, queue): (&[Packet], _) = unsafe {
        (std::slice::from_raw_parts(packets.cast(), count as usize), &*queue.cast::<Queue>())
    };
    let Some(writer) = writer else { return };
    // SAFETY: the writer copies the packets.
    let write =
        |packets: &[Packet]| unsafe { writer(packets.as_ptr().cast(), packets.len() as u64) };
    let Some(interception) = queue.interception.as_ref().filter(|_| queue.is_current()) else {
        return write(packets);
    };
    // SAFETY: this is the queue's handler.
    let mut output = unsafe { interception.output() };
    let prepared = packets.iter().map(|packet| queue.prepare(packet));
    if let Some(hardware) = output.ring_with_room_for(count) {
        // The runtime's writer would do the same, after looking again at what we know.
        // SAFETY: they fit, and with no backlog only this handler writes to the ring.
        let mut batch = unsafe { hardware.batch() };
        prepared.for_each(|packet| batch.push(packet));
        output.state.known_room -= batch.submit();
    } else {
        output.submit_through_backlog(first_index, write, |rewritten| rewritten.extend(prepared));
    }
}

impl Output<'_> {
    /// Returns the GPU's ring if those packets can go straight to it. The GPU's read index is
    /// seldom in our cache, so it is read only when the known room has run out.
    #[inline(always)]
    fn ring_with_room_for(&mut self, packets: u64) -> Option<Ring> {
        let Hardware::Found(hardware) = self.state.hardware else { return None };
        if !self.backlog.is_empty() {
            return None;
        }
        if self.state.known_room < packets {
            self.state.known_room = hardware.room();
        }
        (self.state.known_room >= packets).then_some(hardware)
    }

    /// Allows for a longer backlog, up to the program's packet of that index.
    pub(super) fn expect_added_packets(&mut self, until: u64) {
        self.state.added_until = until;
    }

    /// Passes on the packets that `rewrite` adds to the list.
    #[inline(never)]
    pub(super) fn submit_through_backlog(
        &mut self,
        first_index: u64,
        write: impl Fn(&[Packet]),
        rewrite: impl FnOnce(&mut Vec<Packet>),
    ) {
        let state = &mut *self.state;
        if matches!(state.hardware, Hardware::NotAskedFor) {
            state.hardware =
                Ring::ask_for_hardware(&write).map_or(Hardware::Hidden, Hardware::Found);
        }
        transparently(|| {
            state.rewritten.clear();
            rewrite(&mut state.rewritten);
            if let Hardware::Found(hardware) = state.hardware {
                let spread = if first_index < state.added_until {
                    counting_handler::MOST_PACKETS_FOR_ONE
                } else {
                    1
                };
                self.backlog.add(hardware, &state.rewritten, hardware.size() * spread);
            } else {
                // The writer is called only once for each batch, since a second call crashes ROCm
                // 5.
                write(&state.rewritten);
            }
            state.known_room = 0;
        });
    }
}
