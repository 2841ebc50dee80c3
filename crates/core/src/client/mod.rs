//! How events reach a client's code: on their own thread, through a [`Listener`], or later, through
//! a [`Buffer`] on a [`CallbackThread`].

mod buffer;
mod callback_thread;
mod listener;
#[cfg(test)]
mod model;
mod notification;
mod route;
mod sync;

pub use buffer::{Buffer, BufferSettings, Delivery};
pub(crate) use buffer::{Filling, start_callback_threads, take_requested_flushes};
pub use callback_thread::CallbackThread;
pub(crate) use callback_thread::wake_callback_threads;
pub(crate) use listener::Enlisted;
pub use listener::{Callback, CorrelationIds, ExternalIdRequest, Listener, RequestCallback};
pub use notification::Notification;
pub use route::{Route, Routed, Series};

use crate::process::Process;
use crate::{Context, Thread, drain, thread};
use rocprof_os::List;
use rocprof_os::{has_thread_hooks, wait_until, warn};
use rocprof_record::ContextSet;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

const GPU_TIMEOUT: Duration = Duration::from_secs(2);
const CALLBACK_TIMEOUT: Duration = Duration::from_secs(3);

/// The contexts and buffers that belong together, and end together.
#[derive(Default)]
pub struct Client {
    contexts: AtomicU32,
    buffers: List<Buffer>,
    /// Its own, so that another client's slow callback does not hold it up.
    thread: CallbackThread,
}

impl Client {
    /// To be called when clients have been initialized. If one has thread hooks, our threads start
    /// now. At a later event, the program might hold a lock that a hook takes.
    pub fn start_threads() {
        if has_thread_hooks() && Thread::with_own(|_| ()).is_some() {
            start_callback_threads();
        }
    }

    /// `None` if the process has no context left.
    pub fn create_context(&self) -> Option<Context> {
        Context::create().inspect(|context| _ = self.contexts.fetch_or(context.as_set().0, SeqCst))
    }

    pub fn create_buffer(
        &'static self,
        settings: BufferSettings,
        callback: impl Fn(Delivery) + Send + Sync + 'static,
    ) -> &'static Buffer {
        self.buffers.push(Buffer::new(self, settings, Box::new(callback))).enlist()
    }

    pub fn default_thread(&'static self) -> &'static CallbackThread {
        &self.thread
    }

    pub fn contexts(&self) -> ContextSet {
        ContextSet(self.contexts.load(SeqCst))
    }

    /// How many of its records were dropped in this process, on their way or at a buffer.
    pub fn dropped(&self) -> u64 {
        let on_their_way =
            self.contexts().indices().map(|index| Context(index).losses().undelivered());
        on_their_way.chain(self.buffers.iter().map(Buffer::dropped)).sum()
    }

    /// The first step of its end: stops its contexts, waits a bounded time for their GPU work,
    /// and delivers what there is.
    pub fn stop_and_flush(&self) {
        callback_thread::leave_delivery();
        self.contexts().indices().for_each(|index| Context(index).stop());
        wait_until(GPU_TIMEOUT, || {
            drain::flush();
            !Process::current().is_some_and(|process| process.storage.has_gpu_work(self.contexts()))
        });
        self.buffers.iter().for_each(|buffer| _ = buffer.flush());
    }

    /// The second: afterwards none of its code runs, and each ID that it saw has retired.
    pub fn close(&self) {
        self.close_contexts(self.contexts());
        self.buffers.iter().for_each(|buffer| _ = buffer.flush());
        self.buffers.iter().for_each(Buffer::close);
    }

    /// Ends some of its contexts for good. Their last records are left in their buffers.
    pub fn close_contexts(&self, contexts: ContextSet) {
        contexts.indices().for_each(|index| Context(index).close());
        listener::silence(contexts);
        if !wait_until(CALLBACK_TIMEOUT, || !thread::is_called_elsewhere(contexts)) {
            warn("a client's callback does not return; the client ends all the same");
        }
        drain::cut_off(contexts);
    }
}
