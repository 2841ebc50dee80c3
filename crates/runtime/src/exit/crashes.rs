//! Crashes at exit that the program would not have had without us.
//!
//! Threads that are still running trip over what the destructors have freed, in two ways that are
//! our doing. libomp reads its table of threads to prepare a tool's callback, and its destructor
//! frees that table. And closing the trace keeps the process alive when it would have been gone.
//! Such a thread just stops, and the exit goes on. No handler is installed before the exit.

use rocprof_core::current_tid;
use rocprof_core::os::in_each_object;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

const CRASHES: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE];
/// In case a thread that crashed holds a lock that the exit needs.
const LAST_RESORT_SECONDS: u32 = 60;

static EXITING_THREAD: AtomicU32 = AtomicU32::new(0);
/// The OpenMP runtime, and this library, which it hands what it has read.
static CALLBACK_CODE: OnceLock<Vec<Range<usize>>> = OnceLock::new();
/// Set once the destructors have run, and the trace begins to close.
static STATUS: OnceLock<c_int> = OnceLock::new();
static IS_CLOSING: AtomicBool = AtomicBool::new(false);

/// For when we become the tool of the OpenMP runtime that holds this address.
pub(crate) fn expect_in_openmp(runtime: usize) {
    extern "C" fn before_the_destructors() {
        EXITING_THREAD.store(current_tid().0, SeqCst);
        // The program's own handler may still have work to do.
        if handler_of(libc::SIGSEGV) == libc::SIG_DFL {
            set_handler(libc::SIGSEGV, on_crash as *const () as usize);
        }
    }

    let addresses = [runtime, (on_crash as *const ()).addr()];
    let code = in_each_object(|object| {
        addresses.iter().any(|&address| object.contains(address)).then(|| object.extent())
    });
    if CALLBACK_CODE.set(code).is_ok() {
        // SAFETY: the library is never unloaded, so the handler stays.
        unsafe { libc::atexit(before_the_destructors) };
    }
}

/// Our part of the exit. From its beginning on, any crash of another thread only stops that one.
pub(super) struct Closing(());

impl Closing {
    pub(super) fn begin(status: c_int) -> Self {
        let _ = STATUS.set(status);
        EXITING_THREAD.store(current_tid().0, SeqCst);
        IS_CLOSING.store(true, SeqCst);
        CRASHES.into_iter().for_each(|signal| set_handler(signal, on_crash as *const () as usize));
        Self(())
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        IS_CLOSING.store(false, SeqCst);
    }
}

/// Does what is left of `exit`, for a thread that is stuck or has crashed in our part of it. The live
/// file keeps what the trace file lacks.
pub(super) fn leave_now() {
    // SAFETY: a null stream stands for all of them.
    unsafe {
        libc::fflush(null_mut());
        libc::_exit(STATUS.get().copied().unwrap_or(0));
    }
}

fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: the structure is plain data, valid for the call.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, null(), &mut action);
        action.sa_sigaction
    }
}

fn set_handler(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: the structure is plain data, and the handler is one for a signal.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO);
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, null_mut());
    }
}

extern "C" fn on_crash(signal: c_int, _: *const c_void, context: &libc::ucontext_t) {
    let instruction = context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
    let is_in_callback =
        CALLBACK_CODE.get().into_iter().flatten().any(|code| code.contains(&instruction));
    let has_status = || STATUS.get().is_some();
    // SAFETY: these calls take plain numbers.
    unsafe {
        if current_tid().0 == EXITING_THREAD.load(SeqCst) {
            // libc allocates for us from the program's allocator, which may be gone.
            IS_CLOSING.load(SeqCst).then(leave_now);
        } else if is_in_callback || has_status() {
            libc::sleep(LAST_RESORT_SECONDS);
            has_status().then(leave_now);
        }
        set_handler(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
