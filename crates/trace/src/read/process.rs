//! One process's trace: its file, joined with its live file if it did not exit in order.

use super::archive::Gathering;
use super::chunks::{Chunk, Chunks, TraceBytes, read_metadata};
use super::filter::Selection;
use super::kernels::{KernelPlaces, describes_kernel};
use super::live::Remains;
use super::{Error, Event, Fate, Outcome};
use crate::codec::Decoder;
use crate::format::SUCCESSOR_EXTENSION;
use crate::{Catalog, Durations, Keep, Metadata, Tally, Texts};
use rocprof_record::definition::{Counts, Text};
use rocprof_record::{Loss, Nanos, Record, Records};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A process that keeps only a part of its run may replace its file while we open it.
const MAX_ATTEMPTS: usize = 10;

pub struct Process {
    pub path: PathBuf,
    pub metadata: Metadata,
    pub catalog: Catalog,
    pub fate: Fate,
    /// Why the last records of a trace that is not closed cannot be had.
    pub missing_tail: Option<&'static str>,
    /// Held open if the process may yet replace it.
    file: Option<File>,
    chunks: TraceBytes,
    pub(super) has_damaged_definitions: bool,
    /// The file ends inside a chunk, whose records are nowhere else.
    is_cut_short: bool,
    /// How many events the chunks should hold, with those that came before them.
    pub(super) stored_events: u64,
    /// Events that had not reached the file.
    pub(super) unwritten: Vec<u64>,
    pub(super) unwritten_counts: Vec<u64>,
    has_counts: bool,
    pub(super) open: Vec<u64>,
    /// The last event of each ring, if the trace is not closed.
    pub(super) latest: Vec<u64>,
    pub(super) kernel_places: KernelPlaces,
    pub(super) texts: Arc<Texts>,
    pub(super) selection: Option<Arc<Selection>>,
}

/// By ring: how far the chunks reach, and the last of them that has events.
#[derive(Default)]
struct Ends {
    positions: FxHashMap<u32, u64>,
    last_chunks: FxHashMap<u32, Chunk>,
}

