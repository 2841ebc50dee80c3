//! Starts the library's *internal* threads. They are detached, receive no signal and never wait for
//! the drain.
//!
//! `std::thread` registers TLS destructors, which takes the dynamic loader's lock: a thread started
//! from a constructor inside `dlopen` would not run until that returned.

use crate::affinity::cpus_of_the_job;
use crate::guard::catch_panic;
use crate::heap::warn_of_no_memory;
use crate::objects::{Object, in_each_object};
use crate::signals::without_signals;
use crate::stderr::warn;
use crate::this_thread::{gettid, is_internal_thread, set_internal_thread};
use std::ffi::{CStr, c_void};
use std::io;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;

const ATTEMPTS: u32 = 50;
/// The stack that the library's own code may use. The default of 8 MiB would count against the
/// program's limits on address space and locked memory.
const STACK_BYTES: usize = 192 << 10;

static HAS_FAILED: AtomicBool = AtomicBool::new(false);
/// The size of a thread's TLS, which glibc takes from its stack.
static TLS_BYTES: AtomicUsize = AtomicUsize::new(0);
static THREAD_HOOKS: OnceLock<fn(&mut dyn FnMut())> = OnceLock::new();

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

/// Sets the function that runs the plugins' thread hooks. It is given a closure that creates an
/// internal thread, and calls that between the hooks.
pub fn set_thread_hooks(hooks: fn(&mut dyn FnMut())) {
    let _ = THREAD_HOOKS.set(hooks);
}

/// Returns whether [`set_thread_hooks`] has been called.
pub fn has_thread_hooks() -> bool {
    THREAD_HOOKS.get().is_some()
}

/// Learns what starting a thread needs from the loader, whose lock a forked child may find held.
pub fn prepare_for_threads() {
    let sizes = in_each_object(|object: &Object| Some(object.tls_bytes()));
    TLS_BYTES.store(sizes.iter().sum(), Relaxed);
}

/// Lets a forked child start our threads without calling the program's allocator.
///
/// glibc calls `calloc` for each new stack, and an allocator other than its own may be left locked
/// by a fork. But a child reuses the stacks of its parent's threads, unless those were joined. So if
/// the program has such an allocator, this leaves some threads that have ended and are never joined.
pub fn keep_stacks_for_forks() {
    /// One each for the drain, the writer and the collection periods.
    const STACKS: usize = 3;

    extern "C" fn note_id(id: *mut c_void) -> *mut c_void {
        // SAFETY: the creator waits for this store.
        unsafe { AtomicU32::from_ptr(id.cast()) }.store(gettid(), SeqCst);
        null_mut()
    }

    let [calloc, create] =
        [libc::calloc as *const (), libc::pthread_create as _].map(|it| it.addr());
    let is_glibcs = |address| {
        let holds = |object: &Object| {
            let name = object.file_name();
            object.contains(address)
                && (name.starts_with(b"libc.so") || name.starts_with(b"libpthread.so"))
        };
        !in_each_object(|object| holds(object).then_some(())).is_empty()
    };
    // A sanitizer replaces both. It is safe across a fork, and would report the threads as leaks.
    if is_glibcs(calloc) || !is_glibcs(create) {
        return;
    }
    for _ in 0..STACKS {
        let id = AtomicU32::new(0);
        // SAFETY: `note_id` takes such a word, which lasts until it has been written.
        let created =
            without_signals(|| unsafe { create_thread(Stack::Small, note_id, id.as_ptr().cast()) });
        while created.is_ok() && (id.load(SeqCst) == 0 || is_alive(id.load(SeqCst))) {
            std::thread::yield_now();
        }
    }
}

fn is_alive(thread: u32) -> bool {
    // SAFETY: signal zero only asks whether the thread is there.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, 0) == 0 }
}

/// Starts a thread for our own code. The first failure gets a warning.
///
/// On a thread of the program's it runs the plugins' thread hooks, so no lock may be held.
pub fn spawn(name: &'static CStr, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    with_thread_hooks(|| create(name, Stack::Small, work))
}

/// Does the same as [`spawn()`], but runs no code of a plugin's, so the caller may hold locks.
pub fn spawn_without_hooks(
    name: &'static CStr,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    create(name, Stack::Small, work)
}

/// Starts a thread while the process exits, without calling the program's allocator, which may be
/// gone or locked by then.
///
/// `pthread_create` would call it, so libc does not know of this thread.
///
/// # Safety
/// The new thread shares the caller's thread-local storage. So `work` may use nothing of libc but
/// plain system calls, and no code of the program's may run on the caller's thread afterwards.
pub unsafe fn spawn_during_exit<F: FnOnce() + Send + 'static>(work: F) -> io::Result<()> {
    extern "C" fn run<F: FnOnce()>(work: *mut c_void) -> libc::c_int {
        // SAFETY: the creator gave up this box for us.
        catch_panic(*unsafe { Box::from_raw(work.cast::<F>()) });
        0
    }

    let stack = vec![0u8; STACK_BYTES].leak().as_mut_ptr_range().end;
    let work = Box::into_raw(Box::new(work));
    let flags = libc::CLONE_VM
        | libc::CLONE_FS
        | libc::CLONE_FILES
        | libc::CLONE_SIGHAND
        | libc::CLONE_THREAD
        | libc::CLONE_SYSVSEM;
    // SAFETY: the stack is never freed, and `run::<F>` takes the box over.
    without_signals(|| match unsafe { libc::clone(run::<F>, stack.cast(), flags, work.cast()) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    })
}

