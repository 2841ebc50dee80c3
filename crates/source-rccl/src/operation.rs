//! An operation is a collective, a send or a receive that the program has asked for. It gets its
//! record when its kernel is launched, or when it turns out that we will see none.

use crate::communicators::Communicator;
use crate::functions::Pointer;
use rocprof_core::{Event, Thread, interest};
use rocprof_record::{CommunicationArgs, ContextSet, CorrelationId, Op};
use std::sync::atomic::Ordering::Relaxed;

const WORDS: usize = CommunicationArgs::WORDS + 2;

#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub(crate) args: CommunicationArgs,
    pub(crate) handle: Pointer,
    pub(crate) communicator: &'static Communicator,
    /// The ID of the call that asked for it, if that call has a record.
    pub(crate) call: CorrelationId,
    /// The number of the capture that takes it into a graph, or zero if it runs now.
    pub(crate) capture: u32,
    /// Whether it still has to be recorded or captured.
    pub(crate) is_waiting: bool,
}

impl Operation {
    /// Gives the operation the next number of its sequence.
    #[inline(always)]
    pub(crate) fn number(&mut self) {
        self.args.sequence = self.communicator.counter_of(&self.args).map_or(0, |counter| {
            let sequence = counter.load(Relaxed) + 1;
            counter.store(sequence, Relaxed);
            sequence
        });
    }

    /// Takes back an operation that RCCL has refused. The other ranks may not have asked for it, so
    /// it must not use up a number.
    #[cold]
    pub(crate) fn withdraw(&mut self) {
        let counter = self.communicator.counter_of(&self.args).filter(|_| self.args.sequence != 0);
        counter.inspect(|counter| counter.store(counter.load(Relaxed).saturating_sub(1), Relaxed));
        (self.args.sequence, self.is_waiting) = (0, false);
    }

    /// Returns whether RCCL is done with the operation when its call returns, even in a group or on
    /// a nonblocking communicator. That holds for a collective with no data or no other rank.
    #[inline(always)]
    pub(crate) fn is_trivial(&self) -> bool {
        let CommunicationArgs { operation, bytes, size, sizes_vary, .. } = self.args;
        operation.is_collective() && (size == 1 || bytes == 0 && !sizes_vary)
    }

    /// Returns the operation's record, and stops it waiting.
    #[inline(always)]
    pub(crate) fn take_event(&mut self, contexts: ContextSet, dispatch_id: u64) -> Event<WORDS> {
        let mut args = [0; WORDS];
        args[..CommunicationArgs::WORDS].copy_from_slice(&self.args.pack());
        args[CommunicationArgs::WORDS..].copy_from_slice(&[dispatch_id, self.call.0]);
        self.is_waiting = false;
        Event::new(Op::RCCL_OPERATION, contexts, args)
    }

    /// Records the operation with no kernel.
    #[inline(never)]
    pub(crate) fn record_alone(&mut self) {
        let event = self.take_event(interest(Op::RCCL_OPERATION), 0);
        if !event.contexts.is_empty() {
            Thread::with(event.contexts, |thread, contexts| {
                thread.instant(Event { contexts, ..event })
            });
        }
    }
}

/// Returns whether an operation that is launched now gets the ID of its kernel.
#[inline(always)]
pub(crate) fn are_kernels_traced() -> bool {
    interest(Op::RCCL_OPERATION).intersects(interest(Op::KERNEL))
}

/// Returns whether the operations are those of more than one handle.
pub(crate) fn are_mixed(operations: &[Operation]) -> bool {
    operations.windows(2).any(|pair| pair[0].handle != pair[1].handle)
}
