//! Implements the core's sink. It packs what the rings hold into chunks, queues them for the
//! writer, and keeps the totals.

mod captures;

use crate::checkpoint::Position;
use crate::commands::{self, PauseRequests};
use crate::history::History;
use crate::output::Output;
use crate::pause_log::PauseReader;
use crate::report::{self, Closed};
use crate::store::FileStore;
use crate::window::Window;
use crate::writer::Writer;
use crate::{Tracer, ending, identity, packer, standby};
use captures::Captures;
use rocprof_core::{Packed, RingId, Sink, Store, TEXT_LIFETIME, clock};
use rocprof_os::PerProcess;
use rocprof_os::{has_panicked, is_memory_exhausted, warn};
use rocprof_record::definition::{Clocks, Collection, Coverage, End, Ended, Note, Text};
use rocprof_record::{Definition, Loss, Losses, Nanos, Records, TextRole, Wait, Waits};
use rocprof_trace::{Chunk, ChunkEncoder, ChunkTotals, Ending, Keep, Metadata};
use rocprof_trace::{ProcessView, Status, Tally};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// How long the first event waits for the trace file. The live file then goes in shared memory,
/// and the trace file is made when storage answers.
const OPENING_TIMEOUT: Duration = Duration::from_millis(200);
/// How long the end of a process waits for a write. The rest then stays in the live file.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(10);
/// The command reads this many records in about a tenth of a second.
const MAX_RECORDS_SUMMARIZED: u64 = 1_000_000;

/// Stands for the ring of the definitions that the recorder makes itself.
const OWN: RingId = RingId::NONE;

static WRITER: PerProcess<OnceLock<Writer>> = PerProcess::new();

struct Recorder {
    tracer: &'static Tracer,
    writer: &'static Writer,
    output: &'static Output,
    /// The metadata and the directory of the trace. On standby, each capture has its own.
    metadata: Metadata,
    directory: PathBuf,
    encoder: ChunkEncoder,
    window: Window,
    history: History,
    pauses: PauseReader,
    requests: PauseRequests,
    /// While the backlog refuses chunks, the position after which the trace lacks definitions.
    stored_until: Option<Position>,
    stored_counters: (Losses, Waits),
    has_new_records: bool,
    /// Whether a stored record has a code address that no stored mapping holds.
    has_unmapped_code: bool,
    /// How many records were stored as unfinished when the trace was closed.
    open_records: u64,
    has_run_totals: bool,
}

pub(crate) fn read_clocks() -> Clocks {
    let anchor = clock::anchor();
    Clocks { ticks: anchor.ticks, boottime: anchor.nanos, realtime: clock::realtime() }
}

fn words_of(definitions: impl IntoIterator<Item = Definition>) -> Vec<u64> {
    let mut words = Vec::new();
    for definition in definitions {
        definition.append_to(&mut words);
    }
    words
}

/// Returns the definitions of a note about something that a source does not trace.
fn note(source: &str, message: &str) -> Vec<u64> {
    let [source, message] =
        [source, message].map(|text| Text::new(text.as_bytes(), TextRole::Symbol));
    let note = Note { source: source.id, attached: false, message: message.id };
    source.words().chain(message.words()).chain(words_of([note.into()])).collect()
}

/// Returns the process's writer, or `None` until it has had its first event.
pub(crate) fn writer() -> Option<&'static Writer> {
    WRITER.peek()?.get()
}

