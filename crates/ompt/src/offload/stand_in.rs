//! Stands in for libomp while libomptarget connects to it.
//!
//! That happens before `main`, and libomp would start there and then. A program in which the
//! connection always failed may count on a later start, as by setting `OMP_NUM_THREADS` in `main`.
//! So libomptarget gets its callbacks from us, and libomp is left alone until the first region.

use crate::abi::{Data, Lookup, StartToolResult};
use crate::{callbacks, guest};
use rocprof_core::os::guarded;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;

pub(super) type Connect = unsafe extern "C" fn(*const StartToolResult);

/// libomp's `ompt_libomp_connect`.
pub(super) static REAL_CONNECT: OnceLock<Connect> = OnceLock::new();
/// What libomp gets in place of libomptarget's own.
static FOR_LIBOMP: OnceLock<StartToolResult> = OnceLock::new();
static REAL_LOOKUP: OnceLock<Lookup> = OnceLock::new();

pub(super) unsafe extern "C" fn connect(libomptarget: *const StartToolResult) {
    // SAFETY: libomptarget passes its own, which lasts.
    let Some(StartToolResult { initialize, finalize, .. }) = (unsafe { libomptarget.as_ref() })
    else {
        return;
    };
    // A second tool must hear of the devices, and only libomp can start one.
    let may_wait = FOR_LIBOMP.get().is_none()
        && !crate::WAS_ASKED.load(SeqCst)
        && guarded(guest::may_come) == Some(false);
    if let Some(initialize) = initialize.filter(|_| may_wait) {
        let (initialize_ours, tool_data) = (Some(keep_lookup as _), Data::new(0));
        let _ = FOR_LIBOMP.set(StartToolResult {
            initialize: initialize_ours,
            finalize: *finalize,
            tool_data,
        });
        // SAFETY: these are the arguments that libomp gives.
        unsafe { initialize(look_up, 0, std::ptr::null()) };
    } else if let Some(connect) = REAL_CONNECT.get() {
        // SAFETY: libomptarget's own call, passed on.
        unsafe { connect(libomptarget) };
    }
}

extern "C" fn keep_lookup(lookup: Lookup, _initial_device: c_int, _: *const Data) -> c_int {
    REAL_LOOKUP.set(lookup).is_ok().into()
}

unsafe extern "C" fn look_up(name: *const c_char) -> *mut c_void {
    // SAFETY: the caller passes a C string.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"ompt_get_callback" => get_callback as _,
        b"ompt_get_task_data" => get_data::<0> as _,
        b"ompt_get_target_task_data" => get_data::<1> as _,
        _ => std::ptr::null_mut(),
    }
}

extern "C" fn get_callback(event: c_int, callback: &mut *const ()) -> c_int {
    *callback = callbacks::for_libomptarget(event);
    (!callback.is_null()).into()
}

/// Each region asks for both words as it begins.
extern "C" fn get_data<const WHICH: usize>() -> *const Data {
    type GetData = Option<unsafe extern "C" fn() -> *const Data>;
    static REAL: OnceLock<[GetData; 2]> = OnceLock::new();

    let start_libomp = || {
        // SAFETY: libomp keeps the pointer, which is to a static, and its functions have these types.
        unsafe {
            REAL_CONNECT.get()?(FOR_LIBOMP.get()?);
            let lookup = REAL_LOOKUP.get()?;
            let names = [c"ompt_get_task_data", c"ompt_get_target_task_data"];
            Some(
                names
                    .map(|name| std::mem::transmute::<*mut c_void, GetData>(lookup(name.as_ptr()))),
            )
        }
    };
    let real = REAL.get_or_init(|| start_libomp().unwrap_or_default())[WHICH];
    // SAFETY: it takes no argument.
    real.map_or(std::ptr::null(), |real| unsafe { real() })
}
