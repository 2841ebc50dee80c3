//! The signals that a queue lends to kernels that have none, which is nearly every HIP kernel.
//!
//! They form a circle. The queue's submitter takes them in order, and a collector frees them in
//! order, so the two share only a counter each, and a launch never waits for the drain.

use super::collector::{Collector, Outcome, QueueFacts};
use super::work::{return_record, take_records};
use super::{IN_FLIGHT, note_work};
use crate::session::Session;
use crate::signal::{Signal, Wakes};
use crate::sync::CachePadded;
use rocprof_core::{Pending, Thread};
use rocprof_os::List;
use rocprof_os::{lock, transparently};
use std::cell::UnsafeCell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

const FIRST_LOANS: usize = 64;
/// Up to this size a circle that runs out grows at once, and leaves the collecting to the drain.
const AMPLE_LOANS: usize = 1024;
/// Kernels without the barrier bit can finish out of order, but only as far apart as a GPU runs
/// them together. The drain looks past this many that are still running.
const LOOKAHEAD: usize = 64;
const PREFETCH_DISTANCE: usize = 4;

/// A signal, with the record of the kernel that has it. The record is free if none has.
pub(crate) struct Loan {
    pub(crate) signal: Signal,
    pub(crate) record: Pending,
    /// What a kernel of HIP's own copies or fills.
    pub(crate) bytes: u64,
}

/// One queue's circle. When the queue is gone, the next one takes it over.
#[derive(Default)]
struct Pool {
    /// Its length is zero or a power of two. The loans from `collected` up to `launched` belong to
    /// whoever has locked `queue`, and the rest to the [`Lender`]. Resizing takes both.
    loans: UnsafeCell<Vec<UnsafeCell<Loan>>>,
    is_taken: AtomicBool,
    launched: CachePadded<AtomicUsize>,
    collected: CachePadded<AtomicUsize>,
    queue: Mutex<Option<QueueFacts>>,
}

// SAFETY: each loan belongs to one thread at a time, as `loans` describes.
unsafe impl Sync for Pool {}

#[derive(Default)]
pub(super) struct Pools(List<Pool>);

impl Pools {
    #[inline]
    pub(super) fn has_work(&self) -> bool {
        self.0.iter().any(Pool::has_work)
    }

    pub(super) fn collect(&self, collector: &mut Collector) {
        // A program can wait for a kernel with no signal only through a later packet with the
        // barrier bit. Then all before it have finished too, so its threads need not look ahead.
        let lookahead = if collector.is_drain() { LOOKAHEAD } else { 0 };
        for pool in self.0.iter().filter(|pool| pool.has_work()) {
            if let Some(queue) = collector.lock(&pool.queue).as_deref()
                && let Some(queue) = queue
            {
                // SAFETY: the lock is held until the end of the statement.
                unsafe { pool.collect(collector, queue, lookahead) };
            }
        }
    }
}

impl Pool {
    #[inline(always)]
    fn has_work(&self) -> bool {
        self.collected.load(Acquire) != self.launched.load(Acquire)
    }

    /// # Safety
    /// The caller is the lender or has locked `queue`, and the pool has loans.
    #[inline(always)]
    unsafe fn loan(&self, position: usize) -> *mut Loan {
        // SAFETY: nobody resizes the list meanwhile, and the mask keeps the index within it.
        unsafe {
            let loans = &*self.loans.get();
            loans.get_unchecked(position & (loans.len() - 1)).get()
        }
    }

    /// Records finished kernels, until it has met more than `lookahead` that it cannot.
    ///
    /// # Safety
    /// The caller has locked `queue`.
    unsafe fn collect(&self, collector: &mut Collector, queue: &QueueFacts, lookahead: usize) {
        let (mut collected, launched) = (self.collected.load(Relaxed), self.launched.load(Acquire));
        let mut left = 0;
        let first = collected;
        for position in first..launched {
            // SAFETY: these loans have been launched and not collected, so the lock covers them.
            let loan = unsafe {
                if position + PREFETCH_DISTANCE < launched {
                    (*self.loan(position + PREFETCH_DISTANCE)).signal.prefetch();
                }
                &mut *self.loan(position)
            };
            if loan.record.slot().is_free() {
                // An earlier pass has recorded it out of order.
            } else if loan.signal.is_complete() && collector.is_ready_for(&loan.record, queue.lane)
            {
                let outcome = collector.time_kernel(loan.signal, queue.clock);
                collector.record(&mut loan.record, queue.lane, loan.bytes, outcome);
                loan.signal.rearm();
            } else if left == lookahead || collector.is_cut_short() {
                break;
            } else {
                left += 1;
            }
            collected += usize::from(left == 0);
        }
        self.collected.store(collected, Release);
    }
}

/// The submitter's end of a queue's circle.
pub(crate) struct Lender {
    pool: &'static Pool,
    /// The loans up to this position are known to be free.
    free_until: usize,
    most_loans: usize,
}

impl Lender {
    /// Takes a circle for a new queue, whose ring has that many slots.
    pub(crate) fn new(ring_size: u64) -> Self {
        let pools = &IN_FLIGHT.get().lent.0;
        let unused = pools.iter().find(|pool| !pool.is_taken.swap(true, Acquire));
        let pool =
            unused.unwrap_or_else(|| pools.push(Pool { is_taken: true.into(), ..Pool::default() }));
        // An intercept queue can have several rings' worth in flight.
        let most_loans = (8 * ring_size as usize).max(4 * AMPLE_LOANS);
        Self { pool, free_until: 0, most_loans }
    }

