//! The threads that run clients' buffer callbacks, so that the drain never does.

use super::Buffer;
use super::buffer::{FlushPoint, Half};
use super::sync::{Condvar, Mutex, MutexGuard, lock, spawn};
use crate::current_tid;
use crate::process::Process;
use rocprof_os::with_thread_hooks;
use rocprof_os::{List, PerProcess};
use rocprof_record::Tid;
use std::collections::VecDeque;
use std::sync::PoisonError;
use std::time::Duration;

/// How often a half that waits for another thread's deliveries looks again.
const RETRY: Duration = Duration::from_micros(100);

static USED: PerProcess<List<&'static Mailbox>> = PerProcess::new();

/// Delivers each of its buffers first in, first out. The thread itself starts and leaves with
/// the drain.
#[derive(Default)]
pub struct CallbackThread(PerProcess<Mailbox>);

#[derive(Default)]
struct Mailbox {
    queue: Mutex<Queue>,
    arrival: Condvar,
}

#[derive(Default)]
struct Queue {
    parcels: VecDeque<Batch>,
    is_served: bool,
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
        let mailbox = self.0.get();
        if !lock(&mailbox.queue).is_served {
            with_thread_hooks(|| mailbox.ensure_served(&mut lock(&mailbox.queue)));
        }
    }

    /// Gives the half back if there can be no thread. The caller holds locks, so a thread that is
    /// missing, as after the program's last one has left, is started without the hooks.
    pub(super) fn send(&self, buffer: &'static Buffer, half: Half) -> Result<(), Half> {
        let mailbox = self.0.get();
        let mut queue = lock(&mailbox.queue);
        if !mailbox.ensure_served(&mut queue) {
            return Err(half);
        }
        queue.parcels.push_back(Batch { buffer, half, prerequisites: None });
        mailbox.arrival.notify_one();
        Ok(())
    }
}

impl Mailbox {
    fn ensure_served(&'static self, queue: &mut Queue) -> bool {
        if !std::mem::replace(&mut queue.is_listed, true) {
            USED.get().push(self);
        }
        queue.is_served = queue.is_served || spawn(c"rocprof-client", || self.serve()).is_ok();
        queue.is_served
    }

    fn serve(&self) {
        let tid = current_tid();
        let mut deferred = 0;
        while let Some(mut parcel) = self.next(deferred) {
            let buffer = parcel.buffer;
            let prerequisites = parcel.prerequisites.get_or_insert_with(|| buffer.prerequisites());
            if !prerequisites.iter().all(FlushPoint::is_settled) {
                lock(&self.queue).parcels.push_back(parcel);
                deferred += 1;
                continue;
            }
            deferred = 0;
            lock(&self.queue).delivering = Some((tid, buffer));
            buffer.deliver(parcel.half);
            if lock(&self.queue).delivering.take_if(|delivering| delivering.0 == tid).is_none() {
                // Another thread has taken over.
                return;
            }
        }
    }

    /// `None` when it is time to leave. The last `deferred` parcels could not be delivered yet.
    fn next(&self, deferred: usize) -> Option<Batch> {
        let mut queue: MutexGuard<Queue> = lock(&self.queue);
        if (1..=deferred).contains(&queue.parcels.len()) {
            queue =
                self.arrival.wait_timeout(queue, RETRY).unwrap_or_else(PoisonError::into_inner).0;
        }
        while queue.parcels.is_empty() && may_get_more() {
            queue = self.arrival.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
        queue.is_served = !queue.parcels.is_empty();
        queue.parcels.pop_front()
    }
}

fn may_get_more() -> bool {
    Process::current()
        .is_some_and(|process| process.drain.has_app_threads() || process.drain.can_be_awaited())
}

fn mailboxes() -> impl Iterator<Item = &'static Mailbox> {
    USED.peek().into_iter().flat_map(List::iter).copied()
}

/// Lets them see that the program has no thread left.
pub(crate) fn wake_callback_threads() {
    for mailbox in mailboxes() {
        let _queue = lock(&mailbox.queue);
        mailbox.arrival.notify_one();
    }
}

/// For a client that ends, or calls `exit`, inside a buffer's callback. That buffer gets no more
/// meanwhile, a new thread delivers the others, and this one may wait for them like the program's.
pub(super) fn leave_delivery() {
    let tid = current_tid();
    for mailbox in mailboxes() {
        let mut queue = lock(&mailbox.queue);
        if let Some((_, buffer)) = queue.delivering.take_if(|delivering| delivering.0 == tid) {
            queue.is_served = false;
            mailbox.ensure_served(&mut queue);
            drop(queue);
            buffer.give_up();
            rocprof_os::set_internal_thread(false);
        }
    }
}
