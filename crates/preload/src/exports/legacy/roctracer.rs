//! Implements `roctracer_start` and `roctracer_stop`, and forwards the rest of roctracer to AMD's
//! library if the machine has it.

use super::{is_drop_in, roctracer_bridge, search, version_major, version_minor};
use crate::exports::roctx::{roctxProfilerPause, roctxProfilerResume};
use rocprof_os::{in_each_object, symbol_in, transparently, warn};
use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

const STATUS_NOT_IMPLEMENTED: c_int = -8;
const ABSENT: &CStr = c"this libroctracer64 serves only roctracer_start and roctracer_stop, \
    and AMD's was not found: put its directory on LD_LIBRARY_PATH";

#[unsafe(no_mangle)]
extern "C-unwind" fn roctracer_start() {
    start();
}

#[unsafe(no_mangle)]
extern "C-unwind" fn roctracer_stop() {
    stop();
}

#[unsafe(export_name = "rocprof_rs_legacy_roctracer_start")]
extern "C-unwind" fn start() {
    pass_on(c"roctracer_start");
    roctxProfilerResume(0);
}

#[unsafe(export_name = "rocprof_rs_legacy_roctracer_stop")]
extern "C-unwind" fn stop() {
    roctxProfilerPause(0);
    pass_on(c"roctracer_stop");
}

/// Calls AMD's function of that name, which ours may hide. It is looked up each time, since its
/// library may be opened or closed at any moment, in any scope.
fn pass_on(name: &CStr) {
    let find = || {
        let found = in_each_object(|object| {
            object.definition(search::ROCTRACER_SYMBOL).filter(|_| !is_drop_in(object))?;
            object.definition(name)
        });
        let address = *found.first()?;
        // AMD's `libroctx64` may have been loaded with it.
        roctracer_bridge::find_late_library();
        Some(address)
    };
    if let Some(address) = transparently(find).flatten() {
        // SAFETY: both functions have this type.
        unsafe { std::mem::transmute::<usize, extern "C-unwind" fn()>(address)() };
    }
}

/// Holds the address through which one function of our `libroctracer64` jumps.
#[repr(C)]
struct Slot {
    target: AtomicPtr<()>,
    name: *const c_char,
}

/// Fills in the slots, from our `libroctracer64`'s constructor. AMD's library is loaded now, since
/// it must be there when HSA starts.
///
/// # Safety
/// The slots end with one that has no name.
#[unsafe(export_name = "rocprof_rs_legacy_bind")]
unsafe extern "C" fn bind(slots: *const Slot) {
    transparently(|| {
        let library = search::open_roctracer();
        // SAFETY: the caller's promise, and the handle is `dlopen`'s.
        unsafe {
            for slot in (0..).map(|index| &*slots.add(index)).take_while(|s| !s.name.is_null()) {
                let name = CStr::from_ptr(slot.name);
                let theirs = library.and_then(|library| symbol_in(library.as_ptr(), name));
                let target =
                    theirs.map_or_else(|| fallback_for(name), |theirs| theirs.as_ptr().cast());
                slot.target.store(target, Release);
            }
        }
    });
}

/// Returns what a function does when AMD's library is absent.
fn fallback_for(name: &CStr) -> *mut () {
    extern "C" fn error_string() -> *const c_char {
        ABSENT.as_ptr()
    }

    extern "C" fn refuse_with_null() -> *const () {
        refuse();
        std::ptr::null()
    }

    match name.to_bytes() {
        b"roctracer_version_major" => version_major as _,
        b"roctracer_version_minor" => version_minor as _,
        b"roctracer_error_string" => error_string as _,
        b"roctracer_op_string" | b"roctracer_default_pool" | b"roctracer_default_pool_expl" => {
            refuse_with_null as _
        }
        _ => refuse as _,
    }
}

#[unsafe(export_name = "rocprof_rs_legacy_refuse")]
extern "C" fn refuse() -> c_int {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if !HAS_WARNED.swap(true, Relaxed) {
        transparently(|| warn(ABSENT.to_string_lossy()));
    }
    STATUS_NOT_IMPLEMENTED
}
