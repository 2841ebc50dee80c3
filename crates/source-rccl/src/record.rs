//! Records a call, with or without plugins' callbacks. The record has its arguments from the start,
//! so that a reader can tell what a hung rank is waiting for.

use crate::functions::{Call, Returned};
use rocprof_core::StackKind::Calls;
use rocprof_core::{CallbackEvent, Callee, Event, SharedPayload, Slot, Thread};
use rocprof_core::{clock, has_callbacks, interest};
use rocprof_os::transparently;
use rocprof_record::definition::Described;
use rocprof_record::{CommunicationArgs, ContextSet, CorrelationId, Op, RcclFunction};
use rocprof_stacks::CallStack;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The number of arguments of a call that communicates.
const WORDS: usize = CommunicationArgs::WORDS + 2;
/// The size of the plugin ABI's union of parameters.
const PARAMETER_WORDS: usize = 19;

/// Whether this process's trace has the description of each function's fields.
static IS_DESCRIBED: [AtomicBool; RcclFunction::ALL.len()] = [const { AtomicBool::new(false) }; _];
static AT_FIRST_CALL: OnceLock<fn()> = OnceLock::new();
static AWAITS_FIRST_CALL: AtomicBool = AtomicBool::new(false);

/// Arranges for `start` to run before the program's first RCCL call, and has RCCL wrapped for that
/// even if nothing selects its calls yet. Call it before attaching.
pub fn at_first_call(start: fn()) {
    if AT_FIRST_CALL.set(start).is_ok() {
        AWAITS_FIRST_CALL.store(true, Relaxed);
    }
}

#[inline(always)]
pub(crate) fn awaits_first_call() -> bool {
    AWAITS_FIRST_CALL.load(Relaxed)
}

/// Runs [`AT_FIRST_CALL`]. Threads that arrive meanwhile run it too, and so wait for the first.
#[cold]
#[inline(never)]
pub(crate) fn first_call() {
    transparently(|| AT_FIRST_CALL.get().inspect(|start| start()));
    AWAITS_FIRST_CALL.store(false, Relaxed);
}

/// Forgets which functions are described, since a forked child has a trace of its own.
pub(crate) fn forked() {
    let described = IS_DESCRIBED.iter().filter(|flag| flag.load(Relaxed));
    described.for_each(|flag| flag.store(false, Relaxed));
}

fn describe(thread: &mut Thread, function: RcclFunction) {
    if !IS_DESCRIBED[function as usize].load(Relaxed) {
        transparently(|| {
            let json = thread.symbol(function.describe().to_json().as_bytes());
            thread.define(Described { json });
        });
        IS_DESCRIBED[function as usize].store(true, Relaxed);
    }
}

/// Records a call that does not communicate. `make` is to pass it on.
#[inline(always)]
pub(crate) fn plain<C: Call>(call: &C, mut make: impl FnMut() -> Returned) -> Returned {
    const { assert!(!C::FUNCTION.communicates()) };
    record(call, [0], |_| make(), |slot, result| slot.set_arg(0, result.0))
}

/// Records a call that communicates. `make` is given the ID of the record, and is to pass the call
/// on. `revise` may then return other arguments for the finished record, and may run twice.
#[inline(always)]
pub(crate) fn communicating<C: Call>(
    call: &C,
    args: CommunicationArgs,
    make: impl FnMut(CorrelationId) -> Returned,
    revise: impl Fn(Returned) -> Option<CommunicationArgs> + Copy,
) -> Returned {
    const { assert!(C::FUNCTION.communicates()) };
    let stack = CallStack::enter(interest(C::FUNCTION.op()) | interest(Op::HIP_ORIGIN));
    let mut words = [0; WORDS];
    words[..CommunicationArgs::WORDS].copy_from_slice(&args.pack());
    words[CommunicationArgs::WORDS] = stack.id().0;
    record(call, words, make, move |slot, result| {
        if let Some(args) = revise(result) {
            args.pack().into_iter().enumerate().for_each(|(index, word)| slot.set_arg(index, word));
        }
        // The wide loads that copy the slot would wait for a needless store.
        if result != Returned::SUCCESS {
            slot.set_arg(WORDS - 1, result.0);
        }
    })
}

/// Ends the thread's innermost call if it is cancelled, or if RCCL throws.
struct Unwinding;

impl Drop for Unwinding {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        Thread::with_own(|thread| thread.end_any(Calls, clock::now()));
    }
}

