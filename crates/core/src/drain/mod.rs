//! The thread that empties the rings. It runs no client code, and leaves writing to another thread.
//!
//! While records come it paces itself, so that producers need not wake it. While none come it
//! parks. It leaves when the program's last thread does, and so never keeps a process alive.

mod pace;
mod retire;
mod route;
mod shortcut;
mod sweep;

pub(crate) use retire::settle_dropped;

use crate::process::Process;
use crate::{Store, WriterThread, client, clock, thread};
use pace::Pace;
use rocprof_os::{Timeout, Wakeup, lock, transparently, wait_until, warn};
use rocprof_record::{ContextSet, Wait};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, OnceLock, TryLockError};
use std::time::{Duration, Instant};
use sweep::Sweeper;

/// How long a flush or the end of the process waits for a sweep that is stuck. It is longer than a
/// sweep waits for a stalled client.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(12);

/// How long `_exit` waits for the drain, which may need a lock that the caller holds.
const IMMEDIATE_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// How long the drain leaves its lock free when another thread is waiting for it.
const PAUSE_FOR_WAITERS: Duration = Duration::from_micros(200);

/// Waking an idle core can take as long as a busy thread needs to fill its ring.
const SHORTEST_SLEEP: Duration = Duration::from_micros(100);

/// Every event reads it, so it has a cache line to itself.
#[repr(align(128))]
struct Parked(AtomicBool);

static PARKED: Parked = Parked(AtomicBool::new(false));

#[repr(align(128))]
pub(crate) struct Drain {
    sweeper: Mutex<Sweeper>,
    /// How many threads are waiting to lock the sweeper.
    waiters: AtomicUsize,
    writer: Option<&'static dyn WriterThread>,
    wakeup: Wakeup,
    app_threads: AtomicUsize,
    is_running: AtomicBool,
    is_closing: AtomicBool,
    if_close_hangs: OnceLock<fn()>,
    /// Set by the first thread that calls `_exit`.
    immediate_exit: OnceLock<ImmediateExit>,
}

/// A request that the drain saves the trace.
struct ImmediateExit {
    /// Whether the caller is among the threads that the drain counts.
    is_counted: bool,
    is_done: AtomicBool,
}

impl Drain {
    pub(crate) fn new(store: Option<Store>) -> Self {
        Self {
            writer: store.as_ref().and_then(|store| store.writer),
            sweeper: Mutex::new(Sweeper::new(store.map(|store| store.sink))),
            waiters: AtomicUsize::new(0),
            wakeup: Wakeup::default(),
            app_threads: AtomicUsize::new(0),
            is_running: AtomicBool::new(false),
            is_closing: AtomicBool::new(false),
            if_close_hangs: OnceLock::new(),
            immediate_exit: OnceLock::new(),
        }
    }

    pub(crate) fn thread_attached(&self, process: &'static Process) {
        self.app_threads.fetch_add(1, SeqCst);
        // Untraced, the process would be gone by now, and the trace may take no more records.
        while self.immediate_exit.get().is_some() {
            std::thread::sleep(IMMEDIATE_EXIT_TIMEOUT);
        }
        if self.is_closing.load(SeqCst) || self.is_running.swap(true, SeqCst) {
            return;
        }
        let writer = self.writer;
        writer.inspect(|writer| writer.drain_starts());
        let work = move || {
            if rocprof_os::catch_panic(|| run(process)).is_none() {
                process.drain.is_running.store(false, SeqCst);
            }
            writer.inspect(|writer| writer.drain_ends());
        };
        if rocprof_os::spawn(c"rocprof-drain", work).is_err() {
            self.is_running.store(false, SeqCst);
            writer.inspect(|writer| writer.drain_ends());
        }
    }

    pub(crate) fn thread_detached(&self) {
        if self.app_threads.fetch_sub(1, SeqCst) == 1 {
            self.wakeup.ring();
        }
    }

    pub(crate) fn has_app_threads(&self) -> bool {
        self.app_threads.load(SeqCst) > 0
    }

