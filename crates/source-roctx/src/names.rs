//! The names that a program gives to its threads and devices.

use crate::message::Message;
use rocprof_core::Thread;
use rocprof_record::definition::{Label, ThreadName};

/// Records the name of the calling thread.
pub fn name_thread(name: Message) {
    Thread::with_own(|thread| {
        let name = name.intern(thread)?;
        thread.define(ThreadName { tid: thread.tid(), name, given: true });
        Some(())
    });
}

/// Records the name of a device, an agent or a stream. `subject` is one of [`Label`]'s constants.
pub fn label(subject: u64, handle: u64, name: Message) {
    Thread::with_own(|thread| {
        let name = name.intern(thread)?;
        thread.define(Label { subject, handle, name });
        Some(())
    });
}