pub(crate) fn open(tracer: &'static Tracer) -> Store {
    // With a second reading below, even a process that dies at once has a rate for its ticks.
    let first_clocks = read_clocks();
    ending::prepare();
    if rocprof_os::thread_ids().len() == 1 {
        rocprof_trace::reserve_descriptors();
    }
    let (settings, is_forked) = (&tracer.settings, tracer.first_pid != std::process::id());
    let store = || FileStore::new(settings, identity::metadata(tracer));
    let writer = WRITER.get().get_or_init(|| Writer::new(store()));
    if settings.standby.is_none() {
        // The writer may wake the drain, through memory that is about to be replaced.
        commands::listen(tracer);
        writer.flush(OPENING_TIMEOUT);
    }
    let output = writer.store.output();
    tracer.context.count_losses_in(output.losses);

    let (collection, pauses) = if is_forked {
        (Collection { since: Nanos(0), ..settings.collection }, PauseReader::after_fork())
    } else {
        (settings.collection, PauseReader::default())
    };
    let mut recorder = Recorder {
        tracer,
        writer,
        output,
        metadata: output.metadata.clone(),
        directory: settings.directory.clone(),
        encoder: ChunkEncoder::new(output.metadata.contexts()),
        window: Window::new(settings),
        history: History::new(settings),
        pauses,
        requests: PauseRequests::default(),
        stored_until: None,
        stored_counters: Default::default(),
        has_new_records: false,
        has_unmapped_code: false,
        open_records: 0,
        has_run_totals: false,
    };
    let sink: Box<dyn Sink> = if let Some(on_standby) = &settings.standby {
        standby::listen(tracer, on_standby);
        // A forked child inherits ranges that may be of its parent's earlier captures.
        let since = if is_forked { first_clocks.ticks.0 } else { 0 };
        Box::new(Captures::new(recorder, &on_standby.plugins, since))
    } else {
        recorder.define(&words_of([first_clocks.into(), read_clocks().into(), collection.into()]));
        recorder.requests.obey(tracer);
        recorder.define_coverage();
        recorder.define_pauses();
        // Otherwise a process that is killed before the drain's first sweep would have only addresses.
        if !is_forked && (settings.expects_code)() {
            recorder.define(&recorder.history.new_mappings());
        }
        Box::new(recorder)
    };
    Store {
        sink,
        memory: Some(output),
        writer: Some(writer),
        waits: Some(output.waits),
        new_packer: Some(packer::new),
    }
}

/// Hands a chunk to the writer. Returns false if the backlog refuses it, and counts its events.
fn push(
    chunk: &Chunk,
    (Output { backlog, .. }, metadata): (&Output, &Metadata),
    window: &mut Window,
    history: &History,
    stored_until: &mut Option<Position>,
) -> bool {
    if backlog.refusal().is_none() {
        window.make_room(chunk.bytes(), backlog, metadata, || history.head_of_file());
    }
    let is_accepted = backlog.push(chunk);
    if !is_accepted {
        stored_until.get_or_insert(history.checkpoint.position());
    }
    is_accepted
}

/// Hands a ring's chunk to the writer, and adds it to the history. Returns whether it has code that
/// no known mapping holds.
fn push_from_ring(
    (ring, chunk, totals): (RingId, &Chunk, &ChunkTotals),
    output: (&Output, &Metadata),
    window: &mut Window,
    history: &mut History,
    stored_until: &mut Option<Position>,
) -> bool {
    let is_accepted = push(chunk, output, window, history, stored_until);
    history.add_definitions(ring, &totals.definitions);
    history.communication.add(chunk, &totals.tallies);
    history.add_to_steps(chunk, &totals.tallies);
    is_accepted && history.add_tallies(&totals.tallies)
}

impl Recorder {
    fn count_as_without_memory(&self, events: u64) {
        self.output.backlog.refuse(Loss::NoRoom);
        self.output.losses.add(Loss::NoRoom, events);
    }

    fn define_mappings(&mut self) {
        if std::mem::take(&mut self.has_unmapped_code) {
            self.define(&self.history.new_mappings());
        }
    }

    fn define(&mut self, words: &[u64]) {
        let Self { output, metadata, window, history, stored_until, .. } = self;
        push(&Chunk::verbatim(words), (output, metadata), window, history, stored_until);
        history.add_definitions(OWN, words);
    }

