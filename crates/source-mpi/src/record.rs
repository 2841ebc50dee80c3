//! Opens and closes the record of a call. The record has its arguments from the start, so that a
//! reader can tell what a hung rank is waiting for.

use crate::args::{Args, RANK, is_collective, operation_in};
use rocprof_core::StackKind::Calls;
use rocprof_core::{Event, Slot, Thread, clock, interest};
use rocprof_os::transparently;
use rocprof_record::definition::Described;
use rocprof_record::{CommunicationArgs, CommunicationOp, ContextSet, MpiFunction};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether this process's trace has the description of each function's fields.
static IS_DESCRIBED: [AtomicBool; MpiFunction::ALL.len()] = [const { AtomicBool::new(false) }; _];

/// Forgets which functions are described, since a forked child has a trace of its own.
pub(crate) fn forked() {
    let described = IS_DESCRIBED.iter().filter(|flag| flag.load(Relaxed));
    described.for_each(|flag| flag.store(false, Relaxed));
}

/// Makes sure that the trace has the description of a function's records.
pub(crate) fn describe(thread: &mut Thread, function: MpiFunction) {
    if !IS_DESCRIBED[function as usize].load(Relaxed) {
        transparently(|| {
            let json = thread.symbol(function.describe().to_json().as_bytes());
            thread.define(Described { json });
        });
        IS_DESCRIBED[function as usize].store(true, Relaxed);
    }
}

/// Returns whether a call is a collective or may wait for another rank. The others are where a
/// message's latency is spent, so they do without a stack.
#[inline(always)]
fn needs_stack(function: MpiFunction, args: &[u64]) -> bool {
    /// MPI libraries send a message of this size without waiting for its receiver.
    const SMALL_BYTES: u64 = 256;

    let CommunicationArgs { nonblocking, bytes, .. } = CommunicationArgs::unpack(args);
    match function {
        MpiFunction::MPI_Send => bytes > SMALL_BYTES,
        MpiFunction::MPI_Isend | MpiFunction::MPI_Irecv => false,
        _ if operation_in(args[RANK]) == CommunicationOp::OneSided as u8 => bytes == 0,
        _ => !nonblocking || is_collective(args[RANK]),
    }
}

/// Stands for the open record of a call, with `N` arguments, if any context wants the call.
pub(crate) struct Record<const N: usize>(Option<Open>);

/// Ends the thread's innermost call if the program's error handler throws.
struct Open;

impl Drop for Open {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        Thread::with_own(|thread| {
            thread.stack(Calls).top().set_variant(MpiFunction::FAILED);
            thread.end_any(Calls, clock::now());
        });
    }
}

impl<const N: usize> Record<N> {
    #[inline(always)]
    pub(crate) fn open(function: MpiFunction, mut args: [u64; N]) -> Self {
        #[cold]
        #[inline(never)]
        fn slow_path<const N: usize>(
            function: MpiFunction,
            contexts: ContextSet,
            args: [u64; N],
        ) -> Option<&'static Slot> {
            Thread::with(contexts, |thread, contexts| {
                (!contexts.is_empty()).then(|| describe(thread, function))?;
                thread.begin(Calls, Event::new(function.op(), contexts, args))
            })?
        }

        let contexts = interest(function.op());
        if contexts.is_empty() {
            return Self(None);
        }
        if needs_stack(function, &args) {
            args[N - 1] = rocprof_stacks::of_work(contexts).0;
        }
        let event = Event::new(function.op(), contexts, args);
        let is_open = IS_DESCRIBED[function as usize].load(Relaxed)
            && Thread::if_fast_path(|thread| thread.begin(Calls, event)).is_some()
            // Only this copy needs an address, so the fast path's words stay in registers.
            || slow_path::<N>(function, contexts, std::array::from_fn(|word| args[word])).is_some();
        Self(if is_open { Some(Open) } else { None })
    }

    /// Ends the record of a call that has returned this error code, and returns the code.
    #[inline(always)]
    pub(crate) fn close(self, result: i32) -> i32 {
        self.close_with(result, |_| ())
    }

    /// Does the same as [`Record::close`], after `revise` has changed the arguments of a call that
    /// succeeded. It may run twice.
    #[inline(always)]
    pub(crate) fn close_with(self, result: i32, revise: impl Fn(Revision) + Copy) -> i32 {
        #[cold]
        #[inline(never)]
        fn slow_path<const N: usize>(revise: impl Fn(Revision)) {
            Thread::with_own(|thread| {
                revise(Revision(thread.stack(Calls).top()));
                thread.end::<N>(Calls, clock::now());
            });
        }

        if let Some(open) = self.0.filter(|_| result == 0) {
            std::mem::forget(open);
            let is_closed = Thread::if_fast_path(|thread| {
                revise(Revision(thread.stack(Calls).top()));
                thread.end::<N>(Calls, thread.now())
            });
            if is_closed.is_none() {
                slow_path::<N>(revise);
            }
        }
        result
    }
}

/// Gives access to the arguments of a record that is about to end.
#[derive(Clone, Copy)]
pub(crate) struct Revision(&'static Slot);

impl Revision {
    /// Changes one word. It writes only a new value, since the wide loads that copy the slot would
    /// wait for a store.
    #[inline(always)]
    pub(crate) fn set(self, word: usize, value: u64) {
        if self.0.arg(word) != value {
            self.0.set_arg(word, value);
        }
    }

    #[inline(always)]
    pub(crate) fn set_all(self, args: Args) {
        args.0.into_iter().enumerate().for_each(|(word, value)| self.set(word, value));
    }
}
