//! The queue's handler, which sees each packet on its way to the GPU.
//!
//! A traced kernel gets a signal of ours, for the GPU to stamp. If it had one of the program's,
//! a barrier after it completes that one, on the GPU.

use super::Queue;
use super::collector::Dispatch;
use super::packet::Packet;
use super::ring::Ring;
use crate::code_objects::KernelCache;
use crate::payloads;
use crate::probe::{Probe, Wakes};
use crate::session::Session;
use crate::timings::Timing;
use hsa_sys::{hsa_amd_queue_intercept_packet_writer, hsa_signal_t};
use rocprof_core::os::{guarded, lock};
use rocprof_core::{Event, Hearing, Lineage, Origin, Phase, TagRoom, Thread};
use rocprof_core::{clock, hurry, interest, is_attentive, lose, prepare_to_write_all};
use rocprof_record::{ContextSet, Loss, Op};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A queue starts with this many signals, and adds as many while more kernels are in flight.
pub(super) const PROBES_PER_BATCH: usize = 1024;
/// The drain aims to find this many finished at each poll.
pub(super) const KERNELS_PER_POLL: usize = PROBES_PER_BATCH / 4;

const PREFETCH_DISTANCE: usize = 5;

static LAST_DISPATCH_ID: AtomicU64 = AtomicU64::new(0);

pub(super) struct Submitter {
    idle: rtrb::Consumer<Box<Dispatch>>,
    launched: rtrb::Producer<Box<Dispatch>>,
    probe_count: usize,
    launch_count: usize,
    kernels: KernelCache,
    rewritten: Vec<Packet>,
    hardware: Hardware,
    /// The GPU's ring has at least this much room.
    known_room: u64,
    /// Until this packet, some of ours may still be outstanding.
    barriers_until: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Hardware {
    NotAskedFor,
    Found(Ring),
    Hidden,
}

pub(super) unsafe extern "C" fn on_packets(
    packets: *const c_void,
    count: u64,
    first_index: u64,
    queue: *mut c_void,
    writer: hsa_amd_queue_intercept_packet_writer,
) {
    // SAFETY: the runtime passes that many packets, and the queue that we registered.
    let (packets, queue) = unsafe {
        (std::slice::from_raw_parts(packets.cast(), count as usize), &*queue.cast::<Queue>())
    };
    let Some(writer) = writer else { return };
    // SAFETY: the writer copies the packets.
    let write =
        |packets: &[Packet]| unsafe { writer(packets.as_ptr().cast(), packets.len() as u64) };
    // In a forked child the queue's slots are the parent's.
    if !Session::current().is_some_and(|session| std::ptr::eq(session, queue.session)) {
        return write(packets);
    }
    // SAFETY: the runtime calls a queue's handler under that queue's lock.
    let submitter = unsafe { &mut *queue.submitter.get() };
    // Each packet may get a barrier.
    let most = 2 * count;
    let hardware = submitter.hardware;
    match hardware {
        Hardware::Found(hardware)
            if queue.backlog.is_empty() && submitter.has_room(hardware, most) =>
        {
            // The runtime's writer would do the same, after looking again at what we know.
            // SAFETY: they fit, and with no backlog only this handler writes to the ring.
            let mut batch = unsafe { hardware.batch() };
            submitter.rewrite(queue, packets, first_index, |packet| batch.push(packet));
            submitter.known_room -= batch.submit();
        }
        _ => submitter.submit_slowly(queue, packets, first_index, write),
    }
}

impl Submitter {
    pub(super) fn new(
        idle: rtrb::Consumer<Box<Dispatch>>,
        launched: rtrb::Producer<Box<Dispatch>>,
        hardware: Hardware,
    ) -> Self {
        Self {
            idle,
            launched,
            probe_count: 0,
            launch_count: 0,
            kernels: KernelCache::new(),
            rewritten: Vec::new(),
            hardware,
            known_room: 0,
            barriers_until: 0,
        }
    }

    #[cold]
    #[inline(never)]
    fn submit_slowly(
        &mut self,
        queue: &Queue,
        packets: &[Packet],
        first_index: u64,
        write: impl Fn(&[Packet]),
    ) {
        self.submit_through_backlog(queue, first_index, write, |submitter, rewritten| {
            submitter.rewrite(queue, packets, first_index, |packet| rewritten.push(packet));
        });
    }

