//! The handler of a queue whose kernels may be counted.
//!
//! ```text
//! ready ─▶ wait for the turn ─▶ start ─▶ kernel ─▶ read ─▶ stop ─▶ done ─▶ the program's signal
//! ```
//!
//! A kernel that is not counted has no start, read or stop.

use super::super::Queue;
use super::super::packet::Packet;
use super::super::submitter::{self, Submitter};
use super::turns::Job;
use super::{Counter, Lane, counters};
use crate::session::Session;
use crate::timings::Timing;
use hsa_sys::hsa_amd_queue_intercept_packet_writer;
use rocprof_core::interest;
use rocprof_core::os::guarded;
use rocprof_record::Op;
use std::ffi::c_void;

pub(in super::super) const MOST_PACKETS_FOR_ONE: u64 = 8;

pub(in super::super) unsafe extern "C" fn on_packets(
    address: *const c_void,
    count: u64,
    first_index: u64,
    data: *mut c_void,
    writer: hsa_amd_queue_intercept_packet_writer,
) {
    // SAFETY: the runtime passes that many packets, and the queue that we registered.
    let (packets, queue): (&[Packet], _) = unsafe {
        (std::slice::from_raw_parts(address.cast(), count as usize), &*data.cast::<Queue>())
    };
    // In a forked child the lane is the parent's.
    let is_current = Session::current().is_some_and(|session| std::ptr::eq(session, queue.session));
    let is_busy = |lane: &&Lane| {
        is_current && guarded(|| at_work(lane).is_some() || lane.is_in_use()) == Some(true)
    };
    let Some((lane, writer)) = queue.lane.as_ref().filter(is_busy).zip(writer) else {
        // SAFETY: the runtime's own call, passed on.
        return unsafe { submitter::on_packets(address, count, first_index, data, writer) };
    };
    // SAFETY: the writer copies the packets.
    let write =
        |packets: &[Packet]| unsafe { writer(packets.as_ptr().cast(), packets.len() as u64) };
    // SAFETY: the runtime calls a queue's handler under that queue's lock.
    let submitter = unsafe { &mut *queue.submitter.get() };
    submitter.expect_our_packets(queue, first_index);
    submitter.submit_through_backlog(queue, first_index, write, |submitter, rewritten| {
        rewritten.extend(lane.take_prologue().map(Packet::vendors));
        for packet in packets {
            let counter = at_work(lane);
            if packet.is_kernel() && (counter.is_some() || lane.is_in_use()) {
                take_turn(submitter, queue, lane, counter, packet, rewritten);
            } else {
                let alone = std::slice::from_ref(packet);
                submitter.rewrite(queue, alone, first_index, |packet| rewritten.push(packet));
            }
        }
    });
}

fn at_work(lane: &Lane) -> Option<&'static dyn Counter> {
    let contexts = interest(Op::KERNEL);
    counters().find(|one| contexts.intersects(one.context().as_set()) && one.covers(lane.gpu))
}

fn take_turn(
    submitter: &mut Submitter,
    queue: &Queue,
    lane: &Lane,
    counter: Option<&'static dyn Counter>,
    kernel: &Packet,
    packets: &mut Vec<Packet>,
) {
    let dispatch = submitter.open_aloud(queue, interest(Op::KERNEL), kernel);
    let job = counter.zip(dispatch.as_ref()).and_then(|(counter, dispatch)| {
        let record = &dispatch.probe.record;
        let is_wanted = record.slot().header().contexts().intersects(counter.context().as_set());
        let order = is_wanted.then(|| counter.choose(lane.gpu, record))??;
        Some(Job { counter, dispatch_id: dispatch.id(), order })
    });
    let programs = kernel.completion_signal();
    let ours = dispatch.map(|dispatch| submitter.launch(dispatch, kernel));
    if ours.is_none() && programs.handle != 0 {
        Timing::restore(programs);
    }
    let running = kernel.with_completion_signal(ours.unwrap_or(programs));
    if let Some(turn) = lane.join_line(job) {
        let program = job.map(|job| job.order.program).filter(|it| !it.samples.is_empty());
        let progress = Packet::barrier(None, Some(turn.progress));
        packets.extend([progress, Packet::barrier(Some(turn.gate), None)]);
        packets.extend(program.map(|program| Packet::vendors(program.start)));
        packets.push(running.after_earlier_packets());
        packets.extend(program.iter().flat_map(|it| [it.read, it.stop]).map(Packet::vendors));
        packets.push(progress);
    } else {
        packets.push(running);
    }
    if ours.is_some() && programs.handle != 0 {
        packets.push(kernel.completing_barrier());
    }
}
