//! Passes ROCTx calls on to AMD's roctracer, which would otherwise miss them.
//!
//! roctracer gives its callback to the first `libroctx64` that is loaded. If that is ours, we call
//! it. If it is AMD's, whose functions we hide, we call those.

use super::is_drop_in;
use crate::exports::roctx::report_calls;
use rocprof_os::LazyZeroed;
use rocprof_os::{Object, in_each_object, open_library, transparently};
use rocprof_source_roctx::{Message, Word};
use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

const ROCTX_DOMAIN: u32 = 6;

/// A `roctx_api_id_t`.
#[derive(Clone, Copy)]
enum Call {
    Mark,
    Push,
    Pop,
    Start,
    Stop,
}

const FUNCTIONS: [&CStr; 5] =
    [c"roctxMarkA", c"roctxRangePushA", c"roctxRangePop", c"roctxRangeStartA", c"roctxRangeStop"];

/// A `roctx_api_data_t`.
#[repr(C)]
struct CallData {
    /// The address of the message, or zero.
    message: u64,
    range_id: u64,
}

/// roctracer's callback from ROCm 5.3.1 on, which gets every call.
type Callback = unsafe extern "C-unwind" fn(domain: u32, call: u32, data: *mut CallData) -> c_int;

/// roctracer's callback for one function, as it was before ROCm 5.3.1.
struct OldCallback {
    function: unsafe extern "C-unwind" fn(u32, u32, *mut CallData, argument: *mut c_void),
    argument: *mut c_void,
}

static IS_ON: AtomicBool = AtomicBool::new(false);
static CALLBACK: AtomicPtr<()> = AtomicPtr::new(null_mut());
static OLD_CALLBACKS: [AtomicPtr<OldCallback>; 5] = [const { AtomicPtr::new(null_mut()) }; 5];
/// The addresses of [`FUNCTIONS`] in AMD's library.
static LIBRARY: AtomicPtr<[usize; 5]> = AtomicPtr::new(null_mut());

/// Returns whether calls are to be passed on.
#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

fn turn_on() {
    IS_ON.store(true, Release);
    report_calls();
}

/// Returns whether roctracer has registered a callback with us.
pub(crate) fn has_callback() -> bool {
    !CALLBACK.load(Relaxed).is_null()
        || OLD_CALLBACKS.iter().any(|callback| !callback.load(Relaxed).is_null())
}

/// Looks for AMD's `libroctx64`, before the first ROCTx call.
pub(crate) fn find_library_at_start() {
    find_library(&[c"roctxRegisterTracerCallback", c"RegisterApiCallback"]);
}

/// Looks again, for a new library only. Ranges may be open by now, and an old library aborts at a
/// pop whose push it has not seen.
pub(super) fn find_late_library() {
    find_library(&[c"roctxRegisterTracerCallback"]);
}

fn find_library(hooks: &[&CStr]) -> Option<()> {
    let functions_of = |object: &Object| {
        object.definition(c"roctx_version_major").filter(|_| !is_drop_in(object))?;
        hooks.iter().find_map(|hook| object.definition(hook))?;
        let found: Option<Vec<_>> = FUNCTIONS.iter().map(|name| object.definition(name)).collect();
        Some((object.path.to_owned(), <[usize; 5]>::try_from(found?).ok()?))
    };
    if LIBRARY.load(Acquire).is_null() {
        let (path, functions) = in_each_object(functions_of).into_iter().next()?;
        open_library(&path, libc::RTLD_NOLOAD | libc::RTLD_LAZY).ok()?;
        LIBRARY.store(Box::into_raw(Box::new(functions)), Release);
        turn_on();
    }
    Some(())
}

/// Calls AMD's function, if its library is loaded. Each takes at most one 64-bit argument, and only
/// a start's result has a meaning.
fn pass_on(call: Call, argument: u64) -> Option<u64> {
    type Function = unsafe extern "C-unwind" fn(u64) -> u64;
    // SAFETY: the list is never freed, its library stays loaded, and x86-64 allows such a call.
    unsafe {
        let address = LIBRARY.load(Acquire).as_ref()?[call as usize];
        Some(transmute::<usize, Function>(address)(argument))
    }
}