    /// Passes on the packets that `rewrite` adds to the list.
    pub(super) fn submit_through_backlog(
        &mut self,
        queue: &Queue,
        first_index: u64,
        write: impl Fn(&[Packet]),
        rewrite: impl FnOnce(&mut Self, &mut Vec<Packet>),
    ) {
        if matches!(self.hardware, Hardware::NotAskedFor) {
            self.hardware =
                Ring::ask_for_hardware(&write).map_or(Hardware::Hidden, Hardware::Found);
        }
        guarded(|| {
            let mut rewritten = std::mem::take(&mut self.rewritten);
            rewrite(self, &mut rewritten);
            if let Hardware::Found(hardware) = self.hardware {
                let spread = if first_index < self.barriers_until {
                    queue.most_packets_for_one()
                } else {
                    1
                };
                let limit = hardware.size() * spread;
                queue.backlog.add(hardware, &rewritten, limit);
            } else {
                // Only once: before ROCm 6.0 a second call crashes.
                write(&rewritten);
            }
            rewritten.clear();
            (self.rewritten, self.known_room) = (rewritten, 0);
        });
    }

    /// Passes on at most two packets for each.
    #[inline(always)]
    pub(super) fn rewrite(
        &mut self,
        queue: &Queue,
        packets: &[Packet],
        first_index: u64,
        mut pass_on: impl FnMut(Packet),
    ) {
        let contexts = interest(Op::KERNEL);
        for packet in packets {
            let programs = packet.completion_signal();
            let ours = if contexts.is_empty() || !packet.is_kernel() {
                None
            } else if is_attentive(Op::KERNEL, contexts) {
                self.trace_aloud(queue, contexts, packet)
            } else {
                // Here each caller gets a closure of its own, which the compiler then inlines.
                Thread::with(contexts, |thread, contexts| {
                    let (dispatch, _) = self.open(queue, thread, contexts, packet)?;
                    Some(self.launch(dispatch, packet))
                })
                .flatten()
            };
            pass_on(packet.with_completion_signal(ours.unwrap_or(programs)));
            if programs.handle != 0 && ours.is_some() {
                pass_on(packet.completing_barrier());
                self.expect_our_packets(queue, first_index);
            } else if programs.handle != 0 {
                Timing::restore(programs);
            }
        }
    }

    #[inline(always)]
    pub(super) fn expect_our_packets(&mut self, queue: &Queue, first_index: u64) {
        self.barriers_until = first_index + 3 * queue.proxy.size();
    }

    /// Returns the signal that the kernel is to complete.
    #[inline(never)]
    fn trace_aloud(
        &mut self,
        queue: &Queue,
        contexts: ContextSet,
        packet: &Packet,
    ) -> Option<hsa_signal_t> {
        self.open_aloud(queue, contexts, packet).map(|dispatch| self.launch(dispatch, packet))
    }

    /// [`Self::open`] for contexts that may have listeners.
    #[inline(always)]
    pub(super) fn open_aloud(
        &mut self,
        queue: &Queue,
        contexts: ContextSet,
        packet: &Packet,
    ) -> Option<Box<Dispatch>> {
        let (room, mut dispatch) = (&mut TagRoom::new(), None);
        let (hearing, _gate) = Hearing::begin(Op::KERNEL, contexts, room, |thread, keeping| {
            let (opened, lineage) = self.open(queue, thread, keeping, packet)?;
            dispatch = Some(opened);
            Some(lineage)
        })?;
        let mut dispatch = dispatch?;
        let mut payload = payloads::dispatch(&dispatch.probe.record.slot().args(), [0; 2]);
        hearing.tell(Phase::Enter, &raw mut payload);
        hearing.tell(Phase::Exit, &raw mut payload);
        hearing.suspend_in(&mut dispatch.probe.record, None);
        Some(dispatch)
    }

