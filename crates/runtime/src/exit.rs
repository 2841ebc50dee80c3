//! The end of the process.
//!
//! An `on_exit` handler from before `main` runs after every destructor, libomp's among them, so
//! the trace has the last events.

pub(crate) mod crashes;

use rocprof_core::is_tracing;
use rocprof_core::os::{guarded, say};
use std::ffi::{c_int, c_void};

unsafe extern "C" {
    pub(crate) fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
}

pub(crate) fn register() {
    // SAFETY: the library is never unloaded, so the handler stays.
    unsafe { on_exit(at_exit, std::ptr::without_provenance_mut(std::process::id() as usize)) };
}

extern "C" fn at_exit(status: c_int, first_pid: *mut c_void) {
    guarded(|| {
        let _closing = is_tracing().then(|| {
            rocprof_tracer::note_exit();
            crashes::Closing::begin(status)
        });
        rocprof_core::finish(crashes::leave_now);
        // It may have been opened after the start, as by a Python extension. A forked child does
        // not ask, since it may have inherited the dynamic loader's lock.
        if first_pid.addr() == std::process::id() as usize {
            rocprof_ompt::warn_about_libgomp();
        }
        if let Some(names) = rocprof_marker::unmatched_names().filter(|_| is_tracing()) {
            say(format_args!(
                "warning: no range matched ROCPROF_RANGE={names}, so nothing is traced"
            ));
        }
        rocprof_tracer::report();
    });
}
