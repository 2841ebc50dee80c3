//! The sink: writes the trace, and keeps the totals for the summary.

use crate::memory::{self, LiveMemory};
use crate::report::{self, Closed};
use crate::window::Window;
use crate::{Retention, Tracer, identity, mappings};
use rocprof_core::os::{has_panicked, is_memory_exhausted, say};
use rocprof_core::{RingId, Sink, Store, clock};
use rocprof_record::definition::{Clocks, End, Note, Text};
use rocprof_record::{
    Definition, FieldType, Loss, LossCounters, Losses, Records, Schema, TextRole,
};
use rocprof_summary::{AsStored, Layout, Part, Summary, Totals, grouped};
use rocprof_trace::{Catalog, Keep, Metadata, Stem, Tally, Texts, TraceWriter};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::AcqRel;

// These bound the summary's memory. The trace itself has every name.
const MAX_SITES: usize = 8192;
const MAX_MESSAGE_BYTES: usize = 1 << 20;
const MAX_ANCHORS: usize = 64;
const MAX_THREADS: usize = 4096;

/// Stands for the ring of the definitions that the recorder makes itself.
const OWN: RingId = RingId(u32::MAX);

/// The name of the last trace file that was opened. A forked child finds its parent's.
static LAST_FILE: AtomicPtr<String> = AtomicPtr::new(std::ptr::null_mut());

struct Recorder {
    tracer: &'static Tracer,
    path: Option<PathBuf>,
    metadata: Metadata,
    writer: TraceWriter,
    window: Option<Window>,
    /// The user has been told that the trace cannot be written.
    has_failed: bool,
    live: Option<&'static LiveMemory>,
    losses: &'static LossCounters,
    stored_losses: Losses,
    has_news: bool,
    catalog: Catalog,
    texts: Texts,
    totals: Totals,
}

fn read_clocks() -> Clocks {
    let anchor = clock::anchor();
    Clocks { ticks: anchor.ticks, boottime: anchor.nanos, realtime: clock::realtime() }
}

fn words_of(definitions: impl IntoIterator<Item = Definition>) -> Vec<u64> {
    let mut words = Vec::new();
    definitions.into_iter().for_each(|definition| definition.append_to(&mut words));
    words
}

