//! Reports OpenMP's callbacks to clients: each as an event of its own, or a begin and an end as one
//! *pair*.

use crate::abi::{endpoint, sync, work};
use rocprof_core::{CallbackEvent, Event, Listener, Payload, Slot, StackKind, Thread};
use rocprof_core::{clock, has_callbacks, interest};
use rocprof_os::fast_local;
use rocprof_record::{ContextSet, Header, Op};
use rocprof_sdk_sys::*;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const WORK: Op = Op::ompt_callback(ROCPROFILER_OMPT_ID_work);
const SYNC_REGION: Op = Op::ompt_callback(ROCPROFILER_OMPT_ID_sync_region);

static TRACER_HAS_SCOPES: AtomicBool = AtomicBool::new(false);

// How many pairs are open on this thread.
fast_local!(fn open_pairs() -> &Cell<u32>);

pub(crate) fn forked() {
    open_pairs().set(0);
}

/// Keeps pairs off the tracer's stack, and out of its ancestors. Call it before the first event.
pub(crate) fn use_detached_scopes() {
    TRACER_HAS_SCOPES.store(true, Relaxed);
}

#[inline(always)]
fn host_stack() -> StackKind {
    if TRACER_HAS_SCOPES.load(Relaxed) { StackKind::DetachedScopes } else { StackKind::Scopes }
}

pub(super) type PayloadStorage = MaybeUninit<rocprofiler_callback_tracing_ompt_data_t>;

/// Builds a callback's arguments for each listener, with that client's own `ompt_data_t`s.
#[derive(Clone, Copy)]
pub(super) struct ToolPayload<'storage, F> {
    payload: *mut rocprofiler_callback_tracing_ompt_data_t,
    args_for: F,
    storage: PhantomData<&'storage PayloadStorage>,
}

impl<'storage, A, F: Fn(usize) -> A> ToolPayload<'storage, F> {
    /// Returns the payload. `A` has the callback's parameters in order, as the ABI's union does.
    #[inline(always)]
    pub(super) fn new(storage: &'storage mut PayloadStorage, args_for: F) -> Self {
        const { assert!(size_of::<A>() <= size_of::<rocprofiler_ompt_args_t>()) };
        Self { payload: storage.as_mut_ptr(), args_for, storage: PhantomData }
    }
}

// SAFETY: the address is that of the ABI's payload for OpenMP, with the arguments filled in.
unsafe impl<A, F: Fn(usize) -> A> Payload for ToolPayload<'_, F> {
    #[inline(always)]
    fn address_for(&mut self, listener: &Listener) -> *mut c_void {
        // SAFETY: the storage lasts, and `new` has checked that the arguments fit.
        unsafe {
            (*self.payload).size = size_of::<PayloadStorage>() as u64;
            (&raw mut (*self.payload).args)
                .cast::<A>()
                .write((self.args_for)(listener.client_index));
        }
        self.payload.cast()
    }
}

#[inline(always)]
pub(super) fn instant<const MAY_LISTEN: bool>(op: Op, payload: impl Payload) {
    let contexts = interest(op);
    if MAY_LISTEN && has_callbacks(op, contexts) {
        CallbackEvent::instant(op, host_stack(), contexts, payload);
    } else if !contexts.is_empty() {
        Thread::with(contexts, |thread, contexts| {
            let (now, correlation) = (clock::now(), thread.correlation_on(host_stack()));
            thread.span(Event::new(op, contexts, []), correlation, now, now);
        });
    }
}

/// Describes one end of a pair, with what distinguishes it from other pairs of its operation.
#[derive(Clone, Copy)]
pub(super) struct Pair<const N: usize> {
    pub(super) endpoint: c_int,
    pub(super) kind: u8,
    /// The address of its task's `ompt_data_t`, or zero for any.
    pub(super) task: usize,
    /// The record's arguments. A pair that has some is a call, whose ID its GPU work shares.
    pub(super) args: [u64; N],
}

/// Holds a pair with its operation. Each stack gets code of its own, with fixed offsets.
#[derive(Clone, Copy)]
struct StackedPair<const N: usize, const IS_DETACHED: bool> {
    pair: Pair<N>,
    op: Op,
}

impl<const N: usize> Pair<N> {
    #[inline(always)]
    pub(super) fn begins_call(self) -> bool {
        N != 0 && self.endpoint & endpoint::BEGIN != 0
    }

    #[inline(always)]
    pub(super) fn report<const MAY_LISTEN: bool>(self, op: Op, payload: impl Payload + Copy) {
        let contexts = interest(op);
        // Inside a pair every pair goes on the stack, so that an end finds its own beginning. A
        // call does not: none nests in another of its kind, and GPU work would share an ID that has
        // no record.
        if contexts.is_empty() && (open_pairs().get() == 0 || self.begins_call()) {
            return;
        }
        if N == 0 && TRACER_HAS_SCOPES.load(Relaxed) {
            StackedPair::<N, true> { pair: self, op }.report::<MAY_LISTEN>(contexts, payload);
        } else {
            StackedPair::<N, false> { pair: self, op }.report::<MAY_LISTEN>(contexts, payload);
        }
    }
}