    pub(crate) fn can_be_awaited(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    /// Whether the drain thread is to leave. A thread that attaches meanwhile either stops it
    /// from leaving, or starts another.
    fn try_leave(&self) -> bool {
        if self.has_app_threads() {
            return false;
        }
        self.is_running.store(false, SeqCst);
        !self.has_app_threads() || self.is_running.swap(true, SeqCst)
    }

    fn nap(&self, length: Duration) {
        if length >= SHORTEST_SLEEP {
            return self.wakeup.wait(Some(length));
        }
        let start = Instant::now();
        while start.elapsed() < length {
            std::thread::yield_now();
        }
    }

    /// Runs `work` with signals blocked, once the sweeper is free. Signals stay open while it
    /// waits. Returns `None` if the sweeper stays busy for too long, or has panicked.
    fn with_sweeper<R>(&self, mut work: impl FnMut(&mut Sweeper) -> R) -> Option<R> {
        let mut result = None;
        let mut is_settled = || {
            rocprof_os::without_signals(|| match self.sweeper.try_lock() {
                Ok(mut sweeper) => {
                    result = Some(work(&mut sweeper));
                    true
                }
                Err(error) => matches!(error, TryLockError::Poisoned(_)),
            })
        };
        if !is_settled() {
            self.waiters.fetch_add(1, Relaxed);
            wait_until(CLOSE_TIMEOUT, is_settled);
            self.waiters.fetch_sub(1, Relaxed);
        }
        result
    }

    fn serve_immediate_exit(&self, process: &Process) {
        let Some(exit) = self.immediate_exit.get().filter(|exit| !exit.is_done.load(SeqCst)) else {
            return;
        };
        let mut sweeper = lock(&self.sweeper);
        if self.app_threads.load(SeqCst) > usize::from(exit.is_counted) {
            sweeper.save(process);
        } else if let Some(sink) = sweeper.close(process) {
            sink.finish();
        }
        exit.is_done.store(true, SeqCst);
    }
}

fn run(process: &'static Process) {
    let drain = &process.drain;
    let mut pace = Pace::new(Instant::now());
    while !drain.is_closing.load(SeqCst) {
        if drain.waiters.load(Relaxed) > 0 {
            std::thread::sleep(PAUSE_FOR_WAITERS);
        }
        drain.serve_immediate_exit(process);
        let began = Instant::now();
        let found = lock(&drain.sweeper).sweep(process);
        let nap = pace.next_nap(began, Instant::now(), found.load);
        if found.more {
            continue;
        }
        if found.load > 0.0 || found.in_flight || !pace.is_slowest() {
            // Only a change is written, to leave the producers' copies of the line alone.
            if PARKED.0.load(Relaxed) {
                PARKED.0.store(false, SeqCst);
            }
            drain.nap(nap);
        } else if !PARKED.0.swap(true, SeqCst) {
            // A producer that has just missed the flag is found by one more sweep, a whole nap
            // later. That spares the hot path a fence, and the process a `membarrier`.
            drain.wakeup.wait(Some(nap));
        } else if drain.try_leave() {
            return client::wake_callback_threads();
        } else {
            drain.wakeup.wait(None);
        }
    }
    watch_the_close(drain);
}

/// The closing thread may have called `exit` from a signal handler, with `malloc`'s lock held.
fn watch_the_close(drain: &Drain) {
    let mut timeout = Timeout::new(CLOSE_TIMEOUT);
    while drain.is_running.load(SeqCst) {
        match timeout.next_sleep() {
            Some(left) => drain.wakeup.wait(Some(left)),
            None => return drain.if_close_hangs.get().map_or((), |give_up| give_up()),
        }
    }
}

/// Follows each publication, and whatever else gives the drain something to do.
#[inline(always)]
pub fn wake_if_parked() {
    #[cold]
    #[inline(never)]
    fn unpark() {
        PARKED.0.store(false, SeqCst);
        wake_drain();
    }

    compiler_fence(SeqCst);
    if PARKED.0.load(Relaxed) {
        unpark();
    }
}

/// Cuts the drain's nap short.
#[cold]
pub fn wake_drain() {
    if let Some(process) = Process::current() {
        transparently(|| process.drain.wakeup.ring());
    }
}

/// Returns when all that was published, or had finished on a GPU, has reached the sink and the
/// buffers, or after 12 s if the drain is stuck. It does not wait for storage. On a thread of
/// ours, which the drain may be waiting for, it only asks for a sweep.
pub fn flush() {
    let Some(process) = Process::current() else { return };
    if rocprof_os::is_internal_thread() {
        return wake_drain();
    }
    transparently(|| {
        let start = clock::boottime();
        process.drain.with_sweeper(|sweeper| sweeper.sweep_all(process));
        process.storage.count_wait_since(Wait::Flush, start);
    });
}

/// Sends the contexts their last records. On a thread of ours it cannot, as in [`flush`].
pub(crate) fn cut_off(contexts: ContextSet) {
    if let Some(process) = Process::current().filter(|_| !rocprof_os::is_internal_thread()) {
        process.drain.with_sweeper(|sweeper| sweeper.cut_off(process, contexts));
    }
}

/// Has the drain store all that was recorded, for a process that is about to call `_exit`. The
/// trace is closed too, unless other threads may still be recording.
///
/// It is safe in a signal handler: the caller takes no lock, and waits for at most a second.
pub fn save_for_immediate_exit() {
    let Some(drain) = Process::current().map(|process| &process.drain) else { return };
    if rocprof_os::is_internal_thread() || drain.is_closing.load(SeqCst) {
        return;
    }
    let is_counted = thread::is_counted();
    let exit = drain
        .immediate_exit
        .get_or_init(|| ImmediateExit { is_counted, is_done: AtomicBool::new(false) });
    drain.wakeup.ring();
    wait_until(IMMEDIATE_EXIT_TIMEOUT, || exit.is_done.load(SeqCst) || !drain.can_be_awaited());
}

pub(crate) fn close(process: &'static Process, if_it_hangs: fn()) {
    let drain = &process.drain;
    let _ = drain.if_close_hangs.set(if_it_hangs);
    // The drain thread would otherwise keep taking the lock.
    drain.is_closing.store(true, SeqCst);
    drain.wakeup.ring();
    let closed = drain.with_sweeper(|sweeper| sweeper.close(process));
    if closed.is_none() {
        warn("the trace could not be closed; `rocprof-rs summary` reads what there is");
    }
    // Only now, so that a thread that was waiting for room has got it. This also ends the watch:
    // the sink has its own limit on the wait for storage.
    drain.is_running.store(false, SeqCst);
    drain.wakeup.ring();
    if let Some(sink) = closed.flatten() {
        sink.finish();
    }
}

pub(crate) fn forked() {
    PARKED.0.store(false, Relaxed);
}
