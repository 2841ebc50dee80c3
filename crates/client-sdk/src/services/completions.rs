//! Runs the callbacks for GPU work that has finished. The drain finds that work but must not run
//! them itself, so they go through a buffer of their own, which is delivered after every record.

use crate::buffers::TIMEOUT;
use crate::contexts::Context;
use rocprof_core::{
    Buffer, BufferSettings, CorrelationIds, Delivery, Listener, Phase, Route, Routed, WhenFull,
};
use rocprof_record::{ClientData, Op, Tid};
use rocprof_sdk_sys::*;
use rocprof_source_hsa::{Interval, payloads};
use std::sync::OnceLock;

const BYTES: usize = 128 << 10;

#[derive(Default)]
pub(crate) struct Completions(OnceLock<&'static Buffer>);

#[derive(Clone, Copy)]
struct Completion {
    listener: &'static Listener,
    /// The thread that began the work.
    thread: Tid,
    id: u64,
    ancestor: u64,
    client_data: ClientData,
    work: Work,
}

#[derive(Clone, Copy)]
enum Work {
    Kernel(rocprofiler_callback_tracing_kernel_dispatch_data_t),
    Copy(rocprofiler_callback_tracing_memory_copy_data_t),
}

impl Completions {
    pub(super) fn subscribe(&self, context: &'static Context, listener: Listener, op: Op) {
        let settings = BufferSettings {
            bytes: BYTES,
            watermark_bytes: 0,
            when_full: WhenFull::Wait,
            timeout: TIMEOUT,
        };
        let buffer = self.0.get_or_init(|| context.client.core.create_buffer(settings, deliver));
        let listener: &'static Listener = Box::leak(Box::new(listener));
        let encode = move |&Routed { record, start, end, client_data }: &Routed| Completion {
            listener,
            thread: record.tid(),
            id: record.id().0,
            ancestor: record.ancestor().0,
            client_data,
            work: match op {
                Op::KERNEL => {
                    Work::Kernel(payloads::dispatch(record.args(), Interval { start, end }))
                }
                _ => Work::Copy(payloads::copy(record.args(), Interval { start, end })),
            },
        };
        Route::new(context.core, buffer, encode).add(op);
    }

    pub(crate) fn flush(&self) {
        if let Some(buffer) = self.0.get() {
            buffer.flush();
        }
    }

    pub(crate) fn close(&self) {
        self.flush();
        if let Some(buffer) = self.0.get() {
            buffer.close();
        }
    }
}

fn deliver(delivery: Delivery) {
    // SAFETY: the buffer's routes make nothing else.
    let completions: &mut [Completion] = unsafe {
        std::slice::from_raw_parts_mut(delivery.words.as_mut_ptr().cast(), delivery.records)
    };
    for Completion { listener, thread, id, ancestor, client_data, work } in completions {
        // The client may finalize itself inside one of these callbacks.
        if delivery.buffer.is_closed() {
            return;
        }
        let (phase, payload) = match work {
            Work::Kernel(payload) => (Phase::Only, std::ptr::from_mut(payload).cast()),
            Work::Copy(payload) => (Phase::Exit, std::ptr::from_mut(payload).cast()),
        };
        // SAFETY: the payload is that of the listener's kind.
        unsafe {
            listener.call(
                *thread,
                CorrelationIds {
                    internal: *id,
                    external: client_data.external,
                    ancestor: *ancestor,
                },
                phase,
                payload,
                &mut client_data.user_data,
            )
        };
    }
}