fn is_unmapped_code(tally: Tally, schema: &Schema, catalog: &Catalog) -> bool {
    let site = schema.get(tally.op).and_then(|operation| operation.site());
    tally.site != 0
        && site.is_some_and(|site| site.r#type == FieldType::Code)
        && catalog.mapping(tally.site).is_none()
}

fn note_of_panic() -> Vec<u64> {
    let [source, message] = ["all", "tracing stopped early, after a fault of ours"]
        .map(|text| Text::new(text.as_bytes(), TextRole::Symbol));
    let note = Note { source: source.id, attached: false, message: message.id };
    source.words().chain(message.words()).chain(words_of([note.into()])).collect()
}

pub(crate) fn open(tracer: &'static Tracer) -> Store {
    // With a second reading below, even a process that dies at once has a rate for its ticks.
    let first_clocks = read_clocks();
    let mut metadata = identity::metadata(tracer);
    let directory = &tracer.settings.directory;
    let stem = Stem::claim(directory, &metadata.program, &metadata.host, metadata.pid)
        .inspect_err(|error| {
            say(format_args!(
                "cannot write a trace in {} (ROCPROF_OUTPUT_PATH): {error}",
                directory.display()
            ))
        })
        .ok();
    let path = stem.as_ref().map(Stem::path);
    let created = path.as_ref().map(|path| LiveMemory::create(path, metadata.nonce));
    let live = created.as_ref().and_then(|created| created.as_ref().ok().copied());
    if let Some(path) = &path {
        tracing::info!("writing {}", path.display());
        metadata.live_file = live.map(|live| live.0.name_from(path));
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // SAFETY: the pointer is null, or from a box that is never freed.
        metadata.forked_from =
            unsafe { LAST_FILE.swap(Box::into_raw(Box::new(name)), AcqRel).as_ref() }.cloned();
    }
    let losses = live.map_or_else(|| &*Box::leak(Box::default()), |live| live.0.losses());
    tracer.context.count_losses_in(losses);

    let retention = tracer.settings.retention;
    let max_bytes = if let Retention::First { bytes } = retention { bytes } else { u64::MAX };
    let mut recorder = Box::new(Recorder {
        tracer,
        writer: TraceWriter::new(stem, &metadata, max_bytes, losses),
        window: Window::new(retention),
        has_failed: path.is_none(),
        path,
        metadata,
        live,
        losses,
        stored_losses: Losses::default(),
        has_news: false,
        catalog: Catalog::default(),
        texts: Texts::with_message_limit(MAX_MESSAGE_BYTES),
        totals: Totals::new(MAX_SITES),
    });
    recorder.define(&words_of([first_clocks.into(), read_clocks().into()]));
    // If the trace file fails too, its warning is the one that matters.
    if let (true, Some(Err(error))) = (recorder.write(), created) {
        memory::warn(&error, false);
    }
    Store { memory: live.map(|live| live as _), sink: recorder }
}

impl Recorder {
    fn define(&mut self, words: &[u64]) {
        self.writer.add_own(words);
        self.learn(words);
    }

    fn define_new_mappings(&mut self) {
        self.define(&mappings::describe(|mapping| {
            self.catalog.mapping(mapping.start) != Some(mapping)
        }));
    }

    fn learn(&mut self, definitions: &[u64]) {
        Records(definitions).for_each(|record| self.catalog.add(&record, &mut self.texts));
        self.window.iter_mut().for_each(|window| window.checkpoint.add(OWN, definitions));
        self.catalog.timeline.thin(MAX_ANCHORS);
        while self.catalog.threads.len() > MAX_THREADS {
            self.catalog.threads.pop_last();
        }
    }

    /// Returns false if the file lacks something.
    fn write(&mut self) -> bool {
        let result = self.writer.commit();
        self.report(result)
    }

    /// Warns of the first failure.
    fn report(&mut self, result: io::Result<()>) -> bool {
        if let (Err(error), Some(path)) = (&result, &self.path)
            && !std::mem::replace(&mut self.has_failed, true)
        {
            say(format_args!(
                "cannot write {}: {error}; the rest is dropped and counted",
                path.display()
            ));
        }
        result.is_ok()
    }

    fn current_losses(&self) -> Losses {
        // Another thread may have counted some just as the counters moved.
        self.tracer.context.count_losses_in(self.losses);
        self.losses.load()
    }

    /// Returns how many were stored.
    fn store_open(&mut self, open: &[u64]) -> u64 {
        let mut words = Vec::new();
        let ours = Records(open)
            .filter(|record| record.header().contexts().intersects(self.tracer.context.as_set()));
        let count = ours.inspect(|record| record.append_to(&mut words)).count() as u64;
        let is_unmapped = |tally| is_unmapped_code(tally, &self.metadata.operations, &self.catalog);
        if Records(&words).map(|record| Tally::of(&record)).any(is_unmapped) {
            self.define_new_mappings();
        }
        if self.writer.add_own(&words) && self.write() {
            Records(&words).for_each(|record| {
                _ = self.totals.add(Tally::of(&record), &self.metadata.operations)
            });
            return count;
        }
        self.writer.refusal().inspect(|&loss| self.losses.add(loss, count));
        0
    }
}

impl Sink for Recorder {
    fn accept(&mut self, ring: RingId, words: &[u64], end: u64) -> bool {
        self.has_news = true;
        if is_memory_exhausted() {
            self.writer.refuse(Loss::NoRoom);
        }
        if let Some(gleanings) = self.writer.add_ring(ring.0, words, end) {
            Records(&gleanings.definitions)
                .for_each(|record| self.catalog.add(&record, &mut self.texts));
            if let Some(window) = &mut self.window {
                window.checkpoint.add(ring, &gleanings.definitions);
            }
            let schema = &self.metadata.operations;
            let mut has_unmapped_code = false;
            for &tally in &gleanings.tallies {
                has_unmapped_code |= self.totals.add(tally, schema)
                    && is_unmapped_code(tally, schema, &self.catalog);
            }
            if has_unmapped_code {
                self.define_new_mappings();
            }
        } else if !is_memory_exhausted() {
            // The summary still tells which sources attached.
            let definitions = Records(words).filter(|record| !record.op().is_event());
            definitions.for_each(|record| self.catalog.add(&record, &mut self.texts));
        }
        self.writer.is_commit_due()
    }

    fn commit(&mut self) {
        if std::mem::take(&mut self.has_news)
            && self.catalog.timeline.is_anchor_due(clock::boottime())
        {
            let losses = self.current_losses();
            let changed = (std::mem::replace(&mut self.stored_losses, losses) != losses)
                .then_some(Definition::Losses(losses));
            self.define(&words_of([read_clocks().into()].into_iter().chain(changed)));
        }
        self.write();
    }

    fn wants_to_tidy(&mut self) -> bool {
        let window = self.window.as_mut().filter(|_| self.writer.refusal().is_none());
        window.is_some_and(|window| window.begin_tidying(&self.writer))
    }

    fn tidy(&mut self, open: &[u64]) {
        if let Some(window) = self.window.as_mut().filter(|_| self.writer.refusal().is_none()) {
            let result = window.tidy(&mut self.writer, &self.metadata, &self.totals, open);
            self.report(result);
        }
    }

    fn close(mut self: Box<Self>, open: &[u64]) {
        if let Some(window) = self.window.take().filter(|_| self.writer.refusal().is_none()) {
            let result = window.close(&mut self.writer, &self.metadata, &self.totals);
            self.report(result);
        }
        if has_panicked() {
            self.define(&note_of_panic());
        }
        let open_records = self.store_open(open);
        let (clocks, losses) = (read_clocks(), self.current_losses());
        let closing = words_of([
            clocks.into(),
            Definition::Losses(losses),
            End { ticks: clocks.ticks }.into(),
        ]);
        self.writer.add_closing(&closing);
        self.learn(&closing);
        // Otherwise only the live file knows what was lost.
        if self.write() || !self.writer.has_file() {
            self.live.inspect(|live| live.0.remove());
        }
        let (records, losses) = (open_records + self.writer.events_written(), self.losses.load());

        self.catalog.complete(&mut self.metadata.operations, &self.texts);
        let mut summary = Summary::new(Layout::top(report::SUMMARY_ROWS));
        let (metadata, catalog, texts, totals) =
            (&self.metadata, &self.catalog, &self.texts, &self.totals);
        summary.add(Part { metadata, catalog, texts, totals, records, losses }, &mut AsStored);
        let gone = self.writer.earlier_events();
        if self.metadata.keeps == Keep::Last && gone > 0 {
            let kept = grouped(records.saturating_sub(gone));
            summary
                .status
                .warnings
                .push(format!("the trace keeps the last {kept} of these records"));
        }
        let keeps_totals = self.metadata.keeps == Keep::Totals;
        let is_whole = !self.has_failed && (keeps_totals || gone == 0);
        let (rank, path) =
            (self.metadata.rank, self.path.take().filter(|_| self.writer.has_file()));
        let is_exportable = !self.has_failed && !keeps_totals;
        let records = records.saturating_sub(gone);
        report::keep(Closed { summary, records, rank, path, is_whole, is_exportable });
    }
}