/// Calls the callbacks that roctracer has registered with us.
fn invoke(call: Call, mut data: CallData) {
    // SAFETY: these were registered as such, and an `OldCallback` is never freed.
    unsafe {
        if let Some(callback) = transmute::<*mut (), Option<Callback>>(CALLBACK.load(Acquire)) {
            callback(ROCTX_DOMAIN, call as u32, &mut data);
        }
        if let Some(old) = OLD_CALLBACKS[call as usize].load(Acquire).as_ref() {
            (old.function)(ROCTX_DOMAIN, call as u32, &mut data, old.argument);
        }
    }
}

fn forward(call: Call, message: u64) {
    pass_on(call, message);
    invoke(call, CallData { message, range_id: 0 });
}

#[inline(never)]
pub(crate) fn mark(message: Message, ours: impl FnOnce(Message)) {
    forward(Call::Mark, message.word());
    ours(message);
}

#[inline(never)]
pub(crate) fn push(message: Message, ours: impl FnOnce(Message) -> c_int) -> c_int {
    forward(Call::Push, message.word());
    ours(message)
}

#[inline(never)]
pub(crate) fn pop(ours: impl FnOnce() -> c_int) -> c_int {
    let left = ours();
    // Some of AMD's libraries abort at a pop with no push.
    if left >= 0 {
        forward(Call::Pop, 0);
    }
    left
}

// AMD's library makes IDs of its own, and the program can hold only one. Ours has, in its low 16
// bits, a number that no other open range has, or zero if the range is not traced. An untraced ID
// means nothing to us, so there AMD's takes its place, shifted and flagged.
const UNTRACED: u64 = 1 << 63;
/// Holds our ID and AMD's for each open range, indexed by that number.
// SAFETY: zeros are valid words.
static PAIRS: LazyZeroed<[[AtomicU64; 2]; 1 << 16]> = unsafe { LazyZeroed::new() };

#[inline(never)]
pub(crate) fn start(message: Message, ours: impl FnOnce(Message) -> u64) -> u64 {
    let their_id = pass_on(Call::Start, message.word());
    let mut id = ours(message);
    match (their_id, usize::from(id as u16)) {
        (Some(their_id), 0) => id = UNTRACED | their_id << 16,
        (Some(their_id), number) => {
            if let Some([ours, theirs]) = PAIRS.get().map(|pairs| &pairs[number]) {
                theirs.store(their_id, Relaxed);
                ours.store(id, Release);
            }
        }
        (None, _) => {}
    }
    invoke(Call::Start, CallData { message: message.word(), range_id: id });
    id
}

#[inline(never)]
pub(crate) fn stop(id: u64, ours: impl FnOnce(u64)) {
    // This must come before our own stop, which frees the number.
    let their_id = match usize::from(id as u16) {
        0 => (id & UNTRACED != 0).then_some((id & !UNTRACED) >> 16),
        number => PAIRS.peek().and_then(|pairs| {
            let [ours, theirs] = &pairs[number];
            (ours.load(Acquire) == id).then(|| theirs.load(Relaxed))
        }),
    };
    ours(id);
    if let Some(their_id) = their_id {
        pass_on(Call::Stop, their_id);
    }
    invoke(Call::Stop, CallData { message: 0, range_id: id });
}

#[unsafe(no_mangle)]
extern "C" fn roctxRegisterTracerCallback(callback: *mut ()) {
    CALLBACK.store(callback, Release);
    transparently(turn_on);
}

#[unsafe(export_name = "rocprof_rs_legacy_roctxRegisterTracerCallback")]
extern "C" fn register(callback: *mut ()) {
    roctxRegisterTracerCallback(callback);
}

#[unsafe(export_name = "rocprof_rs_legacy_RegisterApiCallback")]
extern "C" fn register_old(
    call: u32,
    function: Option<unsafe extern "C-unwind" fn(u32, u32, *mut CallData, *mut c_void)>,
    argument: *mut c_void,
) -> bool {
    let Some(place) = OLD_CALLBACKS.get(call as usize) else { return false };
    transparently(|| {
        let leak = |function| Box::into_raw(Box::new(OldCallback { function, argument }));
        place.store(function.map_or(null_mut(), leak), Release);
        turn_on();
    })
    .is_some()
}

#[unsafe(export_name = "rocprof_rs_legacy_RemoveApiCallback")]
extern "C" fn remove_old(call: u32) -> bool {
    register_old(call, None, null_mut())
}

/// Up to ROCm 5.2, roctracer aborts if this is missing. It would list the open ranges, whose
/// names we do not keep, so it lists none.
#[unsafe(export_name = "rocprof_rs_legacy_RangeStackIterate")]
extern "C" fn list_open_ranges(_callback: *mut (), _argument: *mut c_void) {}
