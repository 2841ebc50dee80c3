//! A sweep is one pass over the sources and the rings.

use super::route::Router;
use crate::buffers;
use crate::exact_set::ExactSet;
use crate::sink::Sink;
use crate::source::{self, Polled};
use crate::thread::{Process, ThreadShared};
use rocprof_os::lock;

/// Bounds a flush while other threads keep the GPUs busy. One sweep takes a ring's worth.
const MAX_SWEEPS_PER_FLUSH: usize = 10_000;

pub(super) struct Sweeper {
    sink: Option<Box<dyn Sink>>,
    router: Router,
}

impl Sweeper {
    pub(super) fn new(sink: Option<Box<dyn Sink>>) -> Self {
        Self { sink, router: Router::new() }
    }

    pub(super) fn sweep(&mut self, process: &Process) -> Polled {
        let requested = buffers::take_requested_flushes();
        let wants_open_records = self.sink.as_mut().is_some_and(|sink| sink.wants_open_records());
        let open = wants_open_records.then(|| process.storage.open_records());
        let sources = source::all().iter();
        let mut found = sources.fold(Polled::default(), |found, source| found.merge(source.poll()));
        // A quarter of a full-sized ring: the producer then has the rest to go on with.
        let words_per_sweep = (process.setup.ring_bytes / 8 / 4) as f64;
        for shared in process.threads.iter() {
            found.load = found.load.max(self.read(shared) as f64 / words_per_sweep);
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
        found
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

    /// Returns the sink, which has yet to [finish](Sink::finish).
    pub(super) fn close(&mut self, process: &Process) -> Option<Box<dyn Sink>> {
        self.sweep_all(process);
        // A record is published before its slot is freed, so one more sweep misses none.
        // It may find one of these again, and the reader then ignores the open copy.
        let open = process.storage.open_records();
        self.sweep(process);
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

    /// Empties one thread's rings, and returns the number of words.
    fn read(&mut self, shared: &'static ThreadShared) -> u64 {
        let (ring, mut words) = (shared.rings.id, 0);
        for consumer in shared.rings.consumers() {
            let mut consumer = lock(consumer);
            let end = consumer.published();
            words += end.saturating_sub(consumer.position());
            while let Some(batch) = consumer.read(end) {
                self.router.route(ring, batch.words());
                if let Some(sink) = &mut self.sink {
                    sink.accept(ring, batch.words(), batch.end);
                }
                consumer.release();
                shared.space_freed.notify();
            }
        }
        words
    }
}