    fn define_coverage(&mut self) {
        let Tracer { settings, was_paused, .. } = self.tracer;
        let is_unfiltered = settings.is_unfiltered && !was_paused.load(SeqCst);
        if is_unfiltered != self.history.catalog.is_unfiltered {
            self.define(&words_of([Coverage { is_unfiltered }.into()]));
        }
    }

    /// Stores how far the process has come in its communicators. The history has that already.
    fn define_communication(&mut self) {
        let Self { output, metadata, window, history, stored_until, .. } = self;
        if let Some(words) = history.communication.take_due() {
            push(&Chunk::verbatim(&words), (output, metadata), window, history, stored_until);
        }
    }

    /// Stores the totals of the steps that can change no more, or at the end those of all, and has
    /// the writer take a snapshot of a slow one.
    fn store_steps(&mut self, is_last: bool) {
        let Some(finished) = self.history.finish_steps(is_last) else { return };
        let settings = &self.tracer.settings;
        if !finished.definitions.is_empty() {
            self.define(&finished.definitions);
        }
        if self.metadata.keeps == Keep::Totals && !finished.steps.is_empty() {
            self.output.backlog.add_step_totals(
                &self.metadata,
                &finished.steps,
                settings.max_bytes,
            );
        }
        for slow in finished.slow {
            let (store, directory) = (&self.writer.store, self.directory.clone());
            self.writer.add_task(move || slow.save_snapshot(store.state().path, &directory));
        }
    }

    fn define_pauses(&mut self) {
        let words = words_of(self.pauses.take_new().into_iter().map(Definition::from));
        if !words.is_empty() {
            self.define(&words);
        }
    }

    /// Once a full backlog has room again, stores the definitions that later records may need.
    fn resume(&mut self) {
        if self.stored_until.is_some() && self.output.backlog.try_resume() {
            self.store_missed_definitions();
        }
    }

    fn store_missed_definitions(&mut self) {
        let History { checkpoint, texts, .. } = &self.history;
        if let Some(position) = self.stored_until.take() {
            self.output.backlog.push_regardless(&checkpoint.definitions_since(position, texts));
        }
    }

    /// Returns the definitions of the losses and the waits, or none if they have not changed.
    fn changed_counters(&mut self) -> Vec<Definition> {
        // Another thread may have counted some just as the counters moved.
        self.tracer.context.count_losses_in(self.output.losses);
        let counters @ (losses, waits) = (self.output.losses.load(), self.output.waits.load());
        let (stored_losses, stored_waits) = std::mem::replace(&mut self.stored_counters, counters);
        let waits = waits.definitions().filter(|_| waits != stored_waits).map(Definition::from);
        waits.chain((losses != stored_losses).then_some(Definition::Losses(losses))).collect()
    }

    fn store_open(&mut self, open: &[u64]) {
        let mut words = Vec::new();
        let contexts = self.output.metadata.contexts();
        let ours = Records(open).filter(|record| record.header().contexts().intersects(contexts));
        let mut tallies = Vec::new();
        for record in ours {
            record.append_to(&mut words);
            tallies.push(Tally::of(&record));
        }
        if tallies.iter().any(|&tally| self.history.is_unmapped_code(tally)) {
            self.define(&self.history.new_mappings());
        }
        let refusal = self.output.backlog.refusal().filter(|&loss| loss != Loss::BacklogFull);
        if refusal.is_none() {
            self.store_missed_definitions();
        }
        if refusal.is_none() && self.output.backlog.push_regardless(&words) {
            self.history.add_tallies(&tallies);
            self.open_records = tallies.len() as u64;
        } else {
            self.output.losses.add(refusal.unwrap_or(Loss::NoRoom), tallies.len() as u64);
        }
    }

