//! Our own threads.

use super::{contain, say, without_signals};
use std::ffi::{CStr, c_void};
use std::io;
use std::mem::zeroed;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const ATTEMPTS: u32 = 50;

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

static FIRST_AFFINITY: OnceLock<libc::cpu_set_t> = OnceLock::new();

static AROUND_CREATION: OnceLock<fn(&mut dyn FnMut())> = OnceLock::new();

/// `announce` is given the making of each thread of ours, to run between its own steps.
pub fn announce_threads(announce: fn(&mut dyn FnMut())) {
    let _ = AROUND_CREATION.set(announce);
}

/// Later, the thread that starts ours may be an OpenMP thread that is pinned to one core.
pub(crate) fn remember_affinity() {
    // SAFETY: the set is plain data, valid for the call.
    unsafe {
        let mut cpus = zeroed();
        if libc::sched_getaffinity(0, size_of_val(&cpus), &mut cpus) == 0 {
            let _ = FIRST_AFFINITY.set(cpus);
        }
    }
}

/// Starts a detached thread that receives no signal and never waits for the drain. The first
/// failure gets a warning.
///
/// `std::thread` registers TLS destructors, which takes the dynamic loader's lock: a thread
/// started from a constructor inside `dlopen` would not run until that returned.
pub fn spawn<F: FnOnce() + Send + 'static>(name: &'static CStr, work: F) -> io::Result<()> {
    extern "C" fn main<F: FnOnce()>(start: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` gave up this box for us.
        let (name, work) = *unsafe { Box::from_raw(start.cast::<(&CStr, F)>()) };
        // SAFETY: the name is a C string, and the set is valid for the call.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, name.as_ptr());
            libc::prctl(libc::PR_SET_TIMERSLACK, 1000);
            if let Some(cpus) = FIRST_AFFINITY.get() {
                libc::sched_setaffinity(0, size_of_val(cpus), cpus);
            }
        }
        crate::thread::set_ours(true);
        contain(work);
        // If this is the last thread, the program's exit handlers run on it.
        crate::thread::set_ours(false);
        std::ptr::null_mut()
    }

    let start = Box::into_raw(Box::new((name, work)));
    let mut error = 0;
    let mut create = || {
        let mut thread = 0;
        // SAFETY: `main::<F>` takes the box over; if it never starts, we take the box back.
        without_signals(|| unsafe {
            // Linux refuses for a moment while another thread is in an `exec`, which may then fail.
            for _ in 0..ATTEMPTS {
                error =
                    libc::pthread_create(&mut thread, std::ptr::null(), main::<F>, start.cast());
                if error != libc::EAGAIN || HAS_FAILED.load(Relaxed) {
                    break;
                }
                libc::usleep(1000);
            }
            match error {
                0 => _ = libc::pthread_detach(thread),
                _ => drop(Box::from_raw(start)),
            }
        });
    };
    match AROUND_CREATION.get() {
        Some(announce) => announce(&mut create),
        None => create(),
    }
    if error == 0 {
        return Ok(());
    }
    let error = io::Error::from_raw_os_error(error);
    if !HAS_FAILED.swap(true, Relaxed) {
        say(format_args!("cannot start a thread: {error}; records may be dropped and counted"));
    }
    Err(error)
}
