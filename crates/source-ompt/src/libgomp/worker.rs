//! Ends the scopes that a worker leaves open in the last barrier of a region.
//!
//! libgomp calls nothing of ours on a worker after that barrier. So the worker ends those scopes
//! when it gets its next region or exits, at the time that the primary thread has left for it. If
//! the process exits first, the last sweep ends them.

use super::waits::Wait;
use crate::abi::THREAD_WORKER;
use crate::region::{self, RegionEnd};
use rocprof_core::current_tid;
use rocprof_os::{List, fast_local, transparently};
use rocprof_record::{Op, Record, Ticks};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

const IN_USE: u64 = u64::MAX;

/// Holds what other threads must know of a worker. libgomp starts new threads for each nested
/// region, so the next worker takes over that of one which has exited.
#[derive(Default)]
pub(super) struct Worker {
    region_end: RegionEnd,
    /// The start of the implicit task whose scopes are open in its last barrier, or else zero.
    open_since: AtomicU64,
    /// It is free once `region_end` has reached this. Until then a primary thread may write there.
    free_from: AtomicU64,
    tid: AtomicU32,
}

struct WorkerState {
    worker: Cell<Option<&'static Worker>>,
    last_barrier: Cell<Wait>,
}

static WORKERS: List<Worker> = List::new();
static EXIT_KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

fast_local!(fn worker_state() -> &WorkerState);

pub(super) fn prepare() {
    EXIT_KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the library is never unloaded, so the destructor stays.
        (unsafe { libc::pthread_key_create(&mut key, Some(worker_exits)) } == 0).then_some(key)
    });
}

impl Worker {
    /// Returns the calling thread's, or `None` if it cannot have one.
    #[inline(always)]
    pub(super) fn own() -> Option<&'static Self> {
        worker_state().worker.get().or_else(Self::start)
    }

    #[cold]
    fn start() -> Option<&'static Self> {
        let key = (*EXIT_KEY.get()?)?;
        let worker = transparently(|| {
            let new = || WORKERS.push(Self { free_from: IN_USE.into(), ..Self::default() });
            let worker = WORKERS.iter().find(|worker| worker.try_take()).unwrap_or_else(new);
            worker.tid.store(current_tid().0, Relaxed);
            // SAFETY: the key exists, and its value is never dereferenced.
            unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(worker).cast()) };
            worker
        })?;
        worker_state().worker.set(Some(worker));
        region::await_ends_in(Some(&worker.region_end));
        region::thread_begin(THREAD_WORKER, null());
        Some(worker)
    }

    fn try_take(&self) -> bool {
        let take = |free_from| (self.region_end.get().0 >= free_from).then_some(IN_USE);
        self.free_from.fetch_update(AcqRel, Acquire, take).is_ok()
    }

    /// Notes that the worker has entered the last barrier of the task that began at `since`.
    #[inline(always)]
    pub(super) fn leave_open(&self, since: Ticks, last_barrier: Wait) {
        worker_state().last_barrier.set(last_barrier);
        self.open_since.store(since.0, Release);
    }
}

/// Ends the scopes of the calling worker's last region, if they are still open.
#[inline(always)]
pub(super) fn end_last_region() {
    let state = worker_state();
    if let Some(worker) = state.worker.get().filter(|it| it.open_since.load(Relaxed) != 0) {
        // A sweep that finds one of these records also finds this store.
        worker.open_since.store(0, Relaxed);
        state.last_barrier.get().end_part(false);
    }
}

/// Runs in the first round of key destructors, and so before the thread is detached.
extern "C" fn worker_exits(_: *mut c_void) {
    let Some(worker) = worker_state().worker.get() else { return };
    let since = worker.open_since.load(Relaxed);
    end_last_region();
    region::thread_end(null());
    region::await_ends_in(None);
    worker_state().worker.set(None);
    worker.free_from.store(since, Release);
}

/// Returns the end of its region, if the record is a scope that an idle worker has left open.
pub(crate) fn unreported_end(record: &Record) -> Option<Ticks> {
    if ![Op::OMP_IMPLICIT_TASK, Op::OMP_SYNC_REGION, Op::OMP_SYNC_REGION_WAIT]
        .contains(&record.op())
    {
        return None;
    }
    let mut workers = WORKERS.iter().filter(|it| it.tid.load(Relaxed) == record.tid().0);
    workers.find_map(|worker| {
        let (since, end) = (worker.open_since.load(Acquire), worker.region_end.get());
        (since != 0 && (since..=end.0).contains(&record.start())).then_some(end)
    })
}