    /// Queues the definitions that end the trace. Returns false if there is no memory for them.
    fn push_closing(&mut self) -> bool {
        let (clocks, backlog) = (read_clocks(), &self.output.backlog);
        let last = match ending::current() {
            Some(how @ Ending::ImmediateExit(_)) => {
                let (heartbeat_ticks, heartbeat_nanos, reaped) = Default::default();
                let how = how.to_word();
                Ended { how, is_partial: false, heartbeat_ticks, heartbeat_nanos, reaped }.into()
            }
            _ => End { ticks: clocks.ticks }.into(),
        };
        // The counts are stored again, since earlier ones may have been in a write that failed.
        self.stored_counters = Default::default();
        let closing =
            words_of([clocks.into()].into_iter().chain(self.changed_counters()).chain([last]));
        self.history.add_to_catalog(&closing);
        backlog.push_regardless(&closing)
    }

    /// Writes the definitions that end the trace. Returns whether they have reached the file.
    fn store_closing(&mut self, is_storage_answering: bool) -> bool {
        let (is_accepted, backlog) = (self.push_closing(), &self.output.backlog);
        let end = backlog.accepted();
        is_accepted
            && is_storage_answering
            && self.writer.flush(CLOSING_TIMEOUT)
            && backlog.written() == end
    }

    /// Stores the totals of the whole run if the summary at exit cannot be made from the records:
    /// they are too many to read while the program waits, or the file has only the last of them.
    /// The totals also tell the command which code addresses need their source lines.
    fn store_run_totals(&mut self) {
        let (backlog, earlier) = (&self.output.backlog, self.window.earlier_events());
        let is_needed = backlog.accepted().events.saturating_sub(earlier) > MAX_RECORDS_SUMMARIZED
            || self.metadata.keeps == Keep::Last && earlier > 0;
        let is_writable = backlog.refusal().is_none_or(|loss| loss == Loss::BacklogFull);
        let is_used = self.tracer.settings.prints_summary || self.history.catalog.has_code();
        if is_needed && is_writable && is_used {
            self.has_run_totals = backlog.push_regardless(&self.history.run_totals());
        }
    }

    /// Leaves what [`report::report`] needs to know of the closed trace.
    fn prepare_report(self, is_stored: bool) {
        let (file, metadata) = (self.writer.store.state(), &self.metadata);
        let History { catalog, texts, totals, .. } = &self.history;
        let records = self.open_records + self.output.backlog.accepted().events;
        let unfinished = totals.iter().map(|tally| tally.durations.unfinished).sum();
        let (gone, mut losses) = (file.earlier_events, self.output.losses.load());
        if metadata.keeps == Keep::All {
            losses.add(Loss::OnlyInTotals, gone);
        }
        let mut status = Status::default();
        status.add(ProcessView { metadata, catalog, texts }, records, unfinished, losses);
        let records = records.saturating_sub(gone);
        if metadata.keeps == Keep::Last && gone > 0 {
            status.warnings.push(Status::warning_of_kept(records));
        }
        let is_readable = is_stored && !file.has_failed;
        report::keep(Closed {
            status,
            records,
            rank: metadata.rank,
            path: file.path,
            is_readable,
            is_exportable: is_readable && metadata.keeps != Keep::Totals,
            has_run_totals: self.has_run_totals,
            has_code: catalog.has_code(),
        });
    }
}

impl Sink for Recorder {
    fn accept(&mut self, ring: RingId, words: &[u64], end: u64) {
        self.has_new_records = true;
        if is_memory_exhausted() {
            return self.count_as_without_memory(self.encoder.count_events(words));
        }
        self.resume();
        let Self { output, metadata, encoder, window, history, stored_until, .. } = self;
        let ((chunk, totals), output) = (encoder.encode(ring.0, words, end), (*output, &*metadata));
        self.has_unmapped_code |=
            push_from_ring((ring, &chunk, totals), output, window, history, stored_until);
        self.define_mappings();
        self.writer.notify();
    }

