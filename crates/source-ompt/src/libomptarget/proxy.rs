//! Takes libomp's part while libomptarget connects to it.
//!
//! That happens before `main`, and libomp would start there and then. A program in which the
//! connection always failed may count on a later start, as by setting `OMP_NUM_THREADS` in `main`.
//! So libomptarget then gets its callbacks from us, and libomp is left alone until the first region.
//!
//! libomp also finalizes libomptarget's side whenever it shuts down. That would end the target
//! events at a hard pause, and free the same memory twice at the next, so we do not pass it on.

use crate::abi::{Data, Lookup, StartToolResult};
use crate::runtime::{self, INITIALIZED};
use crate::{registration, second_tool};
use rocprof_os::transparently;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub(super) type Connect = unsafe extern "C" fn(*const StartToolResult);

/// libomp's `ompt_libomp_connect`.
pub(super) static REAL_CONNECT: OnceLock<Connect> = OnceLock::new();
/// Whether libomptarget would not have found libomp without us.
pub(super) static MAY_DELAY_LIBOMP: AtomicBool = AtomicBool::new(false);

static LIBOMPTARGET: OnceLock<&StartToolResult> = OnceLock::new();
static REAL_LOOKUP: OnceLock<Lookup> = OnceLock::new();
static HAS_STARTED_LIBOMP: AtomicBool = AtomicBool::new(false);
static HAS_FINALIZED: AtomicBool = AtomicBool::new(false);

pub(super) unsafe extern "C" fn connect(libomptarget: *const StartToolResult) {
    // SAFETY: libomptarget passes its own, which lasts.
    let Some(libomptarget) = (unsafe { libomptarget.as_ref() }) else { return };
    let _ = LIBOMPTARGET.set(libomptarget);
    // A second tool must get the devices' events, and only libomp can start one.
    let delays_libomp = MAY_DELAY_LIBOMP.load(SeqCst)
        && !runtime::HAS_ASKED_FOR_TOOL.load(SeqCst)
        && transparently(second_tool::may_exist) == Some(false);
    if !delays_libomp {
        start_libomp();
    }
    // libomp gives out its lookup function only if it has a tool.
    if let Some(initialize) = libomptarget.initialize
        && (delays_libomp || REAL_LOOKUP.get().is_some())
    {
        // SAFETY: these are the arguments that libomp gives.
        unsafe { initialize(look_up, 0, std::ptr::null()) };
    }
}

/// Returns whether a libomptarget has connected through us.
pub(crate) fn is_connected() -> bool {
    LIBOMPTARGET.get().is_some()
}

/// Returns whether libomptarget has been told to report no more.
pub(crate) fn has_finalized() -> bool {
    HAS_FINALIZED.load(SeqCst)
}

/// Connects to the real libomp, which starts it. Several threads may do this at once. None waits
/// for another here, as that one may be waiting for the loader's lock.
fn start_libomp() {
    static FOR_LIBOMP: StartToolResult = StartToolResult {
        initialize: Some(keep_lookup),
        finalize: Some(finalize),
        tool_data: Data::new(0),
    };

    if let Some(connect) = REAL_CONNECT.get() {
        // SAFETY: libomp keeps the pointer, which is to a static.
        unsafe { connect(&FOR_LIBOMP) };
    }
    HAS_STARTED_LIBOMP.store(true, SeqCst);
}

extern "C" fn keep_lookup(lookup: Lookup, _initial_device: c_int, _: *const Data) -> c_int {
    REAL_LOOKUP.get_or_init(|| lookup);
    1
}

/// Passes libomp's finalization on only if there is another tool. That tool has been finalized by
/// now, and may have callbacks that do not pass through us.
extern "C" fn finalize(data: *const Data) {
    let serves_another_tool = INITIALIZED.load(SeqCst) == 0 || second_tool::has_been_present();
    if serves_another_tool
        && !HAS_FINALIZED.swap(true, SeqCst)
        && let Some(finalize) = LIBOMPTARGET.get().and_then(|result| result.finalize)
    {
        // SAFETY: libomp's own call, passed on once.
        unsafe { finalize(data) };
    }
}

unsafe extern "C" fn look_up(name: *const c_char) -> *mut c_void {
    // SAFETY: the caller passes a C string.
    match (unsafe { CStr::from_ptr(name) }.to_bytes(), REAL_LOOKUP.get()) {
        (b"ompt_get_task_data", _) => get_data::<0> as _,
        (b"ompt_get_target_task_data", _) => get_data::<1> as _,
        // SAFETY: as above.
        (_, Some(lookup)) => unsafe { lookup(name) },
        (b"ompt_get_callback", None) => get_callback as _,
        _ => std::ptr::null_mut(),
    }
}

extern "C" fn get_callback(event: c_int, callback: &mut *const ()) -> c_int {
    *callback = registration::for_libomptarget(event);
    (!callback.is_null()).into()
}

/// Returns the `ompt_data_t` of the task or of the target task. Each target region asks for both as
/// it begins, and libomp has them only while it runs.
extern "C" fn get_data<const WHICH: usize>() -> *const Data {
    type GetData = Option<unsafe extern "C" fn() -> *const Data>;
    static REAL: OnceLock<[GetData; 2]> = OnceLock::new();

    if !HAS_STARTED_LIBOMP.load(SeqCst) || runtime::is_finalized() {
        start_libomp();
    }
    let Some(lookup) = REAL_LOOKUP.get() else { return std::ptr::null() };
    // SAFETY: libomp's functions of these names have that type.
    unsafe {
        let find = |name: &CStr| std::mem::transmute::<*mut c_void, GetData>(lookup(name.as_ptr()));
        let names = [c"ompt_get_task_data", c"ompt_get_target_task_data"];
        REAL.get_or_init(|| names.map(find))[WHICH].map_or(std::ptr::null(), |real| real())
    }
}