    /// Returns the next free loan, which [`Lender::commit`] then hands to the collectors. There is
    /// none if signals or memory have run out.
    #[inline(always)]
    pub(crate) fn next(
        &mut self,
        session: &'static Session,
        thread: &mut Thread,
        queue: &QueueFacts,
    ) -> Option<&mut Loan> {
        let position = self.pool.launched.load(Relaxed);
        if position >= self.free_until && !self.find_free_loans(session, thread, queue) {
            return None;
        }
        // SAFETY: this is the lender, and the loans before `free_until` are its own.
        unsafe {
            // The core that collected a record has its lines, and the next atomic instruction
            // would wait for each.
            if position + 2 < self.free_until {
                (*self.pool.loan(position + 2)).record.prefetch();
            }
            Some(&mut *self.pool.loan(position))
        }
    }

    /// Says that the loan from [`Lender::next`] now has an open record.
    #[inline(always)]
    pub(crate) fn commit(&mut self) {
        self.pool.launched.store(self.pool.launched.load(Relaxed) + 1, Release);
        note_work();
    }

    fn size(&self) -> usize {
        // SAFETY: only the lender resizes the list.
        unsafe { &*self.pool.loans.get() }.len()
    }

    /// Returns how many loans are free.
    fn count_free(&mut self) -> usize {
        self.free_until = self.pool.collected.load(Acquire) + self.size();
        self.free_until - self.pool.launched.load(Relaxed)
    }

    #[inline(never)]
    fn find_free_loans(
        &mut self,
        session: &'static Session,
        thread: &mut Thread,
        queue: &QueueFacts,
    ) -> bool {
        if self.count_free() == 0 {
            transparently(|| self.replenish(&mut Collector::for_program(session, thread), queue));
        }
        self.count_free() > 0
    }

    /// The drain is late, or more kernels are in flight than ever before.
    #[cold]
    fn replenish(&mut self, collector: &mut Collector, queue: &QueueFacts) {
        let (pool, size) = (self.pool, self.size());
        let mut facts = lock(&pool.queue);
        *facts = Some(*queue);
        if size >= AMPLE_LOANS {
            // SAFETY: the lock is held.
            unsafe { pool.collect(collector, queue, LOOKAHEAD) };
            if self.count_free() >= size / 4 {
                return;
            }
        }
        // SAFETY: this is the lender, and it holds the lock.
        let loans = unsafe { &mut *pool.loans.get() };
        // The running kernels go first, so that one that never ends cannot block the circle.
        loans.rotate_left(pool.collected.load(Relaxed) & size.saturating_sub(1));
        let is_free = |loan: &mut UnsafeCell<Loan>| loan.get_mut().record.slot().is_free();
        let free: Vec<_> = loans.extract_if(.., is_free).collect();
        let running = loans.len();
        loans.extend(free);
        let wanted = if size < AMPLE_LOANS { (4 * size).max(FIRST_LOANS) } else { 2 * size };
        if (size < AMPLE_LOANS || running > size / 2) && wanted <= self.most_loans {
            loans.extend(
                new_loans(collector.thread, wanted - size).into_iter().map(UnsafeCell::new),
            );
        }
        let collected = pool.launched.load(Relaxed) - running;
        let first = collected & loans.len().saturating_sub(1);
        loans.rotate_right(first);
        pool.collected.store(collected, Release);
    }

    /// Records what is left on a queue that runs no more, and gives the circle up. If the queue has
    /// not been destroyed, the GPU may still complete the signals of its unfinished kernels.
    pub(crate) fn close(&mut self, session: &'static Session, is_destroyed: bool) {
        let pool = self.pool;
        let close = |mut collector: Option<&mut Collector>| {
            let mut facts = lock(&pool.queue);
            // SAFETY: this is the lender, and it holds the lock.
            let mut loans = std::mem::take(unsafe { &mut *pool.loans.get() });
            let first = pool.collected.load(Relaxed) & loans.len().saturating_sub(1);
            loans.rotate_left(first);
            for Loan { signal, mut record, bytes } in loans.into_iter().map(UnsafeCell::into_inner)
            {
                let (is_open, is_complete) = (!record.slot().is_free(), signal.is_complete());
                if let (true, Some(collector), Some(queue)) = (is_open, &mut collector, &*facts) {
                    let outcome = if is_complete {
                        collector.time_kernel(signal, queue.clock)
                    } else {
                        Outcome::Unfinished
                    };
                    collector.record(&mut record, queue.lane, bytes, outcome);
                }
                if is_destroyed || is_complete || !is_open {
                    signal.destroy();
                }
                return_record(record);
            }
            pool.collected.store(pool.launched.load(Relaxed), Release);
            *facts = None;
        };
        let with_thread =
            |thread: &mut Thread| close(Some(&mut Collector::for_program(session, thread)));
        if !pool.has_work() || Thread::with_own(with_thread).is_none() {
            close(None);
        }
        (self.free_until, self.most_loans) = (0, 0);
        pool.is_taken.store(false, Release);
    }
}

/// Returns exactly that many, or none.
fn new_loans(thread: &mut Thread, count: usize) -> Vec<Loan> {
    let records = take_records(thread, count);
    let signals: Vec<_> = records.iter().map_while(|_| Signal::create(1, Wakes::Nobody)).collect();
    if signals.len() < count {
        signals.into_iter().for_each(Signal::destroy);
        records.into_iter().for_each(return_record);
        return Vec::new();
    }
    signals
        .into_iter()
        .zip(records)
        .map(|(signal, record)| Loan { signal, record, bytes: 0 })
        .collect()
}
