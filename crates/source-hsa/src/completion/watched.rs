//! The program's own signals, from which we read the times of its work.
//!
//! The GPU writes both times before it lowers a signal's value, and a store of a new value leaves
//! them alone. Only the next work that completes the signal overwrites them, and we see that work
//! before the GPU does. So the times are read at the first of these: a collector finds the signal
//! lowered, it comes with more work, or it is destroyed.

use super::collector::{Collector, Outcome, QueueFacts, copy_timestamps};
use super::proxies::SavedTimes;
use super::work::Work;
use super::{IN_FLIGHT, note_work};
use crate::runtime::Runtime;
use crate::signal::Signal;
use crate::sync::lock_keeping_errno;
use hsa_sys::hsa_signal_t;
use rocprof_core::{Thread, wake_if_parked};
use rocprof_os::HandleMap;
use rocprof_os::{lock, transparently, wait_until};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

/// How long the destruction of a signal waits for the call that submitted its copy to return.
const SUBMISSION_TIMEOUT: Duration = Duration::from_secs(1);

/// No work that we watch has the signal.
const IDLE: u8 = 0;
/// A thread is submitting work with it, and has the records.
const CLAIMED: u8 = 1;
const RUNNING: u8 = 2;
/// A collector has seen an end time, but not the value lowered. The program may have raised it.
const STAMPED: u8 = 3;

/// What we know of one signal of the program's. It serves each signal that gets that address.
#[derive(Default)]
pub(crate) struct Watch {
    handle: AtomicU64,
    /// The state, which changes under the lock of `work`, except from [`RUNNING`] to [`STAMPED`].
    state: AtomicU8,
    work: Mutex<Work>,
    /// Counts the packets and copies, traced or not, that got the signal.
    submitted: AtomicU32,
    /// That count when the program last saw the signal complete, and we collected.
    observed: AtomicU32,
    pub(crate) saved_times: SavedTimes,
    /// Whether the last work was recorded by its end time alone. The GPU may then still have to lower
    /// the value for that work, so a low value does not show that the next has finished.
    may_be_lowered_late: AtomicBool,
    /// Whether it is in [`Watches::added`] or [`Watches::listed`].
    is_listed: AtomicBool,
    next_added: AtomicPtr<Watch>,
}

pub(super) struct Watches {
    by_handle: HandleMap<Watch, 4096>,
    /// A stack of the watches that have begun to run. Submitters push to it without waiting.
    added: AtomicPtr<Watch>,
    /// The watches that may be running, oldest first. Their signals are read only under this lock.
    listed: Mutex<Vec<&'static Watch>>,
    has_listed: AtomicBool,
}

impl Default for Watches {
    fn default() -> Self {
        let (added, listed, has_listed) = Default::default();
        Self { by_handle: HandleMap::new(), added, listed, has_listed }
    }
}

/// Notes that work is being submitted with that signal, and returns whether it may overwrite the
/// times of work that we watch. If so it needs a [`Claim`], even if it is not traced.
#[inline]
pub(crate) fn is_watched(signal: Signal) -> bool {
    let watch = IN_FLIGHT.get().watches.note_submission(signal);
    watch.is_some_and(|watch| watch.state.load(Acquire) != IDLE)
}

/// The right to submit one piece of work with a signal of the program's.
pub(crate) struct Claim {
    programs: Signal,
    watch: &'static Watch,
    /// The signal that replaces the program's, if that is shared.
    proxy: Option<Signal>,
    pub(crate) work: Work,
}

impl Claim {
    /// Chooses the signal for a packet on `queue`, or for a copy. It returns `None` if the work is
    /// to go on as it is: it is not traced and disturbs nothing, or we can have no signal for it.
    #[inline]
    pub(crate) fn new(
        runtime: &'static Runtime,
        thread: &mut Thread,
        programs: Signal,
        queue: Option<QueueFacts>,
        is_traced: bool,
    ) -> Option<Self> {
        // Other cores wrote the signal, the watch and the record last. Their misses can overlap.
        programs.prefetch();
        let all = IN_FLIGHT.get();
        let watch = all.watches.note_submission(programs).filter(|_| programs.is_ordinary())?;
        let mut earlier = lock_keeping_errno(&watch.work);
        earlier.prefetch();
        if watch.is_running() && programs.end_stamp() != 0 {
            transparently(|| {
                watch.close(&mut earlier, &mut Collector::for_program(runtime, thread))
            });
        }
        let is_idle = watch.state.load(Relaxed) == IDLE;
        if is_idle && !is_traced {
            return None;
        }
        let (proxy, mut work) = if is_idle && programs.get() == 1 {
            programs.clear_times();
            watch.saved_times.clear();
            watch.state.store(CLAIMED, Relaxed);
            (None, std::mem::take(&mut *earlier))
        } else {
            drop(earlier);
            let (signal, work) = transparently(|| all.proxies.take())??;
            (Some(signal), work)
        };
        (work.queue, work.bytes) = (queue, 0);
        Some(Self { programs, watch, proxy, work })
    }

