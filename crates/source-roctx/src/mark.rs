//! Marks: named events of no duration.

use crate::message::Message;
use rocprof_core::{
    CallbackEvent, ClientDataStorage, FastPath, Phase, SharedPayload, Thread, has_callbacks,
    interest,
};
use rocprof_record::{ContextSet, Op};

/// Records a mark.
#[inline(always)]
pub fn mark(message: Message) {
    #[inline(never)]
    extern "C-unwind" fn record(message: Message, contexts: u32) {
        let fast_path = |thread: &mut FastPath| {
            thread.instant(message.cached_event(Op::MARK, thread, ContextSet(contexts))?)
        };
        if Thread::if_fast_path(fast_path).is_none() {
            slow_path(message, contexts);
        }
    }

    #[inline(never)]
    extern "C-unwind" fn slow_path(message: Message, contexts: u32) {
        Thread::with(ContextSet(contexts), |thread, contexts| {
            message.event(Op::MARK, thread, contexts).map(|event| thread.instant(event))
        });
    }

    #[inline(never)]
    extern "C-unwind" fn record_with_callbacks(message: Message, contexts: u32) {
        // The ABI has a mark as a range of no length.
        let (storage, mut payload, mut event) =
            (&mut ClientDataStorage::new(), message.payload(), None);
        let identify = |thread: &mut Thread, recording| {
            event = message.event(Op::MARK, thread, recording);
            Some(thread.correlation())
        };
        if let Some((callbacks, _guard)) =
            CallbackEvent::begin(Op::MARK, ContextSet(contexts), storage, identify)
        {
            // SAFETY: it is the payload of a mark, and outlives the callbacks.
            let shared = unsafe { SharedPayload::new(&raw mut payload) };
            callbacks.invoke(Phase::Enter, shared);
            let now = callbacks.now();
            callbacks.invoke(Phase::Exit, shared);
            if let Some(event) = event {
                callbacks.record(event.args, now, now);
            }
        }
    }

    match interest(Op::MARK) {
        ContextSet::NONE => {}
        contexts if has_callbacks(Op::MARK, contexts) => record_with_callbacks(message, contexts.0),
        contexts => record(message, contexts.0),
    }
}
