//! Opens one process's trace file, and joins it with the live file if the process did not close it.

use super::chunks::{Chunk, Chunks, TraceBytes};
use super::files::ProcessFiles;
use super::filter::{SelectedSteps, Selection};
use super::kernels::{KernelDefinitions, describes_kernel};
use super::live::LiveContents;
use super::schemas::Schemas;
use super::text_index::TextSink;
use super::{Error, Event, Fate, Outcome};
use crate::codec::Decoder;
use crate::format::SUCCESSOR_EXTENSION;
use crate::text::counted;
use crate::{Catalog, Durations, Keep, Metadata, Tally, Texts};
use rocprof_record::definition::{Counts, Text};
use rocprof_record::{Definition, Loss, Record, Records, TextRole};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Holds the definitions of one process, and knows where its events are.
pub struct Process {
    pub path: PathBuf,
    pub metadata: Metadata,
    pub catalog: Catalog,
    pub fate: Fate,
    /// Why the last records of a trace that is not closed cannot be had.
    pub missing_tail: Option<&'static str>,
    /// The trace file, which is held open if the process may yet replace it.
    file: Option<File>,
    chunks: TraceBytes,
    pub(super) has_damaged_definitions: bool,
    /// Whether the file ends inside a chunk whose records are nowhere else.
    is_cut_short: bool,
    /// The length of the file, if it is whole and its process will add nothing to it.
    pub(super) closed_length: Option<u64>,
    /// How many events the chunks should hold, with those that came before them.
    pub(super) stored_events: u64,
    /// How many events [`Process::use_run_totals`] has replaced, if it was called.
    pub(super) replaced_events: Option<u64>,
    /// The events that had not reached the file.
    pub(super) unwritten: Vec<u64>,
    pub(super) unwritten_counts: Vec<u64>,
    has_counts: bool,
    pub(super) open: Vec<u64>,
    /// The last event of each ring, if the trace is not closed.
    pub(super) latest: Vec<u64>,
    pub(super) kernel_definitions: KernelDefinitions,
    /// The offset of the last chunk that says how far the process has come in its communicators.
    pub(super) progress_offset: u64,
    pub(super) texts: Arc<Texts>,
    pub(super) selection: Option<Arc<Selection>>,
    pub(super) steps: Option<SelectedSteps>,
    /// The process's sample files, oldest first.
    pub(super) samples: Vec<Process>,
}

/// Holds, for each ring, how far the chunks reach and the last of them that has events.
#[derive(Default)]
struct RingEnds {
    positions: FxHashMap<u32, u64>,
    last_chunks: FxHashMap<u32, Chunk>,
}

impl Process {
    pub(super) fn open(
        path: &Path,
        schemas: &Schemas,
        collector: &mut dyn TextSink,
    ) -> Result<Self, Error> {
        let failed = Error::io(path);
        let ProcessFiles { file, metadata, operations: packed, chunks, live: contents } =
            ProcessFiles::open(path, |header| schemas.decode(header))?;
        let mut process = Self {
            path: path.to_owned(),
            stored_events: metadata.earlier_events,
            metadata,
            catalog: Catalog::default(),
            fate: Fate::Exited,
            missing_tail: None,
            file: Some(file),
            chunks,
            has_damaged_definitions: false,
            is_cut_short: false,
            closed_length: None,
            replaced_events: None,
            unwritten: Vec::new(),
            unwritten_counts: Vec::new(),
            has_counts: false,
            open: Vec::new(),
            latest: Vec::new(),
            kernel_definitions: KernelDefinitions::default(),
            progress_offset: 0,
            texts: Arc::default(),
            selection: None,
            steps: None,
            samples: Vec::new(),
        };
        let ends = process.read_definitions(contents.is_some(), collector).map_err(&failed)?;
        let is_closed = process.catalog.end.is_some() || process.catalog.ending.is_some();
        let is_whole = !process.is_cut_short && process.chunks.backlog.is_empty();
        process.closed_length = (is_closed && is_whole).then_some(process.chunks.in_file.end);
        if process.catalog.end.is_none() {
            process.recover(contents, &ends, collector).map_err(&failed)?;
        }
        if let Some(world_rank) = process.catalog.world_rank {
            process.metadata.adopt(world_rank);
        }
        let (of_header, described) = (
            (&process.metadata.operations, packed),
            std::mem::take(&mut process.catalog.described),
        );
        process.metadata.operations = schemas.complete(of_header, described, collector.texts());
        if process.metadata.keeps == Keep::Totals {
            process.fold_into_totals()?;
        }
        if process.metadata.keeps == Keep::All {
            process.catalog.losses.add(Loss::OnlyInTotals, process.metadata.earlier_events);
        }
        // A run may have more processes than we may have open files.
        if !process.may_replace_its_file() {
            process.file = None;
        }
        Ok(process)
    }