    /// Returns the signal that the work is to complete.
    #[inline]
    pub(crate) fn signal(&self) -> hsa_signal_t {
        self.proxy.unwrap_or(self.programs).handle()
    }

    /// Hands the work to the collectors. The runtime has accepted it, or is about to get it.
    #[inline]
    pub(crate) fn submit(self) {
        let all = IN_FLIGHT.get();
        if let Some(proxy) = self.proxy {
            transparently(|| all.proxies.submit(proxy, self.programs, self.watch, self.work));
        } else {
            self.watch.put_back(self.work, RUNNING);
            all.watches.add(self.watch);
        }
        note_work();
        // The drain may have parked during a slow submission.
        wake_if_parked();
    }

    /// Ends a claim whose work the runtime has refused. Its records have been cancelled.
    pub(crate) fn withdraw(self) {
        match self.proxy {
            Some(proxy) => IN_FLIGHT.get().proxies.put_back(proxy, self.work),
            None => self.watch.put_back(self.work, IDLE),
        }
    }

    pub(crate) fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }
}

impl Watch {
    #[inline]
    fn is_running(&self) -> bool {
        self.state.load(SeqCst) >= RUNNING
    }

    /// Returns the signal of a watch that is running. The caller has the watch's lock or the
    /// list's.
    fn signal(&self) -> Option<Signal> {
        // SAFETY: destroying the signal first stops its watch, under both of those locks.
        unsafe { Signal::of(hsa_signal_t { handle: self.handle.load(Relaxed) }) }
    }

    #[inline]
    fn put_back(&self, work: Work, state: u8) {
        let mut place = lock_keeping_errno(&self.work);
        *place = work;
        self.state.store(state, Release);
    }

    /// Returns the count of submissions if the program has yet to see the last one complete.
    #[inline(always)]
    pub(crate) fn unobserved(&self) -> Option<u32> {
        Some(self.submitted.load(Acquire)).filter(|&count| count != self.observed.load(Acquire))
    }

    pub(crate) fn mark_observed(&self, submissions: u32) {
        self.observed.store(submissions, Release);
    }

    /// Has the next look at the signal collect again. Racing threads may add just one between them.
    #[inline(always)]
    pub(super) fn mark_unobserved(&self) {
        self.submitted.store(self.submitted.load(Relaxed).wrapping_add(1), Release);
    }

    fn outcome(&self, work: &Work, collector: &mut Collector) -> Outcome {
        let finished = self.signal().filter(|signal| {
            let is_lowered = signal.is_complete();
            let has_finished =
                signal.end_stamp() != 0 || is_lowered && !self.may_be_lowered_late.load(Relaxed);
            if has_finished {
                self.may_be_lowered_late.store(!is_lowered, Relaxed);
            }
            has_finished
        });
        match (finished, work.queue) {
            (None, _) => Outcome::Unfinished,
            (Some(signal), Some(queue)) => collector.time_kernel(signal, queue.clock),
            (Some(signal), None) => collector.time_from(copy_timestamps(signal)),
        }
    }

    /// Records its work now, finished or not. `work` is its own, locked.
    fn close(&self, work: &mut Work, collector: &mut Collector) {
        let outcome = self.outcome(work, collector);
        work.record(collector, outcome);
        self.state.store(IDLE, Release);
    }

    /// Records its work if that has finished.
    pub(super) fn collect(&self, collector: &mut Collector) {
        if let Some(mut work) = self.is_running().then(|| collector.lock(&self.work)).flatten()
            && self.is_running()
        {
            let outcome = self.outcome(&work, collector);
            if !matches!(outcome, Outcome::Unfinished) && work.try_record(collector, outcome) {
                self.state.store(IDLE, Release);
            }
        }
    }

