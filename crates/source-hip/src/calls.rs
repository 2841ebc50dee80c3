//! The path that suits every traced call.

use crate::arguments::{self, PARAMETER_WORDS, RESULT_WORDS};
use crate::functions::Facts;
use crate::origins::{self, Role};
use rocprof_core::StackKind::Calls;
use rocprof_core::{Call, CallbackEvent, Callee, Context, Event, SharedPayload, Thread};
use rocprof_core::{has_callbacks, interest};
use rocprof_os::PerProcess;
use rocprof_os::{lock, transparently};
use rocprof_record::definition::Described;
use rocprof_record::{ContextSet, HipFunction, TextId, TextRole};
use rocprof_sdk_sys::rocprofiler_callback_tracing_hip_api_data_t;
use rustc_hash::FxHashSet;
use std::ffi::{CStr, c_char};
use std::ptr::with_exposed_provenance;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock};

static AT_FIRST_CALL: OnceLock<fn()> = OnceLock::new();
/// Not zero while that is still to run.
static AWAITS_FIRST_CALL: AtomicU32 = AtomicU32::new(0);

/// The contexts whose records have arguments. The trace has a string by its text ID, and a
/// client's buffer by the address of a copy.
static WITH_ARGUMENTS: AtomicU32 = AtomicU32::new(0);
static WITH_COPIES: AtomicU32 = AtomicU32::new(0);
static COPIES: PerProcess<Mutex<FxHashSet<&'static CStr>>> = PerProcess::new();

static IS_DESCRIBED: [AtomicBool; HipFunction::ALL.len()] = [const { AtomicBool::new(false) }; _];

/// Has `start` run before the program's first call, if HIP has yet to be attached.
pub fn at_first_call(start: fn()) {
    if AT_FIRST_CALL.set(start).is_ok() {
        AWAITS_FIRST_CALL.store(1, SeqCst);
    }
}

pub(crate) fn awaits_first_call() -> bool {
    AWAITS_FIRST_CALL.load(SeqCst) != 0
}

/// For a context that stores its records.
pub fn store_arguments(context: Context) {
    WITH_ARGUMENTS.fetch_or(context.as_set().0, SeqCst);
}

/// For a context that reads them with [`crate::recorded_call`].
pub fn keep_arguments(context: Context) {
    store_arguments(context);
    WITH_COPIES.fetch_or(context.as_set().0, SeqCst);
}

pub(crate) fn forked() {
    IS_DESCRIBED.iter().for_each(|flag| flag.store(false, Relaxed));
}

/// What listeners see. Afterwards its words are made into the record's arguments.
#[repr(C)]
pub(crate) struct Payload {
    size: u64,
    parameters: [u64; PARAMETER_WORDS],
    result: [u64; RESULT_WORDS],
}

const _: () =
    assert!(size_of::<Payload>() == size_of::<rocprofiler_callback_tracing_hip_api_data_t>());

impl Payload {
    /// Zeroes the place of the parameters, so that their padding is the same in every record.
    #[inline(always)]
    pub(crate) unsafe fn parameters<T>(payload: *mut Self) -> *mut T {
        const { assert!(size_of::<T>() <= 8 * PARAMETER_WORDS) };
        // SAFETY: the caller's place has room for them.
        unsafe {
            let words = (&raw mut (*payload).parameters).cast::<u64>();
            words.write_bytes(0, size_of::<T>().div_ceil(8));
            words.cast()
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn set_result<T>(payload: *mut Self, result: T) {
        const { assert!(size_of::<T>() <= 8 * RESULT_WORDS) };
        // SAFETY: the caller's place has room for it. A whole word is written at once, since it is
        // read so a moment later.
        unsafe {
            let mut words = [0u64; RESULT_WORDS];
            words.as_mut_ptr().cast::<T>().write(result);
            (&raw mut (*payload).result).write(words);
        }
    }

    /// # Safety
    /// The function's parameters reach that word.
    #[inline(always)]
    pub(crate) unsafe fn word(payload: *const Self, index: u8) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { (&raw const (*payload).parameters).cast::<u64>().add(index.into()).read() }
    }

    /// # Safety
    /// The call has returned.
    #[inline(always)]
    pub(crate) unsafe fn result_word(payload: *const Self) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { (*payload).result[0] }
    }
}

