//! A sweep is one pass over the sources and the rings.

use super::route::Router;
use super::share::Share;
use crate::buffers;
use crate::exact_set::ExactSet;
use crate::sink::{RingId, Sink};
use crate::source::{self, Polled};
use crate::thread::{Process, ThreadShared};
use rocprof_os::lock;
use rocprof_record::Records;
use rocprof_record::layout::END;
use rocprof_ring::Consumer;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Bounds a flush while other threads keep the GPUs busy. One sweep takes a ring's worth.
const MAX_SWEEPS_PER_FLUSH: usize = 10_000;

pub(super) struct Sweeper {
    sink: Option<Box<dyn Sink>>,
    router: Router,
    share: Share,
}

/// Says how much of each ring a sweep takes.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// It takes all that is there.
    All,
    /// Of a thread that has made offers it takes only those, and leaves the rest for the next ones.
    UnlessOffering,
    /// It takes only offers, since the threads empty their own rings.
    OnlyOffers,
}

/// Splits open records into those whose end a source knows, which get that end, and the others.
fn end_unreported(open: &[u64]) -> [Vec<u64>; 2] {
    let (mut ended, mut others) = (Vec::new(), Vec::new());
    for record in Records(open) {
        match source::all().iter().find_map(|source| source.unreported_end(&record)) {
            Some(end) => ended.push((record, end)),
            None => record.append_to(&mut others),
        }
    }
    let mut words = Vec::new();
    // A stack has its outermost record first, and that is the last to end.
    for (record, end) in ended.into_iter().rev() {
        let first = words.len();
        record.append_to(&mut words);
        words[first + END] = end.0;
    }
    [words, others]
}

impl Sweeper {
    pub(super) fn new(sink: Option<Box<dyn Sink>>) -> Self {
        Self { sink, router: Router::new(), share: Share::new() }
    }

    /// Makes one of the drain's regular sweeps. Also returns whether it has left records for their
    /// threads to pack.
    pub(super) fn sweep_at_pace(&mut self, process: &Process) -> (Polled, bool) {
        let reach = match self.share.renew_if_due(process, self.sink.as_deref()) {
            true => Reach::All,
            false if process.duty.when_full.load(Relaxed) => Reach::OnlyOffers,
            false => Reach::UnlessOffering,
        };
        let result = self.sweep_within(process, reach);
        let has_gpu_work = |contexts| process.storage.has_gpu_work(contexts);
        if self.sink.as_mut().is_some_and(|sink| sink.wants_to_end_capture(&has_gpu_work)) {
            let open = self.sweep_to_the_end(process);
            self.sink.iter_mut().for_each(|sink| sink.end_capture(&open));
        }
        result
    }

    pub(super) fn next_sweep_within(&self) -> Option<Duration> {
        self.sink.as_ref()?.next_sweep_within()
    }

    /// Empties one thread's rings, and nothing else. It is for a process that has no drain thread.
    pub(super) fn sweep_thread(&mut self, process: &Process, shared: &'static ThreadShared) {
        let wants_open_records = self.sink.as_mut().is_some_and(|sink| sink.wants_open_records());
        let open = wants_open_records.then(|| process.storage.open_records());
        self.read(shared, Reach::All);
        if let (Some(sink), Some(open)) = (&mut self.sink, open) {
            sink.accept_open_records(&open);
        }
    }

    fn sweep(&mut self, process: &Process) -> Polled {
        self.sweep_within(process, Reach::All).0
    }

    fn sweep_within(&mut self, process: &Process, reach: Reach) -> (Polled, bool) {
        let requested = buffers::take_requested_flushes();
        let wants_open_records = self.sink.as_mut().is_some_and(|sink| sink.wants_open_records());
        let open = wants_open_records.then(|| process.storage.open_records());
        let sources = source::all().iter();
        let mut found = sources.fold(Polled::default(), |found, source| found.merge(source.poll()));
        // A quarter of a full-sized ring: the producer then has the rest to go on with.
        let words_per_sweep = (process.setup.ring_bytes / 8 / 4) as f64;
        let reach = if requested.is_empty() && open.is_none() { reach } else { Reach::All };
        let mut has_left_some = false;
        for shared in process.threads.iter() {
            let (words, is_empty) = self.read(shared, reach);
            found.load = found.load.max(words as f64 / words_per_sweep);
            has_left_some |= !is_empty;
        }
        if let Some(sink) = &mut self.sink {
            sink.end_sweep();
        }
        if let (Some(sink), Some(open)) = (&mut self.sink, open) {
            sink.accept_open_records(&open);
        }
        self.router.settle_dropped();
        for buffer in requested {
            buffer.send_all();
            if found.more {
                buffer.request_flush();
            }
        }
        (found, has_left_some)
    }