    fn may_replace_its_file(&self) -> bool {
        let is_near_the_cap = || {
            self.metadata.earlier_events > 0
                || self.path.with_extension(SUCCESSOR_EXTENSION).exists()
        };
        matches!(self.fate, Fate::Running | Fate::Remote)
            && (self.metadata.keeps != Keep::All || is_near_the_cap())
    }

    pub(super) fn chunks(&self) -> io::Result<Chunks> {
        let file = self.file.as_ref().map_or_else(|| File::open(&self.path), File::try_clone)?;
        Ok(Chunks::new(file, self.chunks.clone()))
    }

    fn read_definitions(
        &mut self,
        has_live_file: bool,
        collector: &mut dyn TextSink,
    ) -> io::Result<RingEnds> {
        let (mut ends, mut chunks) = (RingEnds::default(), self.chunks()?);
        while let Some(chunk) = chunks.next()? {
            // The process died in the middle of this write, so the live file has or counts the records.
            if !chunk.is_whole && has_live_file || collector.is_incomplete() {
                break;
            }
            self.is_cut_short = !chunk.is_whole;
            self.stored_events = chunk.header.events_after();
            if !chunk.header.is_known() {
                continue;
            }
            ends.positions.insert(chunk.header.ring, chunk.header.position);
            if chunk.header.definition_bytes > 0 {
                self.add_definitions(&chunk, chunks.definitions(&chunk)?, collector);
            }
            if chunk.header.events > 0 {
                ends.last_chunks.insert(chunk.header.ring, chunk);
            }
        }
        self.has_damaged_definitions = chunks.saw_damage;
        Ok(ends)
    }

    fn add_definitions(&mut self, chunk: &Chunk, words: &[u64], collector: &mut dyn TextSink) {
        let (mut offset, mut has_kernels) = (chunk.definitions_offset(), false);
        for record in Records(words) {
            if let Some(text) = Text::decode(&record) {
                self.catalog.has_stacks |= text.role == TextRole::Stack;
                if offset + 8 * record.header().words() as u64 <= self.chunks.in_file.end {
                    collector.add(text, offset);
                } else {
                    collector.keep(text);
                }
            } else if record.op().is_event() {
                record.append_to(&mut self.open);
            } else if Counts::decode(&record).is_some() {
                self.has_counts = true;
            } else {
                has_kernels |= describes_kernel(&record);
                if let Some(Definition::LatestCommunication(_)) = Definition::decode(&record) {
                    self.progress_offset = chunk.offset;
                }
                self.catalog.add(&record, collector.texts());
            }
            offset += 8 * record.header().words() as u64;
        }
        if has_kernels {
            self.kernel_definitions.chunks.push(*chunk);
        }
    }

    /// Adds what the live file has to a trace that is not closed, and finds out what became of the
    /// process.
    fn recover(
        &mut self,
        contents: Option<LiveContents>,
        ends: &RingEnds,
        collector: &mut dyn TextSink,
    ) -> io::Result<()> {
        // A trace that has been folded, or closed from `_exit`, has all that its live file had.
        let contents = contents.filter(|_| self.catalog.ending.is_none());
        let is_partial = contents.as_ref().map_or(self.catalog.is_partial, |it| it.is_partial);
        self.missing_tail = match (&contents, self.catalog.ending) {
            (None, None) => Some("its live file is gone"),
            _ => is_partial.then_some("its live file could not grow"),
        };
        let contents = contents.unwrap_or_default();
        self.decide_fate(contents.ending);
        contents.last_seen.extend(&mut self.catalog.timeline);
        if self.fate == Fate::Running {
            self.catalog.timeline.extend_to(contents.read_at);
        }
        self.catalog.losses = self.catalog.losses.combine(contents.losses, u64::max);
        for waited in contents.waits.definitions() {
            self.catalog.waits.update(waited);
        }
        if self.fate != Fate::Running {
            let unwritten = contents.progress.end.events.saturating_sub(self.stored_events);
            self.catalog.losses.add(Loss::Unwritten, unwritten);
        }

        let mut latest: BTreeMap<u32, Vec<u64>> = BTreeMap::new();
        let mut note_latest = |ring, record: &Record| {
            let words = latest.entry(ring).or_default();
            words.clear();
            record.append_to(words);
        };
        let (mut chunks, mut decoder) = (self.chunks()?, Decoder::default());
        for (&ring, chunk) in &ends.last_chunks {
            decoder.begin_chunk(chunks.events(chunk)?);
            while decoder.has_more() {
                if let Some(last) = Records(decoder.next_batch()).last() {
                    note_latest(ring, &last);
                }
            }
        }
        let is_ours = |record: &Record| self.metadata.owns(record);
        for (ring, run) in
            contents.unwritten(|ring| ends.positions.get(&ring).copied().unwrap_or(0))
        {
            for record in Records(run).filter(is_ours) {
                if record.op().is_event() {
                    record.append_to(&mut self.unwritten);
                    note_latest(ring, &record);
                } else if let Some(text) = Text::decode(&record) {
                    collector.keep(text);
                } else if Counts::decode(&record).is_some() {
                    self.has_counts = true;
                    record.append_to(&mut self.unwritten_counts);
                } else if describes_kernel(&record) {
                    record.append_to(&mut self.kernel_definitions.unwritten);
                } else {
                    self.catalog.add(&record, collector.texts());
                }
            }
        }
        for record in Records(&contents.open).filter(is_ours) {
            record.append_to(&mut self.open);
        }
        self.latest = latest.into_values().flatten().collect();
        Ok(())
    }

