//! A moment with a name.

use crate::Message;
use rocprof_core::{
    CallbackEvent, ClientDataStorage, FastPath, Phase, SharedPayload, Thread, has_callbacks,
    interest,
};
use rocprof_record::{ContextSet, Op};

#[inline(always)]
pub fn mark(message: Message) {
    #[inline(never)]
    extern "C-unwind" fn record(message: Message, contexts: u32) {
        let fast_path = |thread: &mut FastPath| {
            thread.instant(message.known_event(Op::MARK, thread, ContextSet(contexts))?)
        };
        if Thread::if_fast_path(fast_path).is_none() {
            the_long_way(message, contexts);
        }
    }

    #[inline(never)]
    extern "C-unwind" fn the_long_way(message: Message, contexts: u32) {
        Thread::with(ContextSet(contexts), |thread, contexts| {
            message.event(Op::MARK, thread, contexts).map(|event| thread.instant(event))
        });
    }

    #[inline(never)]
    extern "C-unwind" fn record_with_callbacks(message: Message, contexts: u32) {
        // The ABI has a mark as a range of no length.
        let (room, mut payload, mut event) =
            (&mut ClientDataStorage::new(), message.payload(), None);
        let identify = |thread: &mut Thread, keeping| {
            event = message.event(Op::MARK, thread, keeping);
            Some(thread.correlation())
        };
        if let Some((callbacks, _guard)) =
            CallbackEvent::begin(Op::MARK, ContextSet(contexts), room, identify)
        {
            // SAFETY: it is the payload of a mark, and outlives the callbacks.
            let shared = unsafe { SharedPayload::new(&raw mut payload) };
            callbacks.invoke(Phase::Enter, shared);
            let now = callbacks.now();
            callbacks.invoke(Phase::Exit, shared);
            event.inspect(|event| callbacks.record(event.args, now, now));
        }
    }

    match interest(Op::MARK) {
        ContextSet::NONE => {}
        contexts if has_callbacks(Op::MARK, contexts) => record_with_callbacks(message, contexts.0),
        contexts => record(message, contexts.0),
    }
}
