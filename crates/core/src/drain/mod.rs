//! The drain: the thread that empties the rings.
//!
//! One pass over the sources and the rings is a *sweep*. While records come, the drain paces its
//! sweeps so that producers need not wake it. While none come, it parks. It exits when the
//! program's last thread does, and so never keeps a process alive. It leaves buffer callbacks and
//! the writing of files to other threads. Where it would hold the program up, busy threads take a
//! share of its work. A process on standby has a drain thread only during a capture, or if it has a
//! plugin.

mod heartbeat;
mod pace;
mod retire;
mod route;
mod route_cache;
mod share;
mod sweep;

use crate::exact_set::ExactSet;
use crate::sink::{Store, WriterThread};
use crate::thread::{self, Process, ThreadShared};
use crate::wakeup::{DRAIN, PARKED, has_program_threads, is_drain_running, wake_drain};
use crate::{buffers, clock, context, interest};
use heartbeat::Heartbeat;
use pace::Pace;
use rocprof_os::{PerProcess, Timeout, has_main_thread_exited, lock};
use rocprof_os::{transparently, wait_until, warn};
use rocprof_record::Wait;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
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

/// How long a thread that has packed its full ring tries to store it. Another thread that does the
/// same needs a few microseconds, and one that has lost its core is not worth waiting for.
const STORING_PATIENCE: Duration = Duration::from_micros(50);

/// Waking an idle core can take as long as a busy thread needs to fill its ring.
const SHORTEST_SLEEP: Duration = Duration::from_micros(100);

static CURRENT: PerProcess<OnceLock<Drain>> = PerProcess::new();

#[repr(align(128))]
struct Drain {
    sweeper: Mutex<Sweeper>,
    /// How many threads are waiting to lock the sweeper.
    waiters: AtomicUsize,
    writer: Option<&'static dyn WriterThread>,
    is_closing: AtomicBool,
    if_close_hangs: OnceLock<fn()>,
    /// The request of the first thread that calls `_exit`.
    immediate_exit: OnceLock<ImmediateExit>,
}

/// Asks the drain to save the trace.
struct ImmediateExit {
    /// Whether the caller is among the threads that the drain counts.
    is_counted: bool,
    is_done: AtomicBool,
}

/// Makes the process's drain. Its thread starts when a thread of the program attaches.
pub(crate) fn create(store: Option<Store>) {
    CURRENT.get().get_or_init(|| Drain {
        writer: store.as_ref().and_then(|store| store.writer),
        sweeper: Mutex::new(Sweeper::new(store.map(|store| store.sink))),
        waiters: AtomicUsize::new(0),
        is_closing: AtomicBool::new(false),
        if_close_hangs: OnceLock::new(),
        immediate_exit: OnceLock::new(),
    });
}

/// Returns the drain and what it reads, if the process has had its first event.
fn current() -> Option<(&'static Drain, &'static Process)> {
    let process = Process::current()?;
    Some((CURRENT.peek()?.get()?, process))
}

/// Counts a thread of the program, and starts the drain thread unless it is running.
pub(crate) fn thread_attached() {
    let Some((drain, _)) = current() else { return };
    DRAIN.program_threads.fetch_add(1, SeqCst);
    // Untraced, the process would be gone by now, and the trace may take no more records.
    while drain.immediate_exit.get().is_some() {
        std::thread::sleep(IMMEDIATE_EXIT_TIMEOUT);
    }
    start_thread();
}

/// Returns whether nothing needs a drain thread: the process is on standby, and has no plugin.
fn is_idle_on_standby() -> bool {
    DRAIN.is_on_standby.load(SeqCst) && context::bits_in_use() == 1
}