#[inline(always)]
fn record<C: Call, const N: usize>(
    call: &C,
    args: [u64; N],
    mut make: impl FnMut(CorrelationId) -> Returned,
    complete: impl Fn(&Slot, Returned) + Copy,
) -> Returned {
    let (function, contexts) = (C::FUNCTION, interest(C::FUNCTION.op()));
    if has_callbacks(function.op(), contexts) {
        let (payload, args) = (&mut Payload::of(call), std::array::from_fn(|word| args[word]));
        return with_callbacks::<N>(function, contexts, (payload, args), &mut make, &complete);
    }
    let id = open(function, contexts, args);
    let unwinding = id.map(|_| Unwinding);
    let result = make(id.unwrap_or(CorrelationId::NONE));
    if let Some(unwinding) = unwinding {
        std::mem::forget(unwinding);
        close::<N>(move |slot| complete(slot, result));
    }
    result
}

/// Opens a record, and returns its ID. Returns `None` if no context gets one.
#[inline(always)]
fn open<const N: usize>(
    function: RcclFunction,
    contexts: ContextSet,
    args: [u64; N],
) -> Option<CorrelationId> {
    #[cold]
    #[inline(never)]
    fn slow_path<const N: usize>(
        function: RcclFunction,
        contexts: ContextSet,
        args: [u64; N],
    ) -> Option<&'static Slot> {
        Thread::with(contexts, |thread, contexts| {
            (!contexts.is_empty()).then(|| describe(thread, function))?;
            thread.begin(Calls, Event::new(function.op(), contexts, args))
        })?
    }

    if contexts.is_empty() {
        return None;
    }
    let event = Event::new(function.op(), contexts, args);
    if IS_DESCRIBED[function as usize].load(Relaxed)
        && let Some(slot) = Thread::if_fast_path(|thread| thread.begin(Calls, event))
    {
        return Some(slot.id());
    }
    // Only this copy needs an address, so the fast path's words stay in registers.
    slow_path::<N>(function, contexts, std::array::from_fn(|word| args[word])).map(Slot::id)
}

#[inline(always)]
fn close<const N: usize>(complete: impl Fn(&Slot) + Copy) {
    #[cold]
    #[inline(never)]
    fn slow_path<const N: usize>(complete: impl Fn(&Slot)) {
        Thread::with_own(|thread| {
            complete(thread.stack(Calls).top());
            thread.end::<N>(Calls, clock::now());
        });
    }

    let is_closed = Thread::if_fast_path(|thread| {
        complete(thread.stack(Calls).top());
        thread.end::<N>(Calls, thread.now())
    });
    if is_closed.is_none() {
        slow_path::<N>(complete);
    }
}

/// A call as plugins' callbacks see it: a `rocprofiler_callback_tracing_rccl_api_data_t`.
#[repr(C)]
struct Payload {
    size: u64,
    parameters: std::mem::MaybeUninit<[u64; PARAMETER_WORDS]>,
    result: Returned,
}

impl Payload {
    #[inline(always)]
    fn of<C: Call>(call: &C) -> Self {
        const { assert!(size_of::<C>() <= 8 * PARAMETER_WORDS) };
        let mut parameters = std::mem::MaybeUninit::<[u64; PARAMETER_WORDS]>::zeroed();
        // SAFETY: there is room for the call, and its fields need no more alignment than a word.
        unsafe { parameters.as_mut_ptr().cast::<C>().write(*call) };
        Self { size: size_of::<Self>() as u64, parameters, result: Returned::SUCCESS }
    }
}

#[inline(never)]
fn with_callbacks<const N: usize>(
    function: RcclFunction,
    contexts: ContextSet,
    (payload, args): (*mut Payload, [u64; N]),
    make: &mut dyn FnMut(CorrelationId) -> Returned,
    complete: &dyn Fn(&Slot, Returned),
) -> Returned {
    let op = function.op();
    let event = |thread: &mut Thread, recording: ContextSet| {
        if !recording.is_empty() {
            describe(thread, function);
        }
        (Event::new(op, recording, args), 0)
    };
    // SAFETY: it is the payload of an RCCL call, and outlives the callbacks.
    let shared = unsafe { SharedPayload::new(payload) };
    let Some(callbacks) = CallbackEvent::open(op, Calls, contexts, (shared, None), event) else {
        return make(CorrelationId::NONE);
    };
    let id = Thread::with_own(|thread| thread.stack(Calls).top().id());
    let mut result = Returned::SUCCESS;
    let mut call = || result = make(id.unwrap_or(CorrelationId::NONE));
    rocprof_core::Call::make_with_callbacks(op, shared, Callee::new(&mut call));
    // SAFETY: it is the caller's payload, which no callback is using now.
    unsafe { (*payload).result = result };
    Thread::with_own(|thread| complete(thread.stack(Calls).top(), result));
    callbacks.close::<N>(Calls, shared, |_| ());
    result
}
