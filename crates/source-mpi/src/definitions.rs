//! Stores the definitions to which records refer. While tracing is paused from the start, the
//! process has no trace yet, and they wait for its first event.

use rocprof_core::Thread;
use rocprof_os::{PerProcess, lock};
use rocprof_record::definition::Text;
use rocprof_record::{Definition, TextId, TextRole};
use std::sync::Mutex;

enum Waiting {
    Name(Vec<u8>),
    Definition(Definition),
}

/// A forked child is no rank, so it inherits none of these.
static WAITING: PerProcess<Mutex<Vec<Waiting>>> = PerProcess::new();

fn store(waiting: Waiting) {
    lock(WAITING.get()).push(waiting);
    Thread::describe_now(write_waiting);
}

pub(crate) fn define(definition: impl Into<Definition>) {
    store(Waiting::Definition(definition.into()));
}

/// Stores a name, and returns its ID.
pub(crate) fn name(name: &[u8]) -> TextId {
    store(Waiting::Name(name.to_vec()));
    Text::new(name, TextRole::Symbol).id
}

pub(crate) fn write_waiting(thread: &mut Thread) {
    let Some(list) = WAITING.peek() else { return };
    let all = std::mem::take(&mut *lock(list));
    for waiting in all {
        match waiting {
            Waiting::Name(name) => _ = thread.symbol(&name),
            Waiting::Definition(definition) => thread.define(definition),
        }
    }
}
