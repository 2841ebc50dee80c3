//! Proxy signals, which replace one that the program shares between several pieces of work.
//!
//! A shared signal holds only the times of the last work to end. So each piece gets a signal of its
//! own, and the host lowers the program's when that is complete: ROCr's handler thread, a thread
//! that waits, or the drain, whichever is first. This is the one case in which the GPU can have to
//! wait for us. HIP and libomptarget never share a signal.

use super::IN_FLIGHT;
use super::collector::{Collector, Outcome, copy_timestamps, packet_timestamps};
use super::watched::Watch;
use super::work::Work;
use crate::calls::real;
use crate::interval::Interval;
use crate::runtime::Runtime;
use crate::signal::{Signal, Wakes};
use hsa_sys::*;
use rocprof_os::{lock, transparently};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// The most idle signals that we keep. Each takes one of the driver's 4096 events, which the
/// program's signals need too.
const MOST_IDLE: usize = 256;

/// The times that the program's signal would have had, for the program's own timing queries.
#[derive(Default)]
pub(crate) struct SavedTimes {
    /// The runtime's timestamps. The end is zero if there are none.
    timestamps: [AtomicU64; 2],
    /// The signal's own end stamp when they were saved. Once that changes, its own times are newer.
    end_stamp: AtomicU64,
}

impl SavedTimes {
    fn save(&self, programs: Signal, Interval { start, end }: Interval) {
        self.end_stamp.store(programs.end_stamp(), Relaxed);
        self.timestamps[0].store(start, Relaxed);
        self.timestamps[1].store(end, Release);
    }

    #[inline]
    pub(super) fn clear(&self) {
        self.timestamps[1].store(0, Relaxed);
    }

    /// Returns `None` if the signal's own times are the right ones.
    pub(crate) fn get(&self, programs: Signal) -> Option<Interval> {
        let end = self.timestamps[1].load(Acquire);
        let is_current = end != 0 && self.end_stamp.load(Relaxed) == programs.end_stamp();
        is_current.then(|| Interval { start: self.timestamps[0].load(Relaxed), end })
    }
}

/// One piece of work that completes a proxy signal in place of the program's.
struct Proxy {
    ours: Signal,
    programs: Signal,
    watch: &'static Watch,
    work: Work,
    timestamps: Option<Interval>,
}

#[derive(Default)]
struct Lists {
    idle: Vec<(Signal, Work)>,
    /// In the order of submission.
    running: Vec<Proxy>,
    /// These are complete for the program, and not yet recorded.
    finished: VecDeque<Proxy>,
}

#[derive(Default)]
pub(super) struct Proxies {
    /// Nothing waits while this is locked, since completing the program's signals needs it.
    lists: Mutex<Lists>,
    /// The lock under which finished work is recorded. Its holder may wait for the drain.
    recording: Mutex<()>,
    /// How many are running, finished or being recorded.
    in_use: AtomicUsize,
    /// The handle of the program's signal that is being lowered now.
    lowering: AtomicU64,
}

impl Proxies {
    #[inline]
    pub(super) fn has_work(&self) -> bool {
        self.in_use.load(Acquire) != 0
    }

    /// Returns a signal with the value 1, or `None` if the runtime has no more.
    #[cold]
    pub(super) fn take(&self) -> Option<(Signal, Work)> {
        let idle = lock(&self.lists).idle.pop();
        let (signal, work) =
            idle.or_else(|| Some((Signal::create(1, Wakes::Handler)?, Work::default())))?;
        signal.clear_times();
        signal.set(1);
        Some((signal, work))
    }

    pub(super) fn put_back(&self, signal: Signal, mut work: Work) {
        let mut lists = lock(&self.lists);
        if lists.idle.len() < MOST_IDLE {
            return lists.idle.push((signal, work));
        }
        drop(lists);
        signal.destroy();
        work.release();
    }