impl<const N: usize, const IS_DETACHED: bool> StackedPair<N, IS_DETACHED> {
    const STACK: StackKind = match (N, IS_DETACHED) {
        (1.., _) => StackKind::Calls,
        (_, true) => StackKind::DetachedScopes,
        _ => StackKind::Scopes,
    };

    #[inline(always)]
    fn report<const MAY_LISTEN: bool>(self, contexts: ContextSet, payload: impl Payload + Copy) {
        if self.pair.endpoint & endpoint::BEGIN != 0 {
            let has_listeners = MAY_LISTEN && has_callbacks(self.op, contexts);
            let is_open = if has_listeners {
                self.begin_with_callbacks(contexts, payload)
            } else {
                self.begin(contexts, payload)
            };
            open_pairs().update(|count| count + u32::from(is_open));
        }
        if self.pair.endpoint & endpoint::END != 0 && open_pairs().get() != 0 {
            let has_listeners = MAY_LISTEN && has_callbacks(self.op, ContextSet::ALL);
            if has_listeners { self.end_with_callbacks(payload) } else { self.end(payload) }
        }
    }

    /// Opens the pair's record. The unused payload's type gives each event a closure of its own,
    /// which the compiler then inlines.
    #[inline(always)]
    fn begin(self, contexts: ContextSet, _: impl Payload) -> bool {
        let begin = Thread::with(
            contexts,
            #[inline(always)]
            move |thread, contexts| {
                let event = self.event(thread, contexts);
                thread
                    .begin(Self::STACK, event)
                    .map(|slot| slot.set_source_data(self.pair.task as u64))
            },
        );
        begin.flatten().is_some()
    }

    #[inline(always)]
    fn begin_with_callbacks(self, contexts: ContextSet, payload: impl Payload) -> bool {
        let describe = move |thread: &mut Thread, recording| {
            (self.event(thread, recording), self.pair.task as u64)
        };
        CallbackEvent::open(self.op, Self::STACK, contexts, (payload, None), describe).is_some()
    }

    #[inline(always)]
    fn event(self, thread: &mut Thread, contexts: ContextSet) -> Event<N> {
        // A `single` that GCC compiled has no end. The next such construct or barrier supplies it.
        let ends_single = match self.op {
            WORK => self.pair.kind != work::TASKLOOP,
            SYNC_REGION => {
                !matches!(self.pair.kind, sync::TASKWAIT | sync::TASKGROUP | sync::REDUCTION)
            }
            _ => false,
        };
        let is_single = |top: Header| top.op() == WORK && top.variant() == work::SINGLE_EXECUTOR;
        if ends_single && is_single(thread.stack(Self::STACK).top().header()) {
            end_top(thread, Self::STACK);
        }
        Event::new(self.op, contexts, self.pair.args).variant(self.pair.kind)
    }

    /// Brings the pair's beginning to the top of the stack. Returns false if that was on another
    /// thread, or was not seen.
    #[inline(always)]
    fn unwind_to_begin(self, thread: &mut Thread) -> bool {
        let (op, task) = (self.op, self.pair.task);
        is_beginning(thread.stack(Self::STACK).top(), op, task)
            || end_nested_pairs(thread, Self::STACK, op, task)
    }

    #[inline(always)]
    fn end(self, _: impl Payload) {
        Thread::with_own(
            #[inline(always)]
            move |thread| {
                if self.unwind_to_begin(thread) {
                    open_pairs().update(|count| count.wrapping_sub(1));
                    thread.end::<N>(Self::STACK, clock::now());
                }
            },
        );
    }

    #[inline(always)]
    fn end_with_callbacks(self, payload: impl Payload) {
        let resumed = Thread::with_own(
            #[inline(always)]
            move |thread| {
                self.unwind_to_begin(thread)
                    .then(|| CallbackEvent::resume(self.op, thread, Self::STACK).0)
            },
        );
        if let Some(callbacks) = resumed.flatten() {
            open_pairs().update(|count| count.wrapping_sub(1));
            callbacks.close::<N>(Self::STACK, payload, |_| ());
        }
    }
}

#[inline(always)]
fn is_beginning(slot: &Slot, op: Op, task: usize) -> bool {
    slot.header().op() == op && (task == 0 || slot.source_data() == task as u64)
}

#[cold]
#[inline(never)]
fn end_nested_pairs(thread: &mut Thread, stack: StackKind, op: Op, task: usize) -> bool {
    let inside =
        thread.stack(stack).open().iter().rev().position(|slot| is_beginning(slot, op, task));
    let Some(count) = inside else { return false };
    for _ in 0..count {
        end_top(thread, stack);
    }
    true
}

#[cold]
fn end_top(thread: &mut Thread, stack: StackKind) {
    open_pairs().update(|count| count.saturating_sub(1));
    thread.end_any(stack, clock::now());
}

/// Returns the device of the target region that this thread is in, or -1.
pub(super) fn current_device() -> u64 {
    let target = Op::ompt_callback(ROCPROFILER_OMPT_ID_target_emi);
    let of_region = |thread: &mut Thread| {
        let region = thread
            .stack(StackKind::Calls)
            .open()
            .iter()
            .rfind(|slot| slot.header().op() == target)?;
        Some(region.arg(0) >> 32)
    };
    let device = if open_pairs().get() == 0 { None } else { Thread::with_own(of_region).flatten() };
    device.unwrap_or(u64::MAX)
}
