//! The threads that run clients' buffer callbacks, so that the drain never does.

use super::Buffer;
use super::buffer::{FlushPoint, Half};
use super::sync::{Condvar, Mutex, MutexGuard, lock, spawn};
use crate::thread::current_tid;
use crate::wakeup;
use rocprof_os::{List, PerProcess, with_thread_hooks};
use rocprof_record::Tid;
use std::collections::VecDeque;
use std::sync::PoisonError;
use std::time::Duration;

/// How often a half that waits for another thread's deliveries is checked again.
const RETRY: Duration = Duration::from_micros(100);

static USED: PerProcess<List<&'static DeliveryQueue>> = PerProcess::new();

/// Delivers its buffers' halves, first in, first out. The thread itself starts and exits with the
/// drain.
#[derive(Default)]
pub struct CallbackThread(PerProcess<DeliveryQueue>);

#[derive(Default)]
struct DeliveryQueue {
    queue: Mutex<Queue>,
    arrival: Condvar,
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<Batch>,
    has_thread: bool,
    is_listed: bool,
    delivering: Option<(Tid, &'static Buffer)>,
}

struct Batch {
    buffer: &'static Buffer,
    half: Half,
    prerequisites: Option<Vec<FlushPoint>>,
}

impl CallbackThread {
    /// Starts the thread, unless it runs. The plugins' thread hooks run here, so the caller is a
    /// thread of the program's and holds no lock.
    pub(super) fn start(&self) {
        let deliveries = self.0.get();
        if !lock(&deliveries.queue).has_thread {
            with_thread_hooks(|| deliveries.ensure_thread(&mut lock(&deliveries.queue)));
        }
    }

    /// Queues a half for delivery, or gives it back if no thread can be started.
    ///
    /// The caller holds locks. So a thread that is missing, as after the program's last one has
    /// exited, is started without the hooks.
    pub(super) fn send(&self, buffer: &'static Buffer, half: Half) -> Result<(), Half> {
        let deliveries = self.0.get();
        let mut queue = lock(&deliveries.queue);
        if !deliveries.ensure_thread(&mut queue) {
            return Err(half);
        }
        queue.batches.push_back(Batch { buffer, half, prerequisites: None });
        deliveries.arrival.notify_one();
        Ok(())
    }
}

impl DeliveryQueue {
    fn ensure_thread(&'static self, queue: &mut Queue) -> bool {
        if !std::mem::replace(&mut queue.is_listed, true) {
            USED.get().push(self);
        }
        queue.has_thread = queue.has_thread || spawn(c"rocprof-client", || self.serve()).is_ok();
        queue.has_thread
    }

    fn serve(&self) {
        let tid = current_tid();
        let mut deferred = 0;
        while let Some(mut batch) = self.next(deferred) {
            let buffer = batch.buffer;
            let prerequisites = batch.prerequisites.get_or_insert_with(|| buffer.prerequisites());
            if !prerequisites.iter().all(FlushPoint::is_settled) {
                lock(&self.queue).batches.push_back(batch);
                deferred += 1;
                continue;
            }
            deferred = 0;
            lock(&self.queue).delivering = Some((tid, buffer));
            buffer.deliver(batch.half);
            if lock(&self.queue).delivering.take_if(|delivering| delivering.0 == tid).is_none() {
                // Another thread has taken over.
                return;
            }
        }
    }

    /// Waits for the next batch, or returns `None` when the thread is to exit. The last `deferred`
    /// batches could not be delivered yet.
    fn next(&self, deferred: usize) -> Option<Batch> {
        let mut queue: MutexGuard<Queue> = lock(&self.queue);
        if (1..=deferred).contains(&queue.batches.len()) {
            queue =
                self.arrival.wait_timeout(queue, RETRY).unwrap_or_else(PoisonError::into_inner).0;
        }
        while queue.batches.is_empty() && may_get_more() {
            queue = self.arrival.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
        queue.has_thread = !queue.batches.is_empty();
        queue.batches.pop_front()
    }
}

fn may_get_more() -> bool {
    wakeup::has_program_threads() || wakeup::is_drain_running()
}

fn delivery_queues() -> impl Iterator<Item = &'static DeliveryQueue> {
    USED.peek().into_iter().flat_map(List::iter).copied()
}

/// Wakes the callback threads, so that they see that the program has no thread left.
pub(crate) fn wake_callback_threads() {
    for deliveries in delivery_queues() {
        let _queue = lock(&deliveries.queue);
        deliveries.arrival.notify_one();
    }
}

/// Takes the calling thread out of its delivery, for a client that ends or calls `exit` inside a
/// buffer's callback.
///
/// That buffer gets no more meanwhile, a new thread delivers the others, and this thread may wait
/// for them as one of the program's would.
pub(crate) fn leave_delivery() {
    let tid = current_tid();
    for deliveries in delivery_queues() {
        let mut queue = lock(&deliveries.queue);
        if let Some((_, buffer)) = queue.delivering.take_if(|delivering| delivering.0 == tid) {
            queue.has_thread = false;
            deliveries.ensure_thread(&mut queue);
            drop(queue);
            buffer.abandon_delivery();
            rocprof_os::set_internal_thread(false);
        }
    }
}
