//! Records a call of any HIP function, with or without plugins' callbacks.

use crate::arguments;
use crate::payload::{Payload, TextArgument, into_args, put_first, wants_arguments};
use crate::signature::Signature;
use rocprof_core::StackKind::Calls;
use rocprof_core::{Call, CallbackEvent, Callee, Event, SharedPayload, Thread};
use rocprof_core::{has_callbacks, interest};
use rocprof_os::transparently;
use rocprof_record::definition::Described;
use rocprof_record::{ContextSet, HipFunction, StackId};
use std::ptr::with_exposed_provenance;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether this process's trace has the description of each function's fields.
static IS_DESCRIBED: [AtomicBool; HipFunction::ALL.len()] = [const { AtomicBool::new(false) }; _];

/// Forgets which functions are described, since a forked child has a trace of its own.
pub(crate) fn forked() {
    IS_DESCRIBED.iter().for_each(|flag| flag.store(false, Relaxed));
}

/// Opens a call's record. It has the stack from the start, so that a call which hangs shows it.
#[inline(always)]
pub(crate) fn begin(
    function: HipFunction,
    contexts: ContextSet,
    stack: Option<StackId>,
) -> Option<Call> {
    match stack {
        Some(stack) => Call::begin_with_stack(function.op(), contexts, stack),
        None => Call::begin(function.op(), contexts),
    }
}

/// Makes a call, and records it for the contexts that want it.
///
/// # Safety
/// The payload has the call's parameters, and the callee puts its result there.
#[inline(always)]
pub(crate) unsafe fn record(function: HipFunction, payload: *mut Payload, mut callee: Callee) {
    let contexts = interest(function.op());
    if contexts.is_empty() {
        return callee.call();
    }
    // SAFETY: the caller's promise.
    unsafe { record_for(function, contexts, payload, callee) }
}

#[inline(never)]
unsafe fn record_for(
    function: HipFunction,
    contexts: ContextSet,
    payload: *mut Payload,
    mut callee: Callee,
) {
    let (op, has_arguments) = (function.op(), wants_arguments(contexts));
    // SAFETY: these are the payload's own fields, and a string parameter is one or null.
    let text = unsafe {
        (&raw mut (*payload).size).write(size_of::<Payload>() as u64);
        Payload::set_result(payload, ());
        let word = Signature::of(function).text.filter(|_| has_arguments);
        word.map(|word| {
            TextArgument::new(
                with_exposed_provenance(Payload::word(payload, word) as usize),
                contexts,
            )
        })
    };
    let stack = Signature::of(function).has_stack().then(rocprof_stacks::current);
    // SAFETY: it is called once the call has returned.
    let args = || unsafe {
        let rest = into_args(function, has_arguments, payload, text);
        stack.map_or(rest, |stack| put_first(stack.0, payload, rest.len()))
    };
    if !has_callbacks(op, contexts) {
        if !is_described(function) {
            Thread::with_own(|thread| describe(thread, function));
        }
        let call = begin(function, contexts, stack);
        callee.call();
        return call.map_or((), |call| call.end_with_any(args()));
    }
    let describe = move |thread: &mut Thread, keeping: ContextSet| {
        if !keeping.is_empty() && !is_described(function) {
            describe(thread, function);
        }
        (Event::new(op, keeping, []), 0)
    };
    // SAFETY: it is the payload of a HIP call, and outlives the callbacks.
    let shared = unsafe { SharedPayload::new(payload) };
    let Some(callbacks) = CallbackEvent::open(op, Calls, contexts, (shared, None), describe) else {
        return callee.call();
    };
    Call::make_with_callbacks(op, shared, callee);
    callbacks.close_with(Calls, shared, args);
}

#[inline(always)]
pub(crate) fn is_described(function: HipFunction) -> bool {
    IS_DESCRIBED[function as usize].load(Relaxed)
}

#[cold]
#[inline(never)]
fn describe(thread: &mut Thread, function: HipFunction) {
    transparently(|| {
        let json = thread.symbol(arguments::describe(function).to_json().as_bytes());
        thread.define(Described { json });
    });
    IS_DESCRIBED[function as usize].store(true, Relaxed);
}
