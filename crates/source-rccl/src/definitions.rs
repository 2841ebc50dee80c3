//! Stores the definitions of communicators. While tracing is paused from the start, the process has
//! no trace yet, and they wait for its first event.

use rocprof_core::Thread;
use rocprof_os::{PerProcess, lock};
use rocprof_record::definition::Communicator;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The tracer keeps each definition in memory, and a program may make communicators without end.
const MAX_DEFINITIONS: u32 = 1 << 16;

static DEFINED: AtomicU32 = AtomicU32::new(0);
/// A forked child cannot use its parent's communicators, so it inherits none of these.
static WAITING: PerProcess<Mutex<Vec<Communicator>>> = PerProcess::new();

pub(crate) fn define(communicator: Communicator) {
    if DEFINED.load(Relaxed) < MAX_DEFINITIONS {
        DEFINED.fetch_add(1, Relaxed);
        lock(WAITING.get()).push(communicator);
        Thread::describe_now(write_waiting);
    }
}

pub(crate) fn write_waiting(thread: &mut Thread) {
    let waiting = WAITING.peek().map(|list| std::mem::take(&mut *lock(list)));
    waiting.into_iter().flatten().for_each(|communicator| thread.define(communicator));
}