#[inline(always)]
pub(crate) fn is_wanted(function: HipFunction, role: Role) -> bool {
    role.is_wanted() | (interest(function.op()).0 | AWAITS_FIRST_CALL.load(Relaxed) != 0)
}

/// Shared by all functions, to keep the library small.
///
/// # Safety
/// The payload has the call's parameters, and the callee puts its result there.
#[inline(never)]
pub(crate) unsafe fn trace(function: HipFunction, payload: *mut Payload, callee: Callee) {
    if AWAITS_FIRST_CALL.load(Relaxed) != 0 {
        first_call();
    }
    // SAFETY: the caller's promise.
    unsafe {
        match Facts::of(function).role {
            Role::Plain => record(function, payload, callee),
            _ => origins::follow(function, payload, callee),
        }
    }
}

/// Threads that come meanwhile run it too, and so wait for the first.
#[cold]
#[inline(never)]
fn first_call() {
    if !crate::is_probing() {
        transparently(|| AT_FIRST_CALL.get().inspect(|start| start()));
        AWAITS_FIRST_CALL.store(0, SeqCst);
    }
}

/// # Safety
/// As for [`trace`].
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
        let word = Facts::of(function).text.filter(|_| has_arguments);
        word.map(|word| {
            Kept::new(with_exposed_provenance(Payload::word(payload, word) as usize), contexts)
        })
    };
    // SAFETY: it is called once the call has returned.
    let args = || unsafe { into_args(function, has_arguments, payload, text) };
    if !has_callbacks(op, contexts) {
        if !is_described(function) {
            Thread::with_own(|thread| describe(thread, function));
        }
        let call = Call::begin(op, contexts);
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
pub(crate) fn wants_arguments(contexts: ContextSet) -> bool {
    wants(&WITH_ARGUMENTS, contexts)
}

#[inline(always)]
pub(crate) fn is_described(function: HipFunction) -> bool {
    IS_DESCRIBED[function as usize].load(Relaxed)
}

#[inline(always)]
fn wants(which: &AtomicU32, contexts: ContextSet) -> bool {
    contexts.intersects(ContextSet(which.load(Relaxed)))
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

/// A string parameter, as it was when the call began.
#[derive(Clone, Copy)]
pub(crate) struct Kept {
    id: TextId,
    address: *const c_char,
}

impl Kept {
    /// # Safety
    /// `address` is null or a C string.
    #[inline(never)]
    unsafe fn new(address: *const c_char, contexts: ContextSet) -> Self {
        if address.is_null() {
            return Self { id: TextId::NONE, address };
        }
        // SAFETY: the caller's promise.
        let text = unsafe { CStr::from_ptr(address) };
        let id = Thread::with_own(|thread| thread.intern(text.to_bytes(), TextRole::Message));
        let copy =
            wants(&WITH_COPIES, contexts).then(|| transparently(|| lasting_copy(text))).flatten();
        Self { id: id.flatten().unwrap_or_default(), address: copy.map_or(address, CStr::as_ptr) }
    }
}

/// Clients keep these pointers.
pub(crate) fn lasting_copy(text: &CStr) -> &'static CStr {
    let mut copies = lock(COPIES.get());
    let copy = copies.get(text).copied().unwrap_or_else(|| Box::leak(text.into()));
    copies.insert(copy);
    copy
}

/// # Safety
/// The call has returned, and nothing reads the payload afterwards but through the result.
#[inline(always)]
pub(crate) unsafe fn into_args<'a>(
    function: HipFunction,
    has_arguments: bool,
    payload: *mut Payload,
    text: Option<Kept>,
) -> &'a [u64] {
    let (facts, words) = (Facts::of(function), payload.cast::<u64>());
    // SAFETY: all lies within the payload, and each word of the slice has been written.
    unsafe {
        let result = &raw const (*payload).result;
        words.write(Payload::result_word(payload));
        let mut count = 1;
        if has_arguments {
            count += usize::from(facts.words);
            if let Some((text, word)) = text.zip(facts.text) {
                words.add(1 + usize::from(word)).write(text.address.expose_provenance() as u64);
                words.add(count).write(text.id.0);
                count += 1;
            } else if facts.has_wide_result {
                words.add(count).cast::<[u64; 2]>().write([(*result)[1], (*result)[2]]);
                count += 2;
            }
        }
        std::slice::from_raw_parts(words, count)
    }
}