    pub(super) fn sweep_all(&mut self, process: &Process) {
        for _ in 0..MAX_SWEEPS_PER_FLUSH {
            if !self.sweep(process).more {
                break;
            }
        }
    }

    pub(super) fn cut_off(&mut self, process: &Process, contexts: ExactSet) {
        let open = process.storage.open_records();
        self.router.begin_cut_off(&open);
        self.sweep_all(process);
        self.router.cut_off(contexts, &open);
    }

    /// Gives the sink every finished record, and returns those that are still open.
    fn sweep_to_the_end(&mut self, process: &Process) -> Vec<u64> {
        self.sweep_all(process);
        // A record is published before its slot is freed, so one more sweep misses none.
        // It may find one of these again, and the reader then ignores the open copy.
        let open = process.storage.open_records();
        self.sweep(process);
        let [ended, open] = end_unreported(&open);
        if let Some(sink) = self.sink.as_mut().filter(|_| !ended.is_empty()) {
            sink.accept(RingId::NONE, &ended, 0);
        }
        open
    }

    /// Returns the sink, which has yet to [finish](Sink::finish).
    pub(super) fn close(&mut self, process: &Process) -> Option<Box<dyn Sink>> {
        let open = self.sweep_to_the_end(process);
        let mut sink = self.sink.take()?;
        sink.close(&open);
        Some(sink)
    }

    /// Sweeps, and waits until the sink has stored all that it has.
    pub(super) fn save(&mut self, process: &Process) {
        self.sweep_all(process);
        if let Some(sink) = &mut self.sink {
            sink.flush();
        }
    }

    /// Stores a thread's offers on that thread, as far as the sink can take them there. It leaves
    /// them to the drain if a plugin's buffer may need their records, since that can take long.
    pub(super) fn store_offers(&mut self, shared: &'static ThreadShared) {
        for consumer in shared.rings.consumers() {
            let mut consumer = lock(consumer);
            while !self.router.has_routes() && self.take_offer(shared, &mut consumer, true) {}
            // A larger ring's records must wait for those of the ring before it.
            if consumer.position() < consumer.published() {
                return;
            }
        }
    }

    /// Stores the offer that begins where the ring has been read to. Returns whether it has.
    fn take_offer(
        &mut self,
        shared: &ThreadShared,
        consumer: &mut Consumer,
        is_on_own_thread: bool,
    ) -> bool {
        let (Some(sink), ring) = (&mut self.sink, shared.rings.id) else { return false };
        let taken = shared.rings.offers.with(consumer.position(), |packed, end| {
            if is_on_own_thread && !sink.accepts_quickly(packed) {
                return None;
            }
            // An offer lies within one half, so it is one batch.
            let batch = consumer.read(end)?;
            let has_routes = !is_on_own_thread && self.router.has_routes();
            if has_routes {
                self.router.route(ring, batch.words());
            }
            sink.accept_packed(ring, packed);
            if has_routes {
                consumer.release()
            } else {
                consumer.release_unread()
            }
            shared.space_freed.notify();
            Some(())
        });
        taken.flatten().is_some()
    }

    /// Empties one thread's rings, as far as `reach` says. Returns the number of words by which to
    /// pace the sweeps, and whether it took them all.
    fn read(&mut self, shared: &'static ThreadShared, reach: Reach) -> (u64, bool) {
        let (ring, mut words) = (shared.rings.id, 0);
        let mut consumers = shared.rings.consumers().peekable();
        while let Some(consumer) = consumers.next() {
            let mut consumer = lock(consumer);
            let (start, end) = (consumer.position(), consumer.published());
            while consumer.position() < end && self.take_offer(shared, &mut consumer, false) {}
            let had_offers = consumer.position() > start;
            let is_left = match reach {
                Reach::All => false,
                Reach::UnlessOffering => had_offers,
                Reach::OnlyOffers => had_offers || shared.rings.offers.are_made(),
            };
            if is_left && consumers.peek().is_none() {
                return (
                    words + if had_offers { end - start } else { 0 },
                    consumer.position() >= end,
                );
            }
            words += end - start;
            while let Some(batch) = consumer.read(end) {
                self.router.route(ring, batch.words());
                if let Some(sink) = &mut self.sink {
                    sink.accept(ring, batch.words(), batch.end);
                }
                consumer.release();
                shared.space_freed.notify();
            }
        }
        (words, true)
    }
}
