//! Each call of a ROCTx function as an event of its own, which clients may ask for.

use rocprof_core::{CallbackEvent, ClientDataStorage, Event, Phase, SharedPayload, Thread, clock};
use rocprof_record::{ContextSet, Op};

/// Has the layout of `rocprofiler_callback_tracing_marker_api_data_t`, in which every argument
/// takes 64 bits.
#[repr(C)]
pub(crate) struct Payload {
    size: usize,
    args: [u64; 2],
    result: u64,
}

impl Payload {
    #[inline(always)]
    pub(crate) fn new(args: [u64; 2]) -> Self {
        Self { size: size_of::<Self>(), args, result: 0 }
    }
}

/// Converts an argument or a result to the 64 bits in which a client reads it.
pub trait Word: Copy {
    /// Returns the value as a payload holds it.
    fn word(self) -> u64;
}

impl Word for () {
    fn word(self) -> u64 {
        0
    }
}

impl Word for i32 {
    fn word(self) -> u64 {
        self as u64
    }
}

impl Word for u64 {
    fn word(self) -> u64 {
        self
    }
}

impl<T> Word for *mut T {
    fn word(self) -> u64 {
        self.expose_provenance() as u64
    }
}

/// Makes a call, and records it. It is on no stack: a range outlives the push that opens it.
#[inline(always)]
pub fn report<R>(op: Op, contexts: ContextSet, call: impl FnOnce() -> R) -> R {
    let start = clock::now();
    let result = call();
    Thread::with(contexts, |thread, contexts| {
        let correlation = thread.correlation();
        thread.span(Event::new(op, contexts, []), correlation, start, clock::now());
    });
    result
}

/// Does the same as [`report`], for a call for which clients have callbacks.
#[inline(always)]
pub fn report_with_callbacks<R: Word>(
    op: Op,
    contexts: ContextSet,
    args: [u64; 2],
    call: impl FnOnce() -> R,
) -> R {
    let (storage, mut payload) = (&mut ClientDataStorage::new(), Payload::new(args));
    let Some((callbacks, _guard)) =
        CallbackEvent::begin(op, contexts, storage, |thread, _| Some(thread.correlation()))
    else {
        return call();
    };
    // SAFETY: it is the payload of a ROCTx call, and outlives the callbacks.
    let shared = unsafe { SharedPayload::new(&raw mut payload) };
    callbacks.invoke(Phase::Enter, shared);
    let start = callbacks.now();
    let result = call();
    let end = callbacks.now();
    payload.result = result.word();
    // SAFETY: the same holds after the call.
    let shared = unsafe { SharedPayload::new(&raw mut payload) };
    callbacks.invoke(Phase::Exit, shared);
    callbacks.record([], start, end);
    result
}