    /// Opens the kernel's record.
    #[inline(always)]
    fn open(
        &mut self,
        queue: &Queue,
        thread: &mut Thread,
        contexts: ContextSet,
        packet: &Packet,
    ) -> Option<(Box<Dispatch>, Lineage)> {
        if contexts.is_empty() {
            return None;
        }
        let launched = clock::now();
        let kernel = self.kernels.find(packet.kernel_object(), &queue.session.code_objects);
        let origin = match kernel.is_one_off {
            true => Origin { stream: Origin::current().stream, ..Origin::default() },
            false => Origin::of_next_kernel(),
        };
        let (contexts, name) = match kernel.ruling {
            None => (contexts, kernel.name),
            Some(ruling) => ruling.apply(thread, contexts, kernel.name).or_else(|| {
                // So that a kernel has the ID that it would have with no filter.
                LAST_DISPATCH_ID.fetch_add(1, Relaxed);
                None
            })?,
        };
        let Some(mut dispatch) =
            self.idle.pop().ok().or_else(|| guarded(|| self.replenish(queue, thread))?)
        else {
            lose(contexts, Loss::NoRoom);
            return None;
        };
        self.prefetch_idle();
        let [range_id, range] = thread.range();
        let [shape_0, shape_1, shape_2, segments] = packet.shape_from(origin);
        let args = [
            name.0,
            LAST_DISPATCH_ID.fetch_add(1, Relaxed) + 1,
            launched.0,
            range_id,
            range,
            u64::from(kernel.id) | queue.agent_and_id << 32,
            shape_0,
            shape_1,
            shape_2,
            segments,
        ];
        let lineage = thread.lineage_of_call();
        thread.open(&mut dispatch.probe.record, Event::new(Op::KERNEL, contexts, args), lineage, 0);
        Some((dispatch, lineage))
    }

    /// Hands it to the collector.
    #[inline(always)]
    pub(super) fn launch(&mut self, mut dispatch: Box<Dispatch>, packet: &Packet) -> hsa_signal_t {
        let (ours, programs) = (dispatch.probe.signal, packet.completion_signal());
        dispatch.timing =
            if programs.handle == 0 { None } else { Timing::redirect(programs, ours) };
        // It has a place for every dispatch that there is.
        let _ = self.launched.push(dispatch);
        self.launch_count += 1;
        if self.launch_count.is_multiple_of(KERNELS_PER_POLL)
            && self.idle.slots() < 2 * KERNELS_PER_POLL
        {
            hurry();
        }
        ours
    }

    /// The collector's core has these lines, and the runtime's next atomic instruction would wait
    /// for each. A dispatch must be here before it can tell where its slot is.
    #[inline(always)]
    fn prefetch_idle(&mut self) {
        if let Ok(idle) = self.idle.read_chunk(PREFETCH_DISTANCE)
            && let ([_, soon, .., later], _) = idle.as_slices()
        {
            soon.probe.record.prefetch();
            prepare_to_write_all::<Dispatch>(later);
        }
    }

    /// Looks at the GPU's read index, which is seldom in our cache, only when it must.
    #[inline(always)]
    fn has_room(&mut self, hardware: Ring, packets: u64) -> bool {
        if self.known_room < packets {
            self.known_room = hardware.room();
        }
        self.known_room >= packets
    }

    /// The drain is late, or more kernels are in flight than ever before.
    #[cold]
    fn replenish(&mut self, queue: &Queue, thread: &mut Thread) -> Option<Box<Dispatch>> {
        loop {
            let collected = lock(&queue.collector).collect(queue.session, thread);
            if !collected.is_cut_short || !self.idle.is_empty() || !thread.wait_for_room() {
                break;
            }
        }
        if self.idle.slots() < KERNELS_PER_POLL {
            self.add_probes(queue, thread);
        }
        self.idle.pop().ok()
    }

    pub(super) fn add_probes(&mut self, queue: &Queue, thread: &mut Thread) {
        let wanted = PROBES_PER_BATCH.min(self.launched.buffer().capacity() - self.probe_count);
        let probes = Probe::create(thread, wanted, Wakes::Nobody);
        self.probe_count += probes.len();
        lock(&queue.collector).add_idle(probes);
    }

    pub(super) fn destroy_idle_probes(&mut self) {
        std::iter::from_fn(|| self.idle.pop().ok()).for_each(|dispatch| dispatch.probe.destroy());
    }
}
