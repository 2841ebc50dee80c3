//! Limits the CPU time that parsing one symbol takes.
//!
//! `cpp_demangle` backtracks. If it cannot parse something inside nested templates, it tries each
//! level around that in several ways, so a symbol of a hundred bytes can take years. It has no way
//! to be interrupted. So it parses a copy, and a watchdog thread erases that copy when the time is
//! up. Every remaining attempt then fails at its first byte.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// The longest symbol that a trace stores takes a few milliseconds, if it can be parsed at all.
const CPU_TIME_LIMIT: Duration = Duration::from_millis(250);
const POLLING_INTERVAL: Duration = Duration::from_millis(20);

/// A copy of a symbol in pages of its own, which can be erased with one system call.
pub(crate) struct ErasableCopy {
    pages: *mut c_void,
    bytes: usize,
}

/// Holds what the watchdog shares with the thread that it watches.
struct Watch<'a> {
    copy: &'a ErasableCopy,
    /// The CPU clock of the watched thread. Unlike the wall clock, it ignores stops and load.
    clock: libc::clockid_t,
    deadline: Duration,
    is_done: *mut libc::sem_t,
    has_expired: AtomicBool,
}

impl ErasableCopy {
    /// Copies the text. Returns `None` if no memory can be mapped.
    pub(crate) fn of(text: &str) -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping overlaps nothing, and it has room for the text.
        unsafe {
            let pages = libc::mmap(null_mut(), text.len(), access, flags, -1, 0);
            if pages == libc::MAP_FAILED {
                return None;
            }
            pages.cast::<u8>().copy_from(text.as_ptr(), text.len());
            Some(Self { pages, bytes: text.len() })
        }
    }

    /// Runs `parse` on the copy. Returns `None` if the time ran out.
    ///
    /// The watchdog is a bare pthread, since `std::thread` takes the dynamic loader's lock, and the
    /// caller may be inside `dlopen`. If no thread can be started, there is no limit.
    pub(crate) fn parse_in_time<'a, T>(&'a self, parse: impl FnOnce(&'a [u8]) -> T) -> Option<T> {
        // SAFETY: the pages stay mapped for `'a`. As with a mapped file, the kernel may change their
        // content under the slice. The parser checks every index against the length, which does not
        // change, and its result is then thrown away. `watch` and the semaphore outlive the thread,
        // since `Watchdog` joins it.
        unsafe {
            let (mut clock, mut is_done, mut thread) = (0, std::mem::zeroed(), 0);
            libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock);
            let is_done = &raw mut is_done;
            libc::sem_init(is_done, 0, 0);
            let deadline = time_on(clock) + CPU_TIME_LIMIT;
            let watch = Watch { copy: self, clock, deadline, is_done, has_expired: false.into() };
            let argument = (&raw const watch).cast_mut().cast();
            let is_started = libc::pthread_create(&mut thread, null(), run_watchdog, argument) == 0;
            let watchdog = is_started.then(|| Watchdog { thread, is_done });
            let result = parse(std::slice::from_raw_parts(self.pages.cast(), self.bytes));
            drop(watchdog);
            (!watch.has_expired.load(SeqCst)).then_some(result)
        }
    }
}

impl Drop for ErasableCopy {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping, and nothing borrows it any more.
        unsafe { libc::munmap(self.pages, self.bytes) };
    }
}

/// A running watchdog. Dropping it ends the thread, also when the parser panics.
struct Watchdog {
    thread: libc::pthread_t,
    is_done: *mut libc::sem_t,
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // SAFETY: the semaphore is initialized, and the thread has not been joined.
        unsafe {
            libc::sem_post(self.is_done);
            libc::pthread_join(self.thread, null_mut());
        }
    }
}

extern "C" fn run_watchdog(watch: *mut c_void) -> *mut c_void {
    // SAFETY: `parse_in_time` passes a `Watch`, and keeps it and the copy until this thread ends.
    unsafe {
        let Watch { copy, clock, deadline, is_done, has_expired } = &*watch.cast::<Watch>();
        while time_on(*clock) < *deadline {
            let next = time_on(libc::CLOCK_REALTIME) + POLLING_INTERVAL;
            let (tv_sec, tv_nsec) = (next.as_secs() as _, next.subsec_nanos().into());
            if libc::sem_timedwait(*is_done, &libc::timespec { tv_sec, tv_nsec }) == 0 {
                return null_mut();
            }
        }
        has_expired.store(true, SeqCst);
        // New pages replace the old in one step. Unlike `madvise`, this works on locked memory too.
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        libc::mmap(copy.pages, copy.bytes, libc::PROT_READ, flags, -1, 0);
    }
    null_mut()
}

fn time_on(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the structure is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
