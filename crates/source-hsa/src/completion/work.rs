//! The open records of the work that completes one signal, and the supply of slots for them.

use super::collector::{Collector, Outcome, QueueFacts};
use crate::sync::lock_keeping_errno;
use rocprof_core::{Pending, Thread};
use rocprof_os::PerProcess;
use rocprof_os::transparently;
use rocprof_record::layout::gpu;
use std::sync::Mutex;

const RECORDS_PER_BATCH: usize = 32;

/// Slots outlive queues and runtimes, as their memory is never freed.
static SPARE: PerProcess<Mutex<Vec<Pending>>> = PerProcess::new();

/// Returns that many free records, or fewer if memory has run out.
#[cold]
pub(super) fn take_records(thread: &mut Thread, count: usize) -> Vec<Pending> {
    let mut spare = lock_keeping_errno(SPARE.get());
    let missing = count.saturating_sub(spare.len());
    if missing > 0 {
        spare.extend(thread.new_pending(missing));
    }
    let first = spare.len().saturating_sub(count);
    spare.split_off(first)
}

/// Returns a free record, or `None` if memory has run out.
pub(crate) fn take_record(thread: &mut Thread) -> Option<Pending> {
    let mut spare = lock_keeping_errno(SPARE.get());
    if spare.is_empty() {
        transparently(|| spare.extend(thread.new_pending(RECORDS_PER_BATCH)));
    }
    spare.pop()
}

/// Keeps a record for later use. One that is still open is left to the trace, as unfinished.
pub(crate) fn return_record(record: Pending) {
    if record.slot().is_free() {
        lock_keeping_errno(SPARE.get()).push(record);
    }
}

/// One packet, one copy, or the copies of one operation of a batch. It is used again and again.
#[derive(Default)]
pub(crate) struct Work {
    /// The packet's queue, or `None` for a copy.
    pub(super) queue: Option<QueueFacts>,
    /// The first `open` of these are in use. Work that is not traced has none open.
    records: Vec<Pending>,
    open: usize,
    /// What a kernel of HIP's own copies or fills.
    pub(crate) bytes: u64,
}

impl Work {
    pub(super) fn is_on_queue(&self, id: u64) -> bool {
        self.queue.is_some_and(|queue| queue.id == id)
    }

    /// Fetches the cache lines of the record that will be opened first.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        if let Some(record) = self.records.first() {
            record.prefetch();
        }
    }

    /// Returns one more record for the caller to open, or `None` if memory has run out.
    #[inline]
    pub(crate) fn add_record(&mut self, thread: &mut Thread) -> Option<&mut Pending> {
        if self.open == self.records.len() {
            transparently(|| take_record(thread).map(|record| self.records.push(record)))??;
        }
        self.open += 1;
        self.records.get_mut(self.open - 1)
    }

    pub(crate) fn open_records(&mut self) -> &mut [Pending] {
        &mut self.records[..self.open]
    }

    /// Takes back the records of work that the runtime has refused.
    pub(crate) fn cancel(&mut self, thread: &mut Thread) {
        self.open_records().iter_mut().for_each(|record| thread.cancel(record));
        self.open = 0;
    }

    /// Records finished work, as far as it can without loss. Returns whether that was all of it.
    pub(super) fn try_record(&mut self, collector: &mut Collector, outcome: Outcome) -> bool {
        let serialized = self.queue.and_then(|queue| queue.serialized);
        for record in self.records[..self.open].iter_mut().filter(|it| !it.slot().is_free()) {
            if let Some(serialized) = serialized {
                collector.wait_for_counters(record, serialized);
            }
            if !collector.is_ready_for(record, serialized) {
                return false;
            }
            collector.record(record, serialized, self.bytes, outcome);
        }
        self.reset();
        true
    }

    /// Records the work now. What the ring has no room for is counted as dropped.
    pub(super) fn record(&mut self, collector: &mut Collector, outcome: Outcome) {
        let serialized = self.queue.and_then(|queue| queue.serialized);
        for record in self.records[..self.open].iter_mut().filter(|it| !it.slot().is_free()) {
            match (serialized, outcome) {
                (Some(serialized), Outcome::Unfinished) => {
                    serialized.abandon(collector.thread, record.slot().arg(gpu::SERIAL));
                }
                (Some(serialized), _) => collector.wait_for_counters(record, serialized),
                (None, _) => {}
            }
            collector.record(record, serialized, self.bytes, outcome);
        }
        self.reset();
    }

    /// Keeps one record for the next use. A large batch must not tie up its slots for ever.
    fn reset(&mut self) {
        self.open = 0;
        if self.records.len() > 1 {
            self.records.drain(1..).for_each(return_record);
            self.records.shrink_to_fit();
        }
    }

    /// Gives up all its records.
    pub(super) fn release(&mut self) {
        self.open = 0;
        self.records.drain(..).for_each(return_record);
    }
}