impl Process {
    pub(super) fn open(path: &Path, gathering: &mut Gathering) -> Result<Self, Error> {
        let failed = Error::io(path);
        let mut attempts = 0;
        let (file, metadata, chunks, remains) = loop {
            let (file, metadata, first_chunk) = read_metadata(path)?;
            // Before the chunks: what a running process writes meanwhile is then in one or the other.
            let live_file =
                metadata.live_file.as_ref().map(|name| path.with_file_name("").join(name));
            let remains = live_file.and_then(|live_file| Remains::open(&live_file, metadata.nonce));
            let opened = file.metadata().map_err(&failed)?;
            attempts += 1;
            // Unless it went to a file that has replaced this one.
            if attempts == MAX_ATTEMPTS
                || path.metadata().is_ok_and(|now| now.ino() == opened.ino())
            {
                let mut chunks = TraceBytes::in_file(first_chunk..opened.len());
                if let Some(remains) = &remains {
                    let end = remains.own_length(opened.len()).max(first_chunk);
                    let offset = metadata.offset_in_stream(end - first_chunk);
                    (chunks.in_file.end, chunks.backlog) =
                        (end, remains.backlog_from(offset).into());
                }
                break (file, metadata, chunks, remains);
            }
        };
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
            unwritten: Vec::new(),
            unwritten_counts: Vec::new(),
            has_counts: false,
            open: Vec::new(),
            latest: Vec::new(),
            kernel_places: KernelPlaces::default(),
            texts: Arc::default(),
            selection: None,
        };
        gathering.begin_file(path);
        let ends = process.read_definitions(remains.is_some(), gathering).map_err(&failed)?;
        if process.catalog.end.is_none() {
            process.recover(remains, &ends, gathering).map_err(&failed)?;
        }
        process.catalog.complete(&mut process.metadata.operations, &gathering.texts);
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
        matches!(self.fate, Fate::Running | Fate::OutOfSight)
            && (self.metadata.keeps != Keep::All || is_near_the_cap())
    }

    pub(super) fn chunks(&self) -> io::Result<Chunks> {
        let file = self.file.as_ref().map_or_else(|| File::open(&self.path), File::try_clone)?;
        Ok(Chunks::new(file, self.chunks.clone()))
    }

    fn read_definitions(
        &mut self,
        has_live_file: bool,
        gathering: &mut Gathering,
    ) -> io::Result<Ends> {
        let (mut ends, mut chunks) = (Ends::default(), self.chunks()?);
        while let Some(chunk) = chunks.next()? {
            // The process died in the middle of this write, so the live file has or counts the records.
            if !chunk.is_whole && has_live_file {
                break;
            }
            self.is_cut_short = !chunk.is_whole;
            self.stored_events = chunk.header.events_after();
            ends.positions.insert(chunk.header.ring, chunk.header.position);
            if chunk.header.definition_bytes > 0 {
                self.add_definitions(&chunk, chunks.definitions(&chunk)?, gathering);
            }
            if chunk.header.events > 0 {
                ends.last_chunks.insert(chunk.header.ring, chunk);
            }
        }
        self.has_damaged_definitions = chunks.saw_damage;
        Ok(ends)
    }

    fn add_definitions(&mut self, chunk: &Chunk, words: &[u64], gathering: &mut Gathering) {
        let (mut offset, mut has_kernels) = (chunk.definitions_offset(), false);
        for record in Records(words) {
            if let Some(text) = Text::decode(&record) {
                match offset + 8 * record.header().words() as u64 <= self.chunks.in_file.end {
                    true => gathering.add(text, offset),
                    false => gathering.keep(text),
                }
            } else if record.op().is_event() {
                record.append_to(&mut self.open);
            } else if Counts::decode(&record).is_some() {
                self.has_counts = true;
            } else {
                has_kernels |= describes_kernel(&record);
                self.catalog.add(&record, &mut gathering.texts);
            }
            offset += 8 * record.header().words() as u64;
        }
        self.kernel_places.chunks.extend(has_kernels.then_some(*chunk));
    }

    /// For a trace that is not closed.
    fn recover(
        &mut self,
        remains: Option<Remains>,
        ends: &Ends,
        gathering: &mut Gathering,
    ) -> io::Result<()> {
        // A trace that has been folded, or closed from `_exit`, has all that its live file had.
        let remains = remains.filter(|_| self.catalog.ending.is_none());
        let is_partial = remains.as_ref().map_or(self.catalog.is_partial, |it| it.is_partial);
        self.missing_tail = match (&remains, self.catalog.ending) {
            (None, None) => Some("its live file is gone"),
            _ => is_partial.then_some("its live file could not grow"),
        };
        let remains = remains.unwrap_or_default();
        self.settle_fate(remains.ending);
        self.catalog.losses = self.catalog.losses.combine(remains.losses, u64::max);
        remains.waits.definitions().for_each(|waited| self.catalog.waits.update(waited));
        if self.fate != Fate::Running {
            let unwritten = remains.progress.end.events.saturating_sub(self.stored_events);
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
                Records(decoder.next_batch()).last().inspect(|last| note_latest(ring, last));
            }
        }
        let context = self.metadata.contexts();
        let is_ours = |record: &Record| record.header().contexts().intersects(context);
        for (ring, run) in remains.unwritten(|ring| ends.positions.get(&ring).copied().unwrap_or(0))
        {
            for record in Records(run).filter(is_ours) {
                if record.op().is_event() {
                    record.append_to(&mut self.unwritten);
                    note_latest(ring, &record);
                } else if let Some(text) = Text::decode(&record) {
                    gathering.keep(text);
                } else if Counts::decode(&record).is_some() {
                    self.has_counts = true;
                    record.append_to(&mut self.unwritten_counts);
                } else if describes_kernel(&record) {
                    record.append_to(&mut self.kernel_places.unwritten);
                } else {
                    self.catalog.add(&record, &mut gathering.texts);
                }
            }
        }
        Records(&remains.open).filter(is_ours).for_each(|record| record.append_to(&mut self.open));
        self.latest = latest.into_values().flatten().collect();
        Ok(())
    }

    /// The process folds its records only now and then, and at its exit.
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
        self.catalog.totals.extend(totals.into_values());
        self.has_damaged_definitions = outcome.is_damaged;
        self.stored_events = self.finished_events();
        self.metadata.earlier_events =
            self.stored_events.saturating_sub(outcome.losses.of(Loss::Damaged));
        self.chunks.skip_all();
        (self.unwritten, self.open) = (Vec::new(), open);
        Ok(())
    }

    /// How many records the process has published and not dropped, whether the trace keeps them
    /// or not.
    pub fn finished_events(&self) -> u64 {
        self.stored_events.saturating_add(Records(&self.unwritten).count() as u64)
    }

    /// Whether any of its kernels has [`Event::counts`].
    pub fn has_counts(&self) -> bool {
        self.has_counts
    }

    /// The present moment, for a process on this host, on the clock of [`Event::times`].
    pub fn now(&self) -> Nanos {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for writing.
        unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
        let boottime = time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64;
        Nanos(boottime.saturating_add(self.catalog.clock_lead))
    }

    pub(super) fn event<'a>(&'a self, record: Record<'a>) -> Option<Event<'a>> {
        let operation = self.metadata.operations.get(record.op())?;
        Some(Event { record, operation, process: self, shortcuts: None, open_until: None })
    }

    /// What a user should know before trusting the events.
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
        warnings
    }

    pub(super) fn parent_file(&self) -> Option<PathBuf> {
        Some(self.path.with_file_name(Path::new(self.metadata.forked_from.as_ref()?).file_name()?))
    }
}
