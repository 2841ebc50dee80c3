//! The handler of an intercept queue whose kernels may be counted.
//!
//! ```text
//! ready ─▶ wait for the turn ─▶ start ─▶ kernel ─▶ read ─▶ stop ─▶ done
//! ```
//!
//! A kernel that is not counted has no start, read or stop.

use super::turns::Job;
use super::{CounterClient, QueueHandle, counters};
use crate::queue::packet::Packet;
use crate::queue::{Queue, intercept};
use hsa_sys::hsa_amd_queue_intercept_packet_writer;
use rocprof_core::interest;
use rocprof_os::transparently;
use rocprof_record::Op;
use rocprof_record::layout::gpu;
use std::ffi::c_void;

pub(in crate::queue) const MOST_PACKETS_FOR_ONE: u64 = 7;

pub(in crate::queue) unsafe extern "C" fn on_packets(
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
    let is_busy = |lane: &QueueHandle| {
        queue.is_current()
            && transparently(|| at_work(lane).is_some() || lane.is_in_use()) == Some(true)
    };
    let (Some(lane), Some(interception), Some(writer)) =
        (queue.lane.filter(is_busy), &queue.interception, writer)
    else {
        // SAFETY: the runtime's own call, passed on.
        return unsafe { intercept::on_packets(address, count, first_index, data, writer) };
    };
    // SAFETY: the writer copies the packets.
    let write =
        |packets: &[Packet]| unsafe { writer(packets.as_ptr().cast(), packets.len() as u64) };
    // SAFETY: this is the queue's handler.
    let mut output = unsafe { interception.output() };
    output.expect_added_packets(first_index + 3 * queue.ring.size());
    output.submit_through_backlog(first_index, write, |rewritten| {
        rewritten.extend(lane.take_prologue().map(Packet::vendors));
        for packet in packets {
            let counter = at_work(&lane);
            if packet.is_kernel() && (counter.is_some() || lane.is_in_use()) {
                take_turn(queue, lane, counter, packet, rewritten);
            } else {
                rewritten.push(queue.prepare(packet));
            }
        }
    });
}

fn at_work(lane: &QueueHandle) -> Option<&'static dyn CounterClient> {
    let contexts = interest(Op::KERNEL);
    counters().find(|one| contexts.intersects(one.context().as_set()) && one.covers(lane.gpu))
}

fn take_turn(
    queue: &Queue,
    lane: QueueHandle,
    counter: Option<&'static dyn CounterClient>,
    kernel: &Packet,
    packets: &mut Vec<Packet>,
) {
    let opened = queue.open_with_callbacks(interest(Op::KERNEL), kernel);
    let job = counter.zip(opened.as_ref()).and_then(|(counter, opened)| {
        let slot = opened.record.slot();
        let is_wanted = slot.header().contexts().intersects(counter.context().as_set());
        let order = is_wanted.then(|| counter.choose(lane.gpu, &opened.record))??;
        Some(Job { counter, dispatch_id: slot.arg(gpu::SERIAL), order })
    });
    let signal = queue.launch_opened(opened, kernel);
    // Without a signal the record has been closed, and nobody would take the values.
    let job = job.filter(|_| signal.is_some());
    let running = signal.map_or(*kernel, |signal| kernel.with_completion_signal(signal));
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
}
