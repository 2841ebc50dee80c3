//! A moment with a name.

use crate::Message;
use rocprof_core::{Hearing, Phase, Ready, SharedPayload, TagRoom, Thread, interest, is_attentive};
use rocprof_record::{ContextSet, Op};

#[inline(always)]
pub fn mark(message: Message) {
    #[inline(never)]
    extern "C-unwind" fn record(message: Message, contexts: u32) {
        let short_way = |thread: &mut Ready| {
            thread.instant(message.known_event(Op::MARK, thread, ContextSet(contexts))?)
        };
        if Thread::if_ready(short_way).is_none() {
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
    extern "C-unwind" fn record_aloud(message: Message, contexts: u32) {
        // The ABI has a mark as a range of no length.
        let (room, mut payload, mut event) = (&mut TagRoom::new(), message.payload(), None);
        let identify = |thread: &mut Thread, keeping| {
            event = message.event(Op::MARK, thread, keeping);
            Some(thread.lineage())
        };
        if let Some((hearing, _gate)) =
            Hearing::begin(Op::MARK, ContextSet(contexts), room, identify)
        {
            // SAFETY: it is the payload of a mark, and outlives the callbacks.
            let shared = unsafe { SharedPayload::new(&raw mut payload) };
            hearing.tell(Phase::Enter, shared);
            let now = hearing.now();
            hearing.tell(Phase::Exit, shared);
            event.inspect(|event| hearing.record(event.args, now, now));
        }
    }

    match interest(Op::MARK) {
        ContextSet::NONE => {}
        contexts if is_attentive(Op::MARK, contexts) => record_aloud(message, contexts.0),
        contexts => record(message, contexts.0),
    }
}
