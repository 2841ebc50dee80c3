//! A call's parameters and result: as plugins' callbacks see them, and as a record's arguments.

use crate::signature::Signature;
use rocprof_core::{Context, Thread};
use rocprof_os::{PerProcess, lock, transparently};
use rocprof_record::{ContextSet, HipFunction, TextId, TextRole};
use rocprof_sdk_sys::rocprofiler_callback_tracing_hip_api_data_t;
use rocprof_sdk_sys::{rocprofiler_hip_api_args_t, rocprofiler_hip_api_retval_t};
use rustc_hash::FxHashSet;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

pub(crate) const PARAMETER_WORDS: usize = size_of::<rocprofiler_hip_api_args_t>() / 8;
pub(crate) const RESULT_WORDS: usize = size_of::<rocprofiler_hip_api_retval_t>() / 8;

/// The contexts whose records have arguments.
static WITH_ARGUMENTS: AtomicU32 = AtomicU32::new(0);
/// The contexts that get a string argument as the address of a copy. The trace uses a text ID.
static WITH_COPIES: AtomicU32 = AtomicU32::new(0);
static COPIES: PerProcess<Mutex<FxHashSet<&'static CStr>>> = PerProcess::new();

/// Gives a context's records their calls' arguments, with strings as text IDs.
pub fn store_arguments(context: Context) {
    WITH_ARGUMENTS.fetch_or(context.as_set().0, SeqCst);
}

/// Gives a context's records their calls' arguments, in the form for [`crate::recorded_call`].
pub fn keep_arguments(context: Context) {
    store_arguments(context);
    WITH_COPIES.fetch_or(context.as_set().0, SeqCst);
}

/// A call as plugins' callbacks see it. Afterwards its memory is reused for the record's arguments.
#[repr(C)]
pub(crate) struct Payload {
    pub(crate) size: u64,
    parameters: [u64; PARAMETER_WORDS],
    result: [u64; RESULT_WORDS],
}

const _: () =
    assert!(size_of::<Payload>() == size_of::<rocprofiler_callback_tracing_hip_api_data_t>());

impl Payload {
    /// Returns the place for the parameters, zeroed so that their padding is the same in each
    /// record.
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
pub(crate) fn wants_arguments(contexts: ContextSet) -> bool {
    wants(&WITH_ARGUMENTS, contexts)
}

#[inline(always)]
fn wants(which: &AtomicU32, contexts: ContextSet) -> bool {
    contexts.intersects(ContextSet(which.load(Relaxed)))
}

/// A string parameter, as it was when the call began.
#[derive(Clone, Copy)]
pub(crate) struct TextArgument {
    id: TextId,
    address: *const c_char,
}

impl TextArgument {
    /// # Safety
    /// `address` is null or a C string.
    #[inline(never)]
    pub(crate) unsafe fn new(address: *const c_char, contexts: ContextSet) -> Self {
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

/// Returns a copy of a string that is never freed, since clients keep such pointers.
pub(crate) fn lasting_copy(text: &CStr) -> &'static CStr {
    let mut copies = lock(COPIES.get());
    let copy = copies.get(text).copied().unwrap_or_else(|| Box::leak(text.into()));
    copies.insert(copy);
    copy
}

/// Puts a word before the `count` that [`into_args`] has returned, and returns them all.
///
/// # Safety
/// Nothing reads the earlier result afterwards.
pub(crate) unsafe fn put_first<'a>(first: u64, payload: *mut Payload, count: usize) -> &'a [u64] {
    let words = payload.cast::<u64>();
    // SAFETY: at most two words follow the parameters, and the payload has three there.
    unsafe {
        words.copy_to(words.add(1), count);
        words.write(first);
        std::slice::from_raw_parts(words, count + 1)
    }
}

/// Rearranges the payload into the arguments of the call's record that follow its stack, and returns
/// them.
///
/// # Safety
/// The call has returned, and nothing reads the payload afterwards but through the result.
#[inline(always)]
pub(crate) unsafe fn into_args<'a>(
    function: HipFunction,
    has_arguments: bool,
    payload: *mut Payload,
    text: Option<TextArgument>,
) -> &'a [u64] {
    let (signature, words) = (Signature::of(function), payload.cast::<u64>());
    // SAFETY: all lies within the payload, and each word of the slice has been written.
    unsafe {
        let result = &raw const (*payload).result;
        words.write(Payload::result_word(payload));
        let mut count = 1;
        if has_arguments {
            count += usize::from(signature.words);
            if let Some((text, word)) = text.zip(signature.text) {
                words.add(1 + usize::from(word)).write(text.address.expose_provenance() as u64);
                words.add(count).write(text.id.0);
                count += 1;
            } else if signature.has_wide_result {
                words.add(count).cast::<[u64; 2]>().write([(*result)[1], (*result)[2]]);
                count += 2;
            }
        }
        std::slice::from_raw_parts(words, count)
    }
}
