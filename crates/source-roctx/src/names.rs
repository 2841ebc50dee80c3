//! The names that a program gives to its threads and devices.

use crate::Message;
use rocprof_core::Thread;
use rocprof_record::definition::{Label, ThreadName};

pub fn name_thread(name: Message) {
    Thread::with_own(|thread| {
        let name = name.intern(thread)?;
        thread.define(ThreadName { tid: thread.tid(), name, given: true });
        Some(())
    });
}

/// `subject` is one of [`Label`]'s constants.
pub fn label(subject: u64, handle: u64, name: Message) {
    Thread::with_own(|thread| {
        let name = name.intern(thread)?;
        thread.define(Label { subject, handle, name });
        Some(())
    });
}