    /// Moves the finished events into the totals. The process itself does that only now and then,
    /// and at its exit.
    fn fold_into_totals(&mut self) -> Result<(), Error> {
        let (mut totals, mut open) = (FxHashMap::<_, Tally>::default(), Vec::new());
        let outcome = self.for_each_event(|event| {
            let tally = Tally::of(&event.record);
            let site = event.operation.site().map_or(0, |_| tally.site);
            match event.open_until {
                Some(_) => event.record.append_to(&mut open),
                None => {
                    let empty = Tally { site, durations: Durations::default(), ..tally };
                    let total = totals.entry((tally.op, tally.variant, site)).or_insert(empty);
                    total.durations.merge(tally.durations);
                }
            }
            Ok::<(), Error>(())
        })?;
        self.catalog.progress = self.communication_progress()?;
        self.catalog.totals.extend(totals.into_values());
        self.has_damaged_definitions = outcome.is_damaged;
        self.stored_events = self.finished_events();
        self.metadata.earlier_events =
            self.stored_events.saturating_sub(outcome.losses.of(Loss::Damaged));
        self.chunks.skip_all();
        (self.unwritten, self.open) = (Vec::new(), open);
        Ok(())
    }

    /// Replaces the finished events with the totals of the whole run, which take no time to read.
    /// Returns false, and changes nothing, if the process stored none.
    pub fn use_run_totals(&mut self) -> bool {
        if self.catalog.run_totals.is_empty() {
            return false;
        }
        self.catalog.totals = std::mem::take(&mut self.catalog.run_totals);
        self.replaced_events =
            Some(self.stored_events.saturating_sub(self.metadata.earlier_events));
        self.chunks.skip_all();
        true
    }

    /// Returns how many records the process has published and not dropped, whether the trace keeps
    /// them or not.
    pub fn finished_events(&self) -> u64 {
        self.stored_events.saturating_add(Records(&self.unwritten).count() as u64)
    }

    /// Returns whether any of the process's kernels has [`Event::counts`].
    pub fn has_counts(&self) -> bool {
        self.has_counts
    }

    pub(super) fn event<'a>(&'a self, record: Record<'a>) -> Option<Event<'a>> {
        let operation = self.metadata.operations.get(record.op())?;
        Some(Event { record, operation, process: self, cache: None, open_until: None })
    }

    /// Returns what a user should know before trusting the events.
    pub fn warnings(&self, outcome: &Outcome) -> Vec<String> {
        let mut warnings = self.caveats();
        if outcome.is_damaged {
            let lost = outcome.losses.of(Loss::Damaged);
            // Nothing in a file tells how much once followed its end.
            let bound = if self.is_cut_short { "at least " } else { "" };
            let (path, fault) =
                (self.path.display(), if self.is_cut_short { "cut short" } else { "damaged" });
            warnings.push(format!("{path} is {fault}: {bound}{lost} records are lost"));
        }
        if outcome.unknown > 0 {
            let kinds: BTreeSet<&str> =
                self.metadata.operations.unknown.values().map(String::as_str).collect();
            let kinds = Vec::from_iter(kinds).join(", ");
            let kinds = if kinds.is_empty() { kinds } else { format!(" (kinds: {kinds})") };
            let (records, producer) = (counted(outcome.unknown, "record"), &self.metadata.producer);
            let path = self.path.display();
            warnings.push(format!("{path} has {records}{kinds} left out; {producer} reads them"));
        }
        warnings
    }

    pub(super) fn parent_file(&self) -> Option<PathBuf> {
        Some(self.path.with_file_name(Path::new(self.metadata.forked_from.as_ref()?).file_name()?))
    }
}