    // This may run on a thread of the program, so what touches files waits for the end of a sweep.
    fn accept_packed(&mut self, ring: RingId, packed: &Packed) {
        self.has_new_records = true;
        let (chunk, totals) = packer::chunk_in(packed);
        if is_memory_exhausted() {
            return self.count_as_without_memory(chunk.event_count());
        }
        self.resume();
        let Self { output, metadata, window, history, stored_until, .. } = self;
        self.has_unmapped_code |= push_from_ring(
            (ring, chunk, totals),
            (output, metadata),
            window,
            history,
            stored_until,
        );
        self.writer.notify_thread();
    }

    // To begin a new file takes a deep stack, and only a sweep can forget old messages.
    fn accepts_quickly(&self, packed: &Packed) -> bool {
        self.window.has_room(packer::chunk_in(packed).0.bytes(), &self.output.backlog)
            && self.stored_until.is_none()
            && !self.history.checkpoint.has_many_messages()
    }

    fn is_falling_behind(&self) -> bool {
        self.output.backlog.is_filling()
    }

    fn end_sweep(&mut self) {
        self.resume();
        if self.tracer.settings.standby.is_none() {
            self.requests.obey(self.tracer);
        }
        self.define_mappings();
        self.define_pauses();
        self.define_communication();
        if std::mem::take(&mut self.has_new_records)
            && self.history.catalog.timeline.is_anchor_due(clock::boottime())
        {
            let words = words_of([read_clocks().into()].into_iter().chain(self.changed_counters()));
            self.define(&words);
        }
        self.store_steps(false);
        self.writer.notify();
    }

    fn next_sweep_within(&self) -> Option<Duration> {
        let for_steps = self.history.has_unfinished_steps().then_some(Duration::MAX);
        self.requests.next_sweep_within().or(for_steps)
    }

    fn wants_open_records(&mut self) -> bool {
        let is_due = self.history.checkpoint.has_many_messages();
        if is_due {
            self.history.checkpoint.age_messages(TEXT_LIFETIME);
        }
        is_due
    }

    fn accept_open_records(&mut self, open: &[u64]) {
        self.history.checkpoint.forget_aged_messages(open);
    }

    fn flush(&mut self) {
        self.writer.flush(CLOSING_TIMEOUT);
    }

    fn close(&mut self, open: &[u64]) {
        self.resume();
        self.store_steps(true);
        let Self { output, metadata, window, history, .. } = self;
        window.close(&output.backlog, metadata, || {
            history.checkpoint.age_messages(0);
            history.checkpoint.forget_aged_messages(open);
            history.head_of_file()
        });
        self.define_coverage();
        if has_panicked() {
            self.define(&note("all", "tracing stopped early, after a fault of ours"));
        }
        self.store_run_totals();
        self.store_open(open);
    }

    fn finish(mut self: Box<Self>) {
        let start = clock::boottime();
        let had_failed = self.output.backlog.refusal() == Some(Loss::WriteFailed);
        let is_answering = self.writer.flush(CLOSING_TIMEOUT);
        self.output.waits.add(Wait::Exit, Duration::from_nanos(clock::boottime().0 - start.0));
        if !had_failed && self.output.backlog.refusal() == Some(Loss::WriteFailed) {
            // The open records were in the write that failed, or after it.
            self.output.losses.add(Loss::WriteFailed, std::mem::take(&mut self.open_records));
        }
        let is_stored = self.store_closing(is_answering);
        if self.writer.store.waiting_bytes().is_some() {
            warn(
                "storage does not answer; the rest of the trace is in its live file, on this host",
            );
        } else if (is_stored || self.writer.store.state().path.is_none())
            && let Some(live) = self.output.live()
        {
            // Otherwise only the live file knows what was lost.
            live.remove();
        }
        if !matches!(ending::current(), Some(Ending::ImmediateExit(_))) {
            self.prepare_report(is_stored);
        }
    }
}
