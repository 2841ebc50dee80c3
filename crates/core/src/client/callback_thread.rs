//! The threads that run clients' code, so that the drain never does.

use super::Buffer;
use crate::PerProcess;
use crate::os::{self, lock};
use crate::process::Process;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

static STARTED: PerProcess<Mutex<Vec<&'static Mailbox>>> = PerProcess::new();

/// Delivers the halves of its buffers first in, first out. The thread itself starts at the first
/// delivery, and leaves with the program's last thread.
pub struct CallbackThread(PerProcess<Mailbox>);

#[derive(Default)]
struct Mailbox {
    queue: Mutex<Queue>,
    arrival: Condvar,
}

#[derive(Default)]
struct Queue {
    halves: VecDeque<(&'static Buffer, Vec<u64>)>,
    is_served: bool,
}

impl CallbackThread {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    /// Gives the words back if there can be no thread.
    pub(super) fn send(&self, buffer: &'static Buffer, words: Vec<u64>) -> Result<(), Vec<u64>> {
        let mailbox = self.0.get();
        let mut queue = lock(&mailbox.queue);
        if !queue.is_served {
            if os::spawn(c"rocprof-client", || mailbox.serve()).is_err() {
                return Err(words);
            }
            queue.is_served = true;
            lock(STARTED.get()).push(mailbox);
        }
        queue.halves.push_back((buffer, words));
        mailbox.arrival.notify_one();
        Ok(())
    }
}

impl Mailbox {
    fn serve(&self) {
        let mut queue = lock(&self.queue);
        loop {
            if let Some((buffer, words)) = queue.halves.pop_front() {
                drop(queue);
                buffer.deliver(words);
                queue = lock(&self.queue);
            } else if Process::current().is_some_and(|process| process.drain.has_app_threads()) {
                queue = self.arrival.wait(queue).unwrap_or_else(PoisonError::into_inner);
            } else {
                queue.is_served = false;
                return lock(STARTED.get()).retain(|&other| !std::ptr::eq(other, self));
            }
        }
    }
}

/// Lets them see that the program has no thread left.
pub(crate) fn wake_callback_threads() {
    let started = STARTED.peek().map(|started| lock(started).clone());
    for mailbox in started.into_iter().flatten() {
        let _queue = lock(&mailbox.queue);
        mailbox.arrival.notify_one();
    }
}