/// Starts the drain thread, unless it is running or nothing needs it.
pub(crate) fn start_thread() {
    let Some((drain, process)) = current().filter(|_| !is_idle_on_standby()) else { return };
    if drain.is_closing.load(SeqCst) || DRAIN.is_running.swap(true, SeqCst) {
        return;
    }
    interest::CONTROL.mailbox.count_drain(true);
    if let Some(writer) = drain.writer {
        writer.drain_starts();
    }
    let end_writer = move || {
        interest::CONTROL.mailbox.count_drain(false);
        // At exit the writer has work left, and starting another thread for it could fail or hang.
        if let Some(writer) = drain.writer.filter(|_| !drain.is_closing.load(SeqCst)) {
            writer.drain_ends();
        }
    };
    let work = move || {
        if rocprof_os::catch_panic(|| run(drain, process)).is_none() {
            DRAIN.is_running.store(false, SeqCst);
        }
        end_writer();
    };
    if rocprof_os::spawn(c"rocprof-drain", work).is_err() {
        DRAIN.is_running.store(false, SeqCst);
        end_writer();
    }
}

pub(crate) fn thread_detached() {
    if DRAIN.program_threads.fetch_sub(1, SeqCst) == 1 {
        DRAIN.wakeup().notify();
    }
}

/// Returns whether the drain thread is to exit. A thread that makes it needed meanwhile either keeps
/// it from exiting, or starts another.
fn try_leave(is_needed: fn() -> bool) -> bool {
    if is_needed() {
        return false;
    }
    DRAIN.is_running.store(false, SeqCst);
    !is_needed() || DRAIN.is_running.swap(true, SeqCst)
}

/// Empties the calling thread's full ring, if the process is on standby and has no drain thread.
/// The ring then has only definitions, which the sink keeps for a later capture.
pub(crate) fn sweep_on_standby(shared: &'static ThreadShared) {
    // A signal handler may have forked while the thread was writing to its parent's ring.
    let is_ours = |(_, process): &(_, &Process)| std::ptr::eq(*process, shared.process);
    if let Some((drain, process)) = current().filter(is_ours)
        && is_idle_on_standby()
    {
        drain.with_sweeper(|sweeper| sweeper.sweep_thread(process, shared));
    }
}

fn sleep_or_yield(length: Duration) {
    if length >= SHORTEST_SLEEP {
        return DRAIN.wakeup().wait(Some(length));
    }
    let start = Instant::now();
    while start.elapsed() < length {
        std::thread::yield_now();
    }
}

impl Drain {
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
        if DRAIN.program_threads.load(SeqCst) > usize::from(exit.is_counted) {
            sweeper.save(process);
        } else if let Some(sink) = sweeper.close(process) {
            sink.finish();
        }
        exit.is_done.store(true, SeqCst);
    }
}

fn run(drain: &Drain, process: &Process) {
    let mut pace = Pace::new(Instant::now());
    let mut heartbeat = Heartbeat::new(process.storage.shared);
    while !drain.is_closing.load(SeqCst) {
        if drain.waiters.load(Relaxed) > 0 {
            std::thread::sleep(PAUSE_FOR_WAITERS);
        }
        drain.serve_immediate_exit(process);
        let began = Instant::now();
        heartbeat.beat_if_due(began);
        let mut sweeper = lock(&drain.sweeper);
        let (found, has_left_some) = sweeper.sweep_at_pace(process);
        let due = sweeper.next_sweep_within();
        drop(sweeper);
        let due = due.filter(|_| has_program_threads() || !has_main_thread_exited());
        let sleep = pace.next_sleep(began, Instant::now(), found.load);
        let sleep = if has_left_some { sleep.min(share::INTERVAL) } else { sleep };
        if found.more {
            continue;
        }
        let is_busy = found.load > 0.0 || found.in_flight || has_left_some || due.is_some();
        if !is_busy && try_leave(|| !is_idle_on_standby()) {
            return;
        } else if is_busy || !pace.is_slowest() {
            // Only a change is written, to leave the producers' copies of the line alone.
            if PARKED.0.load(Relaxed) {
                PARKED.0.store(false, SeqCst);
            }
            sleep_or_yield(due.map_or(sleep, |due| due.min(sleep)));
        } else if !PARKED.0.swap(true, SeqCst) {
            // A producer that has just missed the flag is found by one more sweep, a whole period
            // later. That spares the hot path a fence, and the process a `membarrier`.
            DRAIN.wakeup().wait(Some(sleep));
        } else if try_leave(has_program_threads) {
            return buffers::wake_callback_threads();
        } else {
            heartbeat.park();
        }
    }
    watch_the_close(drain);
}