/// Starts a thread with the usual stack, for a plugin's code. It runs no hook either.
pub fn spawn_for_client(
    name: &'static CStr,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    create(name, Stack::Default, work)
}

/// Runs the plugins' thread hooks around the creation of a thread. An internal thread skips them: a
/// hook may wait for a thread of the program's, which may be waiting for the internal one.
pub fn with_thread_hooks<R>(create: impl FnOnce() -> R) -> R {
    let Some(hooks) = THREAD_HOOKS.get().filter(|_| !is_internal_thread()) else {
        return create();
    };
    let (mut create, mut result) = (Some(create), None);
    hooks(&mut || result = create.take().map(|create| create()));
    result.expect("the thread is made between the hooks")
}

fn create<F: FnOnce() + Send + 'static>(
    name: &'static CStr,
    stack: Stack,
    work: F,
) -> io::Result<()> {
    let start = Box::into_raw(Box::new(Start { name, stack, cpus: cpus_of_the_job(), work }));
    // SAFETY: `main::<F>` takes the box over; if it never starts, we take the box back.
    let created = without_signals(|| unsafe {
        (create_thread(stack, main::<F>, start.cast()))
            .map(|thread| libc::pthread_detach(thread))
            .inspect_err(|_| drop(Box::from_raw(start)))
    });
    let Err(error) = created else { return Ok(()) };
    let is_first = !HAS_FAILED.swap(true, Relaxed);
    if !is_there_memory_for_a_stack() {
        warn_of_no_memory();
    } else if is_first {
        warn(format_args!("cannot start a thread: {error}; records may be dropped and counted"));
    }
    Err(error)
}

/// Returns whether a stack can be mapped. glibc gives the same error for a lack of memory as for a
/// limit on threads.
fn is_there_memory_for_a_stack() -> bool {
    let (access, flags) = (libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping overlaps nothing, and nothing uses this one.
    unsafe {
        let pages = libc::mmap(null_mut(), STACK_BYTES, access, flags, -1, 0);
        pages != libc::MAP_FAILED && libc::munmap(pages, STACK_BYTES) == 0
    }
}

/// Creates a joinable thread, and retries while Linux refuses for a passing reason.
///
/// # Safety
/// `main` may be called with `data` on another thread.
unsafe fn create_thread(
    stack: Stack,
    main: extern "C" fn(*mut c_void) -> *mut c_void,
    data: *mut c_void,
) -> io::Result<libc::pthread_t> {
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
        if error == 0 { Ok(thread) } else { Err(io::Error::from_raw_os_error(error)) }
    }
}

extern "C" fn main<F: FnOnce()>(start: *mut c_void) -> *mut c_void {
    set_internal_thread(true);
    // SAFETY: `create` gave up this box for us.
    let Start { name, stack, cpus, work } = *unsafe { Box::from_raw(start.cast::<Start<F>>()) };
    // SAFETY: the name is a C string, and the set is valid for the call.
    unsafe {
        libc::sched_setaffinity(0, size_of_val(&cpus), &cpus);
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        libc::prctl(libc::PR_SET_TIMERSLACK, 1000);
    }
    catch_panic(|| crate::stop_exceptions(work));
    // If this is the last thread, the program's exit handlers run on it.
    set_internal_thread(false);
    if stack == Stack::Small && has_main_thread_exited() {
        spawn_successor();
    }
    null_mut()
}

/// Returns whether the main thread has called `pthread_exit`, so that the last thread to end calls
/// `exit`. The process's links in `/proc` are that thread's, and go with it.
fn has_main_thread_exited() -> bool {
    std::fs::read_link("/proc/self/exe").is_err()
}

/// Starts a thread with the usual stack that ends just after this one, so that the program's exit
/// handlers never run on a small stack.
fn spawn_successor() {
    extern "C" fn outlive(thread: *mut c_void) -> *mut c_void {
        while is_alive(thread.addr() as u32) {
            std::thread::sleep(Duration::from_micros(100));
        }
        null_mut()
    }

    let this_thread = std::ptr::without_provenance_mut(gettid() as usize);
    // SAFETY: `outlive` takes a thread's ID.
    let _ = unsafe {
        create_thread(Stack::Default, outlive, this_thread).map(|it| libc::pthread_detach(it))
    };
}