    /// Returns whether its work looks finished. The GPU lowers the value last, so an end time alone
    /// counts only at the second look.
    fn looks_finished(&self) -> bool {
        self.is_running()
            && self.signal().is_some_and(|signal| {
                signal.is_complete()
                    || signal.end_stamp() != 0
                        && self.state.compare_exchange(RUNNING, STAMPED, AcqRel, Acquire).is_err()
            })
    }

    /// Takes it off the list unless it is running. Returns whether it stays.
    fn stays_listed(&self) -> bool {
        if self.is_running() {
            return true;
        }
        self.is_listed.store(false, SeqCst);
        // A submitter that still saw the flag set has not added it.
        self.is_running() && !self.is_listed.swap(true, SeqCst)
    }
}

impl Watches {
    #[inline(always)]
    pub(super) fn find(&self, signal: hsa_signal_t) -> Option<&Watch> {
        self.by_handle.get(signal.handle)
    }

    #[inline]
    fn note_submission(&self, signal: Signal) -> Option<&Watch> {
        let handle = signal.handle().handle;
        let watch = self
            .by_handle
            .get(handle)
            .or_else(|| transparently(|| self.by_handle.insert(handle)))?;
        watch.handle.store(handle, Relaxed);
        watch.mark_unobserved();
        Some(watch)
    }

    #[inline]
    fn add(&self, watch: &'static Watch) {
        if !watch.is_listed.swap(true, SeqCst) {
            let _ = self.added.fetch_update(Release, Relaxed, |top| {
                watch.next_added.store(top, Relaxed);
                Some(std::ptr::from_ref(watch).cast_mut())
            });
        }
    }

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        !self.added.load(Acquire).is_null() || self.has_listed.load(Acquire)
    }

    /// Calls `visit` for each watch that may be running. `listed` is the list, locked.
    fn for_each(&self, listed: &mut Vec<&'static Watch>, mut visit: impl FnMut(&Watch)) {
        if !self.added.load(Relaxed).is_null() {
            self.has_listed.store(true, Release);
            let (first, mut next) = (listed.len(), self.added.swap(null_mut(), AcqRel));
            // SAFETY: a watch is never freed.
            while let Some(watch) = unsafe { next.as_ref() } {
                listed.push(watch);
                next = watch.next_added.load(Relaxed);
            }
            listed[first..].reverse();
        }
        listed.retain(|watch| {
            visit(watch);
            watch.stays_listed()
        });
        self.has_listed.store(!listed.is_empty(), Release);
    }

    pub(super) fn collect(&self, collector: &mut Collector) {
        if let Some(mut listed) = self.has_work().then(|| collector.lock(&self.listed)).flatten() {
            self.for_each(&mut listed, |watch| {
                if watch.looks_finished() {
                    watch.collect(collector);
                }
            });
        }
    }

    /// Records the work that `is_chosen` picks, finished or not.
    pub(super) fn close(&self, collector: &mut Collector, is_chosen: impl Fn(&Work) -> bool) {
        self.for_each(&mut lock(&self.listed), |watch| {
            let mut work = lock(&watch.work);
            if watch.is_running() && is_chosen(&work) {
                watch.close(&mut work, collector);
            }
        });
    }

    /// Stops reading every signal, since the runtime is about to free them.
    pub(super) fn forget_all(&self) {
        self.for_each(&mut lock(&self.listed), |watch| {
            let mut work = lock(&watch.work);
            work.release();
            watch.state.store(IDLE, Release);
        });
    }

    /// Records the work of a signal that is about to be destroyed, and stops reading it.
    pub(super) fn forget(&self, runtime: &'static Runtime, watch: &Watch) {
        watch.saved_times.clear();
        // Another thread can see a copy complete before the call that submitted it has returned.
        let is_submitted = || watch.state.load(SeqCst) != CLAIMED;
        if !is_submitted() {
            wait_until(SUBMISSION_TIMEOUT, is_submitted);
        }
        if watch.is_running() {
            Thread::with_own(|thread| {
                let mut work = lock(&watch.work);
                if watch.is_running() {
                    watch.close(&mut work, &mut Collector::for_program(runtime, thread));
                }
            });
        }
        watch.may_be_lowered_late.store(false, Relaxed);
        if watch.is_listed.load(SeqCst) {
            // A collector that saw it running has finished reading once we have the list.
            let (_listed, mut work) = (lock(&self.listed), lock(&watch.work));
            if watch.is_running() {
                work.release();
                watch.state.store(IDLE, Release);
            }
        }
    }
}
