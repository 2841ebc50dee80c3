//! The handler of an intercept queue whose kernels may be counted.
//!
//! ```text
//! ready ─▶ wait at the gate ─▶ start ─▶ kernel ─▶ read ─▶ stop ─▶ done
//! ```
//!
//! A kernel that is not counted has no start, read or stop.

use crate::counting::{CountedKernel, CounterClient, QueueHandle, clients};
use crate::packet::Packet;
use crate::queue::{Queue, intercept};
use hsa_sys::hsa_amd_queue_intercept_packet_writer;
use rocprof_core::{exact_interest, interest};
use rocprof_os::transparently;
use rocprof_record::Op;
use rocprof_record::layout::gpu;
use std::ffi::c_void;

pub(super) const MOST_PACKETS_FOR_ONE: u64 = 7;

pub(super) unsafe extern "C" fn on_packets(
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
    let is_busy = |serialized: &QueueHandle| {
        queue.is_current()
            && transparently(|| active_client(serialized).is_some() || serialized.is_in_use())
                == Some(true)
    };
    let (Some(serialized), Some(interception), Some(writer)) =
        (queue.serialized.filter(is_busy), &queue.interception, writer)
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
        rewritten.extend(serialized.take_prologue().map(Packet::vendors));
        for packet in packets {
            let client = active_client(&serialized);
            if packet.is_kernel() && (client.is_some() || serialized.is_in_use()) {
                serialize_kernel(queue, serialized, client, packet, rewritten);
            } else {
                rewritten.push(queue.prepare(packet));
            }
        }
    });
}

/// Returns the client that is counting kernels on that queue's GPU now.
fn active_client(serialized: &QueueHandle) -> Option<&'static dyn CounterClient> {
    let contexts = exact_interest(Op::KERNEL);
    clients().find(|one| contexts.contains(one.context().index()) && one.covers(serialized.gpu))
}

/// Adds a kernel to `packets`, with the barriers and the counter packets around it.
fn serialize_kernel(
    queue: &Queue,
    serialized: QueueHandle,
    client: Option<&'static dyn CounterClient>,
    kernel: &Packet,
    packets: &mut Vec<Packet>,
) {
    let opened = queue.open_with_callbacks(interest(Op::KERNEL), kernel);
    let counted = client.zip(opened.as_ref()).and_then(|(client, opened)| {
        let slot = opened.record.slot();
        let is_wanted = opened.record.is_for(client.context());
        let request = is_wanted.then(|| client.choose(serialized.gpu, &opened.record))??;
        Some(CountedKernel { client, dispatch_id: slot.arg(gpu::SERIAL), request })
    });
    let signal = queue.launch_opened(opened, kernel);
    // Without a signal the record has been closed, and nobody would take the values.
    let counted = counted.filter(|_| signal.is_some());
    let running = signal.map_or(*kernel, |signal| kernel.with_completion_signal(signal));
    if let Some(signals) = serialized.enqueue(counted) {
        let program =
            counted.map(|counted| counted.request.program).filter(|it| !it.samples.is_empty());
        let progress = Packet::barrier(None, Some(signals.progress));
        packets.extend([progress, Packet::barrier(Some(signals.gate), None)]);
        packets.extend(program.map(|program| Packet::vendors(program.start)));
        packets.push(running.after_earlier_packets());
        packets.extend(program.iter().flat_map(|it| [it.read, it.stop]).map(Packet::vendors));
        packets.push(progress);
    } else {
        packets.push(running);
    }
}
