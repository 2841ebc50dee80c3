//! Our own threads. They are detached, receive no signal and never wait for the drain.
//!
//! `std::thread` registers TLS destructors, which takes the dynamic loader's lock: a thread started
//! from a constructor inside `dlopen` would not run until that returned.

use super::affinity::cpus_of_the_job;
use super::{Object, contain, in_each_object, say, warn_of_no_memory, without_signals};
use crate::thread::{is_ours, set_ours};
use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const ATTEMPTS: u32 = 50;
/// What our own code may use. The default of 8 MiB would count against the program's limits on
/// address space and locked memory.
const STACK_BYTES: usize = 192 << 10;

static HAS_FAILED: AtomicBool = AtomicBool::new(false);
/// glibc takes each thread's TLS from its stack.
static TLS_BYTES: AtomicUsize = AtomicUsize::new(0);
static AROUND_CREATION: OnceLock<fn(&mut dyn FnMut())> = OnceLock::new();

#[derive(Clone, Copy, PartialEq)]
enum Stack {
    Small,
    Default,
}

struct Start<F> {
    name: &'static CStr,
    stack: Stack,
    cpus: libc::cpu_set_t,
    work: F,
}

/// `announce` is given the making of each thread of ours, to run between the plugins' hooks.
pub fn announce_threads(announce: fn(&mut dyn FnMut())) {
    let _ = AROUND_CREATION.set(announce);
}

pub(crate) fn are_threads_announced() -> bool {
    AROUND_CREATION.get().is_some()
}

/// Learns what starting a thread needs from the loader, whose lock a forked child may find held.
pub(crate) fn prepare_for_threads() {
    let sizes = in_each_object(|object: &Object| Some(object.tls_bytes()));
    TLS_BYTES.store(sizes.iter().sum(), Relaxed);
}

/// Starts a thread for our own code. The first failure gets a warning.
///
/// On a thread of the program's it runs the plugins' thread hooks, so no lock may be held.
pub fn spawn(name: &'static CStr, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    announced(|| create(name, Stack::Small, work))
}

/// Like [`spawn`], but it runs no code of a plugin's, so the caller may hold locks.
pub fn spawn_unannounced(
    name: &'static CStr,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    create(name, Stack::Small, work)
}

/// Starts a thread with the usual stack, for a plugin's code. It runs no hook either.
pub(crate) fn spawn_for_client(
    name: &'static CStr,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    create(name, Stack::Default, work)
}

/// Runs the plugins' thread hooks around the making of a thread. A thread of ours skips them: a
/// hook may wait for a thread of the program's, which may be waiting for ours.
pub(crate) fn announced<R>(create: impl FnOnce() -> R) -> R {
    let Some(announce) = AROUND_CREATION.get().filter(|_| !is_ours()) else { return create() };
    let (mut create, mut result) = (Some(create), None);
    announce(&mut || result = create.take().map(|create| create()));
    result.expect("the thread is made between the hooks")
}

fn create<F: FnOnce() + Send + 'static>(
    name: &'static CStr,
    stack: Stack,
    work: F,
) -> io::Result<()> {
    let start = Box::into_raw(Box::new(Start { name, stack, cpus: cpus_of_the_job(), work }));
    // SAFETY: `main::<F>` takes the box over; if it never starts, we take the box back.
    let error = without_signals(|| unsafe {
        let error = create_detached(stack, main::<F>, start.cast());
        if error != 0 {
            drop(Box::from_raw(start));
        }
        error
    });
    if error == 0 {
        return Ok(());
    }
    let error = io::Error::from_raw_os_error(error);
    let is_first = !HAS_FAILED.swap(true, Relaxed);
    if !is_there_memory_for_a_stack() {
        warn_of_no_memory();
    } else if is_first {
        say(format_args!("cannot start a thread: {error}; records may be dropped and counted"));
    }
    Err(error)
}

/// glibc gives the same error for a lack of memory as for a limit on threads.
fn is_there_memory_for_a_stack() -> bool {
    let (access, flags) = (libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping overlaps nothing, and nothing uses this one.
    unsafe {
        let pages = libc::mmap(null_mut(), STACK_BYTES, access, flags, -1, 0);
        pages != libc::MAP_FAILED && libc::munmap(pages, STACK_BYTES) == 0
    }
}

/// # Safety
/// `main` may be called with `data` on another thread.
unsafe fn create_detached(
    stack: Stack,
    main: extern "C" fn(*mut c_void) -> *mut c_void,
    data: *mut c_void,
) -> c_int {
    // SAFETY: the attributes are initialized before they are used.
    unsafe {
        let (mut thread, mut small) = (0, std::mem::zeroed());
        libc::pthread_attr_init(&mut small);
        libc::pthread_attr_setstacksize(&mut small, STACK_BYTES + TLS_BYTES.load(Relaxed));
        let mut attributes = if stack == Stack::Small { &raw const small } else { null() };
        let mut error = 0;
        for _ in 0..ATTEMPTS {
            error = libc::pthread_create(&mut thread, attributes, main, data);
            match error {
                // A tunable has made glibc set more aside for TLS than the stack holds.
                libc::EINVAL if !attributes.is_null() => attributes = null(),
                // Linux refuses for a moment while another thread is in an `exec`, which may fail.
                libc::EAGAIN if !HAS_FAILED.load(Relaxed) => _ = libc::usleep(1000),
                _ => break,
            }
        }
        libc::pthread_attr_destroy(&mut small);
        if error == 0 {
            libc::pthread_detach(thread);
        }
        error
    }
}

extern "C" fn main<F: FnOnce()>(start: *mut c_void) -> *mut c_void {
    set_ours(true);
    // SAFETY: `create` gave up this box for us.
    let Start { name, stack, cpus, work } = *unsafe { Box::from_raw(start.cast::<Start<F>>()) };
    // SAFETY: the name is a C string, and the set is valid for the call.
    unsafe {
        libc::sched_setaffinity(0, size_of_val(&cpus), &cpus);
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        libc::prctl(libc::PR_SET_TIMERSLACK, 1000);
    }
    contain(work);
    // If this is the last thread, the program's exit handlers run on it.
    set_ours(false);
    if stack == Stack::Small && has_main_thread_exited() {
        leave_successor();
    }
    null_mut()
}

/// Whether the main thread has called `pthread_exit`, so that the last thread to end calls `exit`.
/// The process's links in `/proc` are that thread's, and go with it.
fn has_main_thread_exited() -> bool {
    std::fs::read_link("/proc/self/exe").is_err()
}

/// Starts a thread with the usual stack that ends just after this one, so that the program's exit
/// handlers never run on a small stack.
fn leave_successor() {
    extern "C" fn outlive(thread: *mut c_void) -> *mut c_void {
        // SAFETY: signal zero only asks whether the thread is there.
        unsafe {
            while libc::syscall(libc::SYS_tgkill, libc::getpid(), thread.addr(), 0) == 0 {
                libc::usleep(100);
            }
        }
        null_mut()
    }

    let this_thread = std::ptr::without_provenance_mut(crate::current_tid().0 as usize);
    // SAFETY: `outlive` takes a thread's ID.
    unsafe { create_detached(Stack::Default, outlive, this_thread) };
}
