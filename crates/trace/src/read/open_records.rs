//! Decides what to show of the records that had begun and not ended when the process did.

use rocprof_record::layout::gpu;
use rocprof_record::{CorrelationId, Kind, Op, Record, Records, Schema, Shape, Ticks};
use rustc_hash::{FxHashMap, FxHashSet};

/// Distinguishes a record from all others, also from the other work of the same call.
pub(super) type Identity = (CorrelationId, Op, u64);

pub(super) fn identity(record: &Record, schema: &Schema) -> Identity {
    let runs_on_gpu = schema.get(record.op()).is_some_and(|op| op.shape == Shape::Gpu);
    (record.id(), record.op(), if runs_on_gpu { record.arg(gpu::SERIAL) } else { 0 })
}

/// Watches the finished records go by, to learn which open ones to keep and where they end.
pub(super) struct OpenRecords<'a> {
    words: &'a [u64],
    schema: &'a Schema,
    /// The open records that have not been seen finished. A process may die between publishing a
    /// record and freeing its slot.
    unfinished: FxHashSet<Identity>,
    /// The IDs of open records and of their ancestors, with the end of any that has one.
    ends: FxHashMap<CorrelationId, Option<Ticks>>,
    latest: Ticks,
}

impl<'a> OpenRecords<'a> {
    pub(super) fn new(words: &'a [u64], schema: &'a Schema, latest: Ticks) -> Self {
        let ends = Records(words)
            .flat_map(|record| [record.id(), record.ancestor()])
            .map(|id| (id, None))
            .collect();
        let mut open = Self { words, schema, unfinished: FxHashSet::default(), ends, latest };
        open.unfinished = Records(words).map(|record| open.identity(&record)).collect();
        open
    }

    fn runs_on_gpu(&self, record: &Record) -> bool {
        self.schema.get(record.op()).is_some_and(|operation| operation.shape == Shape::Gpu)
    }

    fn is_openmp(&self, record: &Record) -> bool {
        self.schema.get(record.op()).is_some_and(|operation| operation.kind == Kind::Ompt)
    }

    fn identity(&self, record: &Record) -> Identity {
        identity(record, self.schema)
    }

    pub(super) fn observe(&mut self, finished: &[u64]) {
        if !self.words.is_empty() {
            Records(finished).for_each(|record| self.compare(&record));
        }
    }

    fn compare(&mut self, finished: &Record) {
        if !self.runs_on_gpu(finished) {
            self.latest = self.latest.max(Ticks(finished.end()));
        }
        if self.ends.contains_key(&finished.id()) {
            self.unfinished.remove(&self.identity(finished));
            if self.is_openmp(finished) {
                self.ends.insert(finished.id(), Some(Ticks(finished.end())));
            }
        }
    }

    /// Returns each open record once, with the last moment at which it is known to have been open.
    /// An OpenMP scope ends with the one around it, since an idle worker is still inside its last
    /// barrier.
    pub(super) fn finish(mut self) -> Vec<(Record<'a>, Ticks)> {
        let mut open: Vec<Record> = Records(self.words).collect();
        open.retain(|record| self.unfinished.remove(&self.identity(record)));
        // This puts an ancestor before the scopes in it.
        open.sort_by_key(|record| (record.start(), record.id()));
        let latest = open.last().map_or(self.latest, |last| self.latest.max(Ticks(last.start())));
        let with_end = |record: Record<'a>| {
            let bound =
                self.is_openmp(&record).then(|| *self.ends.get(&record.ancestor())?).flatten();
            if bound.is_some() {
                self.ends.insert(record.id(), bound);
            }
            (record, bound.unwrap_or(latest))
        };
        open.into_iter().map(with_end).collect()
    }
}
