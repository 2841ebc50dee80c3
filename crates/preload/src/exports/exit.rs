//! Interposes `_exit`, with which forked workers end. It runs no exit handler, so without these
//! definitions such a process would leave its live file behind and look as if it had died.

use rocprof_os::{next_symbol, symbol_in, without_signals};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

type Exit = unsafe extern "C" fn(c_int) -> !;

/// The `_exit` that ours hides, or null. It is looked up in advance, since a signal handler cannot
/// ask the loader.
static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Looks up the `_exit` that ours hides.
pub(crate) fn find_next() {
    if let Some(next) = next_symbol(c"_exit") {
        NEXT.store(next.as_ptr(), Relaxed);
    }
}

/// Returns whether the program's calls reach our `_exit`. They do not if the library was opened
/// with `dlopen`, or comes after libc.
pub(crate) fn is_interposed() -> bool {
    // A search from this library would begin with this library, so it starts at the executable.
    // SAFETY: the executable's handle is always there, and `dlsym` takes it.
    let first = unsafe { symbol_in(libc::dlopen(std::ptr::null(), libc::RTLD_LAZY), c"_exit") };
    first.is_some_and(|first| first.as_ptr().addr() == (_exit as *const ()).addr())
}

fn exit_now(status: c_int) -> ! {
    // SAFETY: the pointer is null or an `_exit`, and the system call does not return.
    unsafe {
        if let Some(next) = std::mem::transmute::<*mut c_void, Option<Exit>>(NEXT.load(Relaxed)) {
            next(status);
        }
        loop {
            libc::syscall(libc::SYS_exit_group, status);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    if !rocprof_core::is_tracing() {
        exit_now(status);
    }
    // Signals stay blocked to the end, so that none that comes meanwhile changes the status.
    without_signals(|| {
        rocprof_client_tracer::note_immediate_exit(status as u8);
        exit_now(status)
    })
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}