    #[cold]
    pub(super) fn submit(&self, ours: Signal, programs: Signal, watch: &'static Watch, work: Work) {
        unsafe extern "C" fn on_completion(_: hsa_signal_value_t, _: *mut c_void) -> bool {
            if let Some(all) = Runtime::current().and(IN_FLIGHT.peek()) {
                transparently(|| all.proxies.complete());
            }
            false
        }

        self.in_use.fetch_add(1, SeqCst);
        // The handler may run before the work is listed, if a copy is quick. So we look once more.
        // SAFETY: the signal is ours. If another thread is first and the signal is used again, the
        // handler merely runs for the later work.
        unsafe {
            let (is_lowered, data) = (HSA_SIGNAL_CONDITION_LT, std::ptr::null_mut());
            real::hsa_amd_signal_async_handler(
                ours.handle(),
                is_lowered,
                1,
                Some(on_completion),
                data,
            )
        };
        let mut lists = lock(&self.lists);
        lists.running.push(Proxy { ours, programs, watch, work, timestamps: None });
        if ours.is_complete() {
            self.complete_in(&mut lists);
        }
    }

    fn complete(&self) {
        self.complete_in(&mut lock(&self.lists));
    }

    /// Lowers the program's signals, in the order of submission. The runtime calls handlers in any
    /// order, but a program may take the end of one piece of work for the end of those before it.
    fn complete_in(&self, lists: &mut Lists) {
        // The search goes from the last to the first, so work that ends meanwhile cannot overtake.
        let Some(last) = lists.running.iter().rposition(|it| it.ours.is_complete()) else { return };
        for mut done in lists.running.extract_if(..=last, |it| it.ours.is_complete()) {
            done.timestamps = match done.work.queue {
                Some(queue) => packet_timestamps(done.ours, queue.clock),
                None => copy_timestamps(done.ours),
            };
            if let Some(timestamps) = done.timestamps {
                done.watch.saved_times.save(done.programs, timestamps);
            }
            done.watch.mark_unobserved();
            self.lowering.store(done.programs.handle().handle, SeqCst);
            // SAFETY: the program keeps its signal until its work is complete.
            unsafe { real::hsa_signal_subtract_screlease(done.programs.handle(), 1) };
            self.lowering.store(0, SeqCst);
            lists.finished.push_back(done);
        }
    }

    /// A program may destroy its signal as soon as it sees the value change, while the runtime is
    /// still waking waiters on our behalf. This returns when that is over.
    pub(super) fn wait_until_lowered(&self, signal: hsa_signal_t) {
        while self.lowering.load(SeqCst) == signal.handle {
            std::thread::yield_now();
        }
    }

    pub(super) fn collect(&self, collector: &mut Collector) {
        if !self.has_work() {
            return;
        }
        self.complete();
        let Some(_recording) = collector.lock(&self.recording) else { return };
        while let Some(mut done) = { lock(&self.lists).finished.pop_front() } {
            let outcome = collector.time_from(done.timestamps);
            if !done.work.try_record(collector, outcome) {
                return lock(&self.lists).finished.push_front(done);
            }
            self.put_back(done.ours, done.work);
            self.in_use.fetch_sub(1, SeqCst);
        }
    }

    /// Records the work that `is_chosen` picks, finished or not.
    pub(super) fn close(&self, collector: &mut Collector, is_chosen: impl Fn(&Work) -> bool) {
        let _recording = lock(&self.recording);
        let mut lists = lock(&self.lists);
        self.complete_in(&mut lists);
        let finished = std::mem::take(&mut lists.finished);
        let unfinished: Vec<_> = lists.running.extract_if(.., |it| is_chosen(&it.work)).collect();
        drop(lists);
        self.in_use.fetch_sub(finished.len() + unfinished.len(), SeqCst);
        for mut done in finished {
            let outcome = collector.time_from(done.timestamps);
            done.work.record(collector, outcome);
            self.put_back(done.ours, done.work);
        }
        // Their signals are left to the runtime, since each has a handler that is still due.
        for mut abandoned in unfinished {
            abandoned.work.record(collector, Outcome::Unfinished);
            abandoned.work.release();
        }
    }

    pub(super) fn destroy_idle(&self) {
        let idle = std::mem::take(&mut lock(&self.lists).idle);
        for (signal, mut work) in idle {
            signal.destroy();
            work.release();
        }
    }

    /// Drops every handle, since the runtime is about to free the signals.
    pub(super) fn forget_all(&self) {
        self.destroy_idle();
        let _recording = lock(&self.recording);
        *lock(&self.lists) = Lists::default();
        self.in_use.store(0, SeqCst);
    }
}
