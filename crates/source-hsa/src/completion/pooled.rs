//! A pool of signals for kernels that have none, which is nearly every HIP kernel.
//!
//! The pool is a ring buffer. The queue's submitter takes entries in order, and a collector frees
//! them in order. The two share only a counter each, so a launch never waits for the drain.

use super::collector::{Collector, Outcome, QueueFacts};
use super::work::{return_record, take_records};
use super::{IN_FLIGHT, note_work};
use crate::runtime::Runtime;
use crate::signal::{Signal, Wakes};
use crate::sync::CachePadded;
use rocprof_core::{Pending, Thread};
use rocprof_os::List;
use rocprof_os::{lock, transparently};
use std::cell::UnsafeCell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

const FIRST_ENTRIES: usize = 64;
/// Up to this size a pool that runs out grows at once, and leaves the collecting to the drain.
const AMPLE_ENTRIES: usize = 1024;
/// Kernels without the barrier bit can finish out of order, but only as far apart as a GPU runs
/// them together. The drain looks past this many that are still running.
const LOOKAHEAD: usize = 64;
const PREFETCH_DISTANCE: usize = 4;

/// A signal, with the record of the kernel that has it. The record is free if none has.
pub(crate) struct PoolEntry {
    pub(crate) signal: Signal,
    pub(crate) record: Pending,
    /// What a kernel of HIP's own copies or fills.
    pub(crate) bytes: u64,
}

/// One queue's pool. When the queue is gone, the next one takes it over.
#[derive(Default)]
struct Pool {
    /// Its length is zero or a power of two. The entries from `collected` up to `launched` belong
    /// to whoever has locked `queue`, and the rest to the [`PoolProducer`]. Resizing takes both.
    entries: UnsafeCell<Vec<UnsafeCell<PoolEntry>>>,
    is_taken: AtomicBool,
    launched: CachePadded<AtomicUsize>,
    collected: CachePadded<AtomicUsize>,
    queue: Mutex<Option<QueueFacts>>,
}

