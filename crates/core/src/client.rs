//! A client, such as a plugin, owns contexts and buffers that end together.
//!
//! A client ends in two steps: [`Client::stop_and_flush`], and then [`Client::close`].

use crate::buffers::{self, Buffer, BufferOwner, BufferSettings, CallbackThread, Delivery};
use crate::context::Context;
use crate::exact_set::ExactSet;
use crate::thread::{self, Process, Thread};
use crate::{callbacks, drain, interest, loss};
use rocprof_os::{has_thread_hooks, wait_until, warn};
use rocprof_record::Op;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// How long a client that ends waits for its kernels and copies.
const GPU_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a client that ends waits for its callbacks on other threads.
const CALLBACK_TIMEOUT: Duration = Duration::from_secs(3);

/// Owns contexts and buffers that end together.
#[derive(Default)]
pub struct Client {
    owned: BufferOwner,
    has_awaited_gpu: AtomicBool,
}

impl Client {
    /// Starts the library's threads at once if a client has thread hooks. Call it when the clients
    /// have been initialized.
    ///
    /// At a later event, the program might hold a lock that a hook takes.
    pub fn start_threads() {
        // A process that has had an event on standby has no drain thread yet.
        if !interest::on_standby().is_empty() {
            drain::start_thread();
        }
        if has_thread_hooks() && Thread::with_own(|_| ()).is_some() {
            buffers::start_callback_threads();
        }
    }

    /// Returns a new context of this client's, or `None` if the process has none left.
    pub fn create_context(&'static self) -> Option<Context> {
        let context = Context::create()?;
        self.owned.contexts.insert(context.alone());
        thread::set_owner(context.index(), &self.owned.contexts);
        Some(context)
    }

    /// Returns a new buffer, whose records go to `callback` on the client's own thread.
    pub fn create_buffer(
        &'static self,
        settings: BufferSettings,
        callback: impl Fn(Delivery) + Send + Sync + 'static,
    ) -> &'static Buffer {
        self.owned.buffers.push(Buffer::new(&self.owned, settings, Box::new(callback))).register()
    }

    /// Returns the thread that delivers the client's buffers, unless they are assigned another.
    pub fn default_thread(&'static self) -> &'static CallbackThread {
        &self.owned.thread
    }

    /// Returns all of the client's contexts.
    pub fn contexts(&self) -> ExactSet {
        self.owned.contexts.load()
    }

    /// Returns how many of the client's records were dropped in this process, before the drain or
    /// at a buffer.
    pub fn dropped(&self) -> u64 {
        let at_buffers: u64 = self.owned.buffers.iter().map(Buffer::dropped).sum();
        loss::undelivered(self.contexts().as_set()) + at_buffers
    }

    /// Stops the client's contexts, waits a bounded time for their GPU work, and delivers their
    /// records. This is the first step of its end.
    pub fn stop_and_flush(&self) {
        for index in self.contexts().indices() {
            Context::at(index).stop();
        }
        self.finish_gpu_work();
    }

    /// Makes the client miss all later kernels and copies, and delivers its records. The first call
    /// waits a bounded time for the work that is in flight.
    pub fn finish_gpu_work(&self) {
        buffers::leave_delivery();
        if !self.has_awaited_gpu.swap(true, SeqCst) {
            for op in (0..Op::COUNT as u16).map(Op).filter(|op| op.runs_on_gpu()) {
                self.contexts().indices().for_each(|it| interest::deselect(ExactSet::only(it), op));
            }
            return self.flush_with_gpu_work();
        }
        self.flush_buffers();
    }

    /// Waits a bounded time for the client's kernels and copies, and delivers its records.
    pub fn flush_with_gpu_work(&self) {
        let contexts = self.contexts().as_set();
        wait_until(GPU_TIMEOUT, || {
            drain::flush();
            !Process::current().is_some_and(|process| process.storage.has_gpu_work(contexts))
        });
        self.flush_buffers();
    }

    /// Ends the client. Afterwards none of its code runs, and each ID that it saw has retired.
    pub fn close(&self) {
        self.close_contexts(self.contexts());
        self.flush_buffers();
        for buffer in self.owned.buffers.iter() {
            buffer.close();
        }
    }

    /// Closes some of the client's contexts permanently. Their last records are left in their
    /// buffers.
    pub fn close_contexts(&self, contexts: ExactSet) {
        for index in contexts.indices() {
            interest::close(ExactSet::only(index));
        }
        callbacks::close_listeners(contexts);
        if !wait_until(CALLBACK_TIMEOUT, || !callbacks::is_called_elsewhere(contexts.as_set())) {
            warn("a client's callback does not return; the client ends all the same");
        }
        drain::cut_off(contexts);
    }

    /// Delivers all that the client's contexts have recorded so far.
    pub fn flush_buffers(&self) {
        for buffer in self.owned.buffers.iter() {
            buffer.flush();
        }
    }
}

impl Buffer {
    /// Waits until all that was recorded before has been delivered. Returns false if the client
    /// stalls first.
    ///
    /// An internal thread must not wait for the drain, so there it only asks for the delivery.
    pub fn flush(&'static self) -> bool {
        if rocprof_os::is_internal_thread() {
            self.request_flush();
            return true;
        }
        drain::flush();
        self.deliver_all()
    }
}
