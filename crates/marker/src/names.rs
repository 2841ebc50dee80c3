//! The names that a program gives to its threads and devices.

use crate::Message;
use rocprof_core::Thread;
use rocprof_record::definition::{Label, ThreadName};
use rocprof_record::{ContextSet, TextRole};

pub fn name_thread(name: Message) {
    Thread::with(ContextSet::NONE, |thread, _| {
        let name = thread.intern(name.bytes(), TextRole::Message)?;
        thread.define(ThreadName { tid: thread.tid(), name, given: true });
        Some(())
    });
}

/// `subject` is one of [`Label`]'s constants.
pub fn label(subject: u64, handle: u64, name: Message) {
    Thread::with(ContextSet::NONE, |thread, _| {
        let name = thread.intern(name.bytes(), TextRole::Message)?;
        thread.define(Label { subject, handle, name });
        Some(())
    });
}
