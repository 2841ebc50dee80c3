//! The thread that empties the rings. It runs no client code.
//!
//! While records come it paces itself, so that producers need not wake it. While none come it
//! parks. It leaves when the program's last thread does, and so never keeps a process alive.

mod pace;
mod retire;
mod route;
mod shortcut;
mod sweep;

pub(crate) use retire::settle_dropped;

use crate::os::{self, Bell, guarded, lock, say};
use crate::process::Process;
use crate::{Sink, client};
use pace::Pace;
use rocprof_record::ContextSet;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::{Duration, Instant};
use sweep::Sweeper;

/// How long the end of the process waits for a sweep that is stuck, say on a dead file server.
const CLOSE_PATIENCE: Duration = Duration::from_secs(12);

/// Waking an idle core can take as long as a busy thread needs to fill its ring.
const SHORTEST_SLEEP: Duration = Duration::from_micros(100);

/// Every event reads it, so it has a cache line to itself.
#[repr(align(128))]
struct Parked(AtomicBool);

static PARKED: Parked = Parked(AtomicBool::new(false));

#[repr(align(128))]
pub(crate) struct Drain {
    sweeper: Mutex<Sweeper>,
    bell: Bell,
    app_threads: AtomicUsize,
    is_running: AtomicBool,
    is_closing: AtomicBool,
    if_close_hangs: OnceLock<fn()>,
}

impl Drain {
    pub(crate) fn new(sink: Option<Box<dyn Sink>>) -> Self {
        Self {
            sweeper: Mutex::new(Sweeper::new(sink)),
            bell: Bell::default(),
            app_threads: AtomicUsize::new(0),
            is_running: AtomicBool::new(false),
            is_closing: AtomicBool::new(false),
            if_close_hangs: OnceLock::new(),
        }
    }

    pub(crate) fn thread_attached(&self, process: &'static Process) {
        self.app_threads.fetch_add(1, SeqCst);
        if self.is_closing.load(SeqCst) || self.is_running.swap(true, SeqCst) {
            return;
        }
        let work = move || {
            if os::contain(|| run(process)).is_none() {
                process.drain.is_running.store(false, SeqCst);
            }
        };
        if os::spawn(c"rocprof-drain", work).is_err() {
            self.is_running.store(false, SeqCst);
        }
    }

    pub(crate) fn thread_detached(&self) {
        if self.app_threads.fetch_sub(1, SeqCst) == 1 {
            self.bell.ring();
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
            return self.bell.wait(Some(length));
        }
        let start = Instant::now();
        while start.elapsed() < length {
            std::thread::yield_now();
        }
    }

    fn sweeper_within(&self, patience: Duration) -> Option<MutexGuard<'_, Sweeper>> {
        let start = Instant::now();
        loop {
            match self.sweeper.try_lock() {
                Ok(sweeper) => return Some(sweeper),
                Err(TryLockError::WouldBlock) if start.elapsed() < patience => {
                    std::thread::sleep(Duration::from_micros(100));
                }
                Err(_) => return None,
            }
        }
    }
}

fn run(process: &'static Process) {
    let drain = &process.drain;
    let mut pace = Pace::new(Instant::now());
    while !drain.is_closing.load(SeqCst) {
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
            drain.bell.wait(Some(nap));
        } else if drain.try_leave() {
            return client::wake_callback_threads();
        } else {
            drain.bell.wait(None);
        }
    }
    watch_the_close(drain);
}

/// The closing thread may have called `exit` from a signal handler, with `malloc`'s lock held.
fn watch_the_close(drain: &Drain) {
    let start = Instant::now();
    while drain.is_running.load(SeqCst) {
        match CLOSE_PATIENCE.checked_sub(start.elapsed()) {
            Some(left) => drain.bell.wait(Some(left)),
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
        hurry();
    }

    compiler_fence(SeqCst);
    if PARKED.0.load(Relaxed) {
        unpark();
    }
}

/// Cuts the drain's nap short.
#[cold]
pub fn hurry() {
    if let Some(process) = Process::current() {
        guarded(|| process.drain.bell.ring());
    }
}

/// Returns when all that was published, or had finished on a GPU, has reached the sink and the
/// buffers. On a thread of ours, which the drain may be waiting for, it only asks for a sweep.
pub fn flush() {
    let Some(process) = Process::current() else { return };
    if crate::thread::is_ours() {
        return hurry();
    }
    guarded(|| os::without_signals(|| lock(&process.drain.sweeper).sweep_all(process)));
}

/// Sends the contexts their last records. On a thread of ours it cannot, as in [`flush`].
pub(crate) fn cut_off(contexts: ContextSet) {
    if let Some(process) = Process::current().filter(|_| !crate::thread::is_ours()) {
        os::without_signals(|| {
            let sweeper = process.drain.sweeper_within(CLOSE_PATIENCE);
            sweeper.map(|mut sweeper| sweeper.cut_off(process, contexts))
        });
    }
}

pub(crate) fn close(process: &'static Process, if_it_hangs: fn()) {
    let drain = &process.drain;
    let _ = drain.if_close_hangs.set(if_it_hangs);
    // The drain thread would otherwise keep taking the lock.
    drain.is_closing.store(true, SeqCst);
    drain.bell.ring();
    os::without_signals(|| match drain.sweeper_within(CLOSE_PATIENCE) {
        Some(mut sweeper) => sweeper.close(process),
        None => say("the trace could not be closed; `rocprof-rs summary` reads what there is"),
    });
    // Only now, so that a thread that was waiting for room has got it.
    drain.is_running.store(false, SeqCst);
    drain.bell.ring();
}

pub(crate) fn forked() {
    PARKED.0.store(false, Relaxed);
}
