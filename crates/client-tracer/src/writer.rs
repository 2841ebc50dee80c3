//! Runs the thread that does a process's writing, so that no other thread waits for storage.
//!
//! The thread gathers chunks for a short time and then writes all that there are, so the slower
//! storage is, the larger each write becomes. If the thread cannot be started, the callers do its
//! work themselves.

use crate::store::FileStore;
use rocprof_core::WriterThread;
use rocprof_os::{Timeout, catch_panic, lock, spawn_without_hooks};
use rocprof_record::Loss;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A write begins when this much has gathered, or after [`GATHERING_TIME`].
const WRITE_BYTES: u64 = 256 << 10;
const GATHERING_TIME: Duration = Duration::from_millis(50);
/// How long the thread stays with no drain running. The first drain starts just after it does.
const LINGERING_TIME: Duration = Duration::from_millis(50);

pub(crate) struct Writer {
    pub(crate) store: FileStore,
    control: Mutex<Control>,
    /// Wakes the thread.
    has_work: Condvar,
    /// Wakes the threads that wait for the writer.
    has_progressed: Condvar,
}

#[derive(Default)]
struct Control {
    phase: Phase,
    drains: usize,
    /// How many threads are waiting for the writer. While there are any, it writes without
    /// gathering.
    waiters: usize,
    /// How many pieces of work the writer has finished.
    rounds: u64,
    /// Other work that may wait for storage. It is done before the next write.
    tasks: Vec<Box<dyn FnOnce() + Send>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    NoThread,
    Idle,
    Gathering,
    Working,
}

fn wait<'a>(
    condition: &Condvar,
    control: MutexGuard<'a, Control>,
    limit: Option<Duration>,
) -> MutexGuard<'a, Control> {
    match limit {
        Some(limit) => {
            condition.wait_timeout(control, limit).unwrap_or_else(PoisonError::into_inner).0
        }
        None => condition.wait(control).unwrap_or_else(PoisonError::into_inner),
    }
}

/// Keeps the calling thread from taking a core away from another thread whenever it wakes. A write
/// can wait a moment, but a busy thread's ring fills while the drain is off its core.
fn stop_preempting() {
    // SAFETY: the calls take plain data. A job that has chosen another policy keeps it.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
        }
    }
}

impl Writer {
    pub(crate) fn new(store: FileStore) -> Self {
        let (control, has_work, has_progressed) = Default::default();
        Self { store, control, has_work, has_progressed }
    }

    /// Notifies the writer that the backlog has grown. It makes a system call only to start a
    /// write.
    pub(crate) fn notify(&self) {
        if !self.notify_thread() {
            self.write_all();
        }
    }

    /// Does the same as [`Writer::notify`], but never writes. Returns false if there is work and no
    /// thread to do it.
    pub(crate) fn notify_thread(&self) -> bool {
        let Some(bytes) = self.store.waiting_bytes() else { return true };
        let phase = lock(&self.control).phase;
        match phase {
            Phase::Idle => self.has_work.notify_one(),
            Phase::Gathering if bytes >= WRITE_BYTES => self.has_work.notify_one(),
            Phase::Gathering | Phase::Working | Phase::NoThread => {}
        }
        phase != Phase::NoThread
    }

    /// Waits until all work is done. Returns false if none has ended for as long as `timeout`.
    pub(crate) fn flush(&'static self, timeout: Duration) -> bool {
        self.start_thread();
        let (mut control, mut timeout) = (lock(&self.control), Timeout::new(timeout));
        control.waiters += 1;
        self.has_work.notify_one();
        while control.phase == Phase::Working
            || control.phase != Phase::NoThread && self.is_busy(&control)
        {
            let (Some(sleep), rounds) = (timeout.next_sleep(), control.rounds) else {
                control.waiters -= 1;
                return false;
            };
            control = wait(&self.has_progressed, control, Some(sleep));
            if control.rounds != rounds {
                timeout.restart();
            }
        }
        control.waiters -= 1;
        let has_thread = control.phase != Phase::NoThread;
        drop(control);
        if !has_thread {
            self.write_all();
        }
        true
    }

    /// Has the thread run `task`, and waits for that as [`Writer::flush`] does.
    pub(crate) fn run_task(&'static self, timeout: Duration, task: impl FnOnce() + Send + 'static) {
        self.add_task(task);
        self.flush(timeout);
    }

    /// Has the thread run `task`, and does not wait.
    pub(crate) fn add_task(&self, task: impl FnOnce() + Send + 'static) {
        lock(&self.control).tasks.push(Box::new(task));
        self.has_work.notify_one();
    }

    /// Restarts the timeout of the threads that wait for a long task.
    pub(crate) fn note_progress(&self) {
        lock(&self.control).rounds += 1;
    }

    fn is_busy(&self, control: &Control) -> bool {
        !control.tasks.is_empty() || self.store.waiting_bytes().is_some()
    }

    fn write_all(&self) {
        while self.store.waiting_bytes().is_some() {
            self.store.write_next();
        }
    }

    fn start_thread(&'static self) {
        let mut control = lock(&self.control);
        if control.phase != Phase::NoThread {
            return;
        }
        control.phase = Phase::Working;
        drop(control);
        let stop = move || {
            lock(&self.control).phase = Phase::NoThread;
            self.has_progressed.notify_all();
        };
        let work = move || catch_panic(|| self.run()).unwrap_or_else(stop);
        spawn_without_hooks(c"rocprof-write", work).unwrap_or_else(|_| stop());
    }

    fn run(&self) {
        stop_preempting();
        let mut control = lock(&self.control);
        loop {
            control.phase = Phase::Idle;
            self.has_progressed.notify_all();
            while !self.is_busy(&control) {
                let limit = (control.drains == 0).then_some(LINGERING_TIME);
                control = wait(&self.has_work, control, limit);
                if limit.is_some() && control.drains == 0 && !self.is_busy(&control) {
                    control.phase = Phase::NoThread;
                    return;
                }
            }
            let waiting = self.store.waiting_bytes();
            if control.waiters == 0
                && waiting.is_some_and(|bytes| (1..WRITE_BYTES).contains(&bytes))
            {
                control.phase = Phase::Gathering;
                control = wait(&self.has_work, control, Some(GATHERING_TIME));
            }
            control.phase = Phase::Working;
            let task = control.tasks.pop_if(|_| self.store.is_settled());
            drop(control);
            match task {
                Some(task) => task(),
                None => self.write_next(),
            }
            control = lock(&self.control);
            control.rounds += 1;
        }
    }

    fn write_next(&self) {
        self.store.write_next();
        // The drain may be parked, and must now store the definitions that there was no room for.
        if self.store.output().backlog.refusal() == Some(Loss::BacklogFull) {
            rocprof_core::wake_drain();
        }
    }
}

impl WriterThread for Writer {
    fn drain_starts(&'static self) {
        lock(&self.control).drains += 1;
        self.start_thread();
    }

    fn drain_ends(&self) {
        lock(&self.control).drains -= 1;
        self.has_work.notify_one();
    }
}
