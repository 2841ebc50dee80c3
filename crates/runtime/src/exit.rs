//! The end of the process.
//!
//! An `on_exit` handler from before `main` runs after every destructor, libomp's among them, so
//! the trace has the last events. Without us the process would be gone a moment later. Threads
//! that are still running may now trip over what those destructors freed, so while we write, one
//! that crashes just stops.

use rocprof_core::os::{guarded, say};
use rocprof_core::{current_tid, is_tracing};
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

const CRASHES: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE];
/// In case a thread that crashed holds a lock that the exit needs.
const LAST_RESORT_SECONDS: u32 = 60;

static EXITING_THREAD: AtomicU32 = AtomicU32::new(0);
/// The exiting thread is in our part of the exit.
static IS_OUR_TURN: AtomicBool = AtomicBool::new(false);
static STATUS: AtomicI32 = AtomicI32::new(0);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
}

pub(crate) fn register() {
    // SAFETY: the library is never unloaded, so the handler stays.
    unsafe { on_exit(at_exit, std::ptr::without_provenance_mut(std::process::id() as usize)) };
}

extern "C" fn at_exit(status: c_int, first_pid: *mut c_void) {
    IS_OUR_TURN.store(true, SeqCst);
    guarded(|| {
        if is_tracing() {
            rocprof_tracer::note_exit();
            STATUS.store(status, SeqCst);
            EXITING_THREAD.store(current_tid().0, SeqCst);
            CRASHES
                .into_iter()
                .for_each(|signal| set_handler(signal, on_crash as *const () as usize));
        }
        rocprof_core::finish(leave_now);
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
    IS_OUR_TURN.store(false, SeqCst);
}

/// Does what is left of `exit`, for a thread that is stuck or has crashed in our part of it. The live
/// file keeps what the trace file lacks.
fn leave_now() {
    // SAFETY: a null stream stands for all of them.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(STATUS.load(SeqCst));
    }
}

fn set_handler(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: the structure is plain data, and the handler is one for a signal.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler;
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_crash(signal: c_int) {
    // SAFETY: these calls take plain numbers.
    unsafe {
        if current_tid().0 != EXITING_THREAD.load(SeqCst) {
            libc::sleep(LAST_RESORT_SECONDS);
            leave_now();
        } else if IS_OUR_TURN.load(SeqCst) {
            // libc allocates for us from the program's allocator, which may be gone.
            leave_now();
        } else {
            set_handler(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