/// Runs the `if_close_hangs` function if the closing thread does not finish in time. That thread
/// may have called `exit` from a signal handler, with `malloc`'s lock held.
fn watch_the_close(drain: &Drain) {
    let mut timeout = Timeout::new(CLOSE_TIMEOUT);
    while DRAIN.is_running.load(SeqCst) {
        match timeout.next_sleep() {
            Some(left) => DRAIN.wakeup().wait(Some(left)),
            None => return drain.if_close_hangs.get().map_or((), |give_up| give_up()),
        }
    }
}

/// Waits until all that was published, or had finished on a GPU, has reached the sink and the
/// buffers. It does not wait for storage, and gives up after 12 s if the drain is stuck.
///
/// On an internal thread, which the drain may be waiting for, it only asks for a sweep.
pub fn flush() {
    let Some((drain, process)) = current() else { return };
    if rocprof_os::is_internal_thread() {
        return wake_drain();
    }
    transparently(|| {
        let start = clock::boottime();
        drain.with_sweeper(|sweeper| sweeper.sweep_all(process));
        process.storage.count_wait_since(Wait::Flush, start);
    });
}

/// Stores what the calling thread has packed, unless the drain must do that or is in the way.
pub(crate) fn store_offers(shared: &'static ThreadShared) {
    // A signal handler may have forked while the thread was packing its parent's ring.
    let is_ours = |(_, process): &(_, &Process)| std::ptr::eq(*process, shared.process);
    let Some((drain, _)) = current().filter(is_ours) else { return };
    let start = Instant::now();
    rocprof_os::without_signals(|| {
        while drain.waiters.load(Relaxed) == 0 && start.elapsed() < STORING_PATIENCE {
            match drain.sweeper.try_lock() {
                Ok(mut sweeper) => return sweeper.store_offers(shared),
                Err(_) => std::hint::spin_loop(),
            }
        }
    });
}

/// Sends `contexts` their last records. On an internal thread it does nothing, as that must not
/// wait for the drain.
pub(crate) fn cut_off(contexts: ExactSet) {
    if let Some((drain, process)) = current().filter(|_| !rocprof_os::is_internal_thread()) {
        drain.with_sweeper(|sweeper| sweeper.cut_off(process, contexts));
    }
}

/// Has the drain store all that was recorded, for a process that is about to call `_exit`. The
/// trace is closed too, unless other threads may still be recording.
///
/// It is safe in a signal handler: the caller takes no lock, and waits for at most a second.
pub fn save_for_immediate_exit() {
    let Some((drain, _)) = current() else { return };
    if rocprof_os::is_internal_thread() || drain.is_closing.load(SeqCst) {
        return;
    }
    let is_counted = thread::is_counted();
    let exit = drain
        .immediate_exit
        .get_or_init(|| ImmediateExit { is_counted, is_done: AtomicBool::new(false) });
    DRAIN.wakeup().notify();
    wait_until(IMMEDIATE_EXIT_TIMEOUT, || exit.is_done.load(SeqCst) || !is_drain_running());
}

/// Makes the last sweep and closes the sink, on the calling thread.
pub(crate) fn close(if_it_hangs: fn()) {
    let Some((drain, process)) = current() else { return };
    let _ = drain.if_close_hangs.set(if_it_hangs);
    // The drain thread would otherwise keep taking the lock.
    drain.is_closing.store(true, SeqCst);
    DRAIN.wakeup().notify();
    let closed = drain.with_sweeper(|sweeper| sweeper.close(process));
    if closed.is_none() {
        warn("the trace could not be closed; `rocprof-rs summary` reads what there is");
    }
    // This comes only now, so that a thread that was waiting for space has got it. This also ends
    // the watch: the sink has its own limit on the wait for storage.
    DRAIN.is_running.store(false, SeqCst);
    DRAIN.wakeup().notify();
    if let Some(sink) = closed.flatten() {
        sink.finish();
    }
}