// SAFETY: each entry belongs to one thread at a time, as `entries` describes.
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
    /// The caller is the producer or has locked `queue`, and the pool has entries.
    #[inline(always)]
    unsafe fn entry(&self, position: usize) -> *mut PoolEntry {
        // SAFETY: nobody resizes the list meanwhile, and the mask keeps the index within it.
        unsafe {
            let entries = &*self.entries.get();
            entries.get_unchecked(position & (entries.len() - 1)).get()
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
            // SAFETY: these entries have been launched and not collected, so the lock covers them.
            let entry = unsafe {
                if position + PREFETCH_DISTANCE < launched {
                    (*self.entry(position + PREFETCH_DISTANCE)).signal.prefetch();
                }
                &mut *self.entry(position)
            };
            if entry.record.slot().is_free() {
                // An earlier pass has recorded it out of order.
            } else if entry.signal.is_complete()
                && collector.is_ready_for(&entry.record, queue.serialized)
            {
                let outcome = collector.time_kernel(entry.signal, queue.clock);
                collector.record(&mut entry.record, queue.serialized, entry.bytes, outcome);
                entry.signal.rearm();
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

/// The submitter's end of a queue's pool.
pub(crate) struct PoolProducer {
    pool: &'static Pool,
    /// The entries up to this position are known to be free.
    free_until: usize,
    most_entries: usize,
}

impl PoolProducer {
    /// Takes a pool for a new queue, whose ring has that many slots.
    pub(crate) fn new(ring_size: u64) -> Self {
        let pools = &IN_FLIGHT.get().pooled.0;
        let unused = pools.iter().find(|pool| !pool.is_taken.swap(true, Acquire));
        let pool =
            unused.unwrap_or_else(|| pools.push(Pool { is_taken: true.into(), ..Pool::default() }));
        // An intercept queue can have several rings' worth in flight.
        let most_entries = (8 * ring_size as usize).max(4 * AMPLE_ENTRIES);
        Self { pool, free_until: 0, most_entries }
    }

    /// Returns the next free entry, which [`PoolProducer::commit`] then hands to the collectors.
    /// There is none if signals or memory have run out.
    #[inline(always)]
    pub(crate) fn next(
        &mut self,
        runtime: &'static Runtime,
        thread: &mut Thread,
        queue: &QueueFacts,
    ) -> Option<&mut PoolEntry> {
        let position = self.pool.launched.load(Relaxed);
        if position >= self.free_until && !self.find_free_entries(runtime, thread, queue) {
            return None;
        }
        // SAFETY: this is the producer, and the entries before `free_until` are its own.
        unsafe {
            // The core that collected a record owns its cache lines, and our next atomic
            // instruction would wait for each of them.
            if position + 2 < self.free_until {
                (*self.pool.entry(position + 2)).record.prefetch();
            }
            Some(&mut *self.pool.entry(position))
        }
    }

    /// Says that the entry from [`PoolProducer::next`] now has an open record.
    #[inline(always)]
    pub(crate) fn commit(&mut self) {
        self.pool.launched.store(self.pool.launched.load(Relaxed) + 1, Release);
        note_work();
    }

    fn size(&self) -> usize {
        // SAFETY: only the producer resizes the list.
        unsafe { &*self.pool.entries.get() }.len()
    }

    /// Returns how many entries are free.
    fn count_free(&mut self) -> usize {
        self.free_until = self.pool.collected.load(Acquire) + self.size();
        self.free_until - self.pool.launched.load(Relaxed)
    }

    #[inline(never)]
    fn find_free_entries(
        &mut self,
        runtime: &'static Runtime,
        thread: &mut Thread,
        queue: &QueueFacts,
    ) -> bool {
        if self.count_free() == 0 {
            transparently(|| self.replenish(&mut Collector::for_program(runtime, thread), queue));
        }
        self.count_free() > 0
    }

    /// Frees entries or adds some. The drain is late, or more kernels are in flight than ever
    /// before.
    #[cold]
    fn replenish(&mut self, collector: &mut Collector, queue: &QueueFacts) {
        let (pool, size) = (self.pool, self.size());
        let mut facts = lock(&pool.queue);
        *facts = Some(*queue);
        if size >= AMPLE_ENTRIES {
            // SAFETY: the lock is held.
            unsafe { pool.collect(collector, queue, LOOKAHEAD) };
            if self.count_free() >= size / 4 {
                return;
            }
        }
        // SAFETY: this is the producer, and it holds the lock.
        let entries = unsafe { &mut *pool.entries.get() };
        // The running kernels go first, so that one that never ends cannot block the pool.
        entries.rotate_left(pool.collected.load(Relaxed) & size.saturating_sub(1));
        let is_free = |entry: &mut UnsafeCell<PoolEntry>| entry.get_mut().record.slot().is_free();
        let free: Vec<_> = entries.extract_if(.., is_free).collect();
        let running = entries.len();
        entries.extend(free);
        let wanted = if size < AMPLE_ENTRIES { (4 * size).max(FIRST_ENTRIES) } else { 2 * size };
        if (size < AMPLE_ENTRIES || running > size / 2) && wanted <= self.most_entries {
            entries.extend(
                new_entries(collector.thread, wanted - size).into_iter().map(UnsafeCell::new),
            );
        }
        let collected = pool.launched.load(Relaxed) - running;
        let first = collected & entries.len().saturating_sub(1);
        entries.rotate_right(first);
        pool.collected.store(collected, Release);
    }

    /// Records what is left on a queue that runs no more, and gives the pool up. If the queue has
    /// not been destroyed, the GPU may still complete the signals of its unfinished kernels.
    pub(crate) fn close(&mut self, runtime: &'static Runtime, is_destroyed: bool) {
        let pool = self.pool;
        let close = |mut collector: Option<&mut Collector>| {
            let mut facts = lock(&pool.queue);
            // SAFETY: this is the producer, and it holds the lock.
            let mut entries = std::mem::take(unsafe { &mut *pool.entries.get() });
            let first = pool.collected.load(Relaxed) & entries.len().saturating_sub(1);
            entries.rotate_left(first);
            for PoolEntry { signal, mut record, bytes } in
                entries.into_iter().map(UnsafeCell::into_inner)
            {
                let (is_open, is_complete) = (!record.slot().is_free(), signal.is_complete());
                if let (true, Some(collector), Some(queue)) = (is_open, &mut collector, &*facts) {
                    let outcome = if is_complete {
                        collector.time_kernel(signal, queue.clock)
                    } else {
                        Outcome::Unfinished
                    };
                    collector.record(&mut record, queue.serialized, bytes, outcome);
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
            |thread: &mut Thread| close(Some(&mut Collector::for_program(runtime, thread)));
        if !pool.has_work() || Thread::with_own(with_thread).is_none() {
            close(None);
        }
        (self.free_until, self.most_entries) = (0, 0);
        pool.is_taken.store(false, Release);
    }
}

/// Returns exactly that many new entries, or none.
fn new_entries(thread: &mut Thread, count: usize) -> Vec<PoolEntry> {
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
        .map(|(signal, record)| PoolEntry { signal, record, bytes: 0 })
        .collect()
}
