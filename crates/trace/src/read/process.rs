//! One process's trace: its file, joined with its live file if it did not exit in order.

use super::Error;
use super::chunks::{Chunks, read_metadata};
use super::filter::{Selection, Sieve};
use super::live::Remains;
use super::open_records::OpenRecords;
use crate::codec::Decoder;
use crate::format::to_words;
use crate::{Catalog, Metadata, Texts};
use rocprof_record::layout::gpu;
use rocprof_record::{ContextSet, Loss, Losses, Nanos, Operation, Record, Records, Shape, Ticks};
use rustc_hash::FxHashMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Process {
    pub path: PathBuf,
    pub metadata: Metadata,
    pub catalog: Catalog,
    /// The process did not close its trace, and its live file is gone: the last records are missing.
    lacks_live_file: bool,
    chunks: Range<u64>,
    has_damaged_definitions: bool,
    /// How many events the chunks should hold.
    stored_events: u64,
    /// Events that had not reached the file.
    unwritten: Vec<u64>,
    open: Vec<u64>,
    pub(super) selection: Option<Arc<Selection>>,
}

/// A record with what is needed to understand it.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub record: Record<'a>,
    pub operation: &'a Operation,
    catalog: &'a Catalog,
    open_until: Option<Ticks>,
}

impl Event<'_> {
    /// It had not ended when its queue or its process did.
    pub fn is_unfinished(&self) -> bool {
        self.record.end() == 0
    }

    /// When GPU work was submitted.
    pub fn launched(&self) -> Option<Nanos> {
        let is_gpu = self.operation.shape == Shape::Gpu;
        is_gpu.then(|| self.catalog.timeline.nanos(Ticks(self.record.arg(gpu::LAUNCHED))))
    }

    /// Its start and its end, on the clock that all processes share. Unfinished GPU work has only
    /// the moment of its launch.
    #[inline]
    pub fn times(&self) -> [Nanos; 2] {
        let (start, end) = (self.record.start(), self.record.end());
        if let Some(launched) = self.launched() {
            let [start, end] =
                [start, end].map(|time| time.saturating_add(self.catalog.clock_lead));
            // The runtime's estimate of the GPU's clock can put work before its launch.
            let early = launched.0.saturating_sub(start);
            return [start, end.max(start)].map(|time| Nanos(time.saturating_add(early)));
        }
        let end = self.open_until.map_or(end, |until| until.0).max(start);
        [start, end].map(|ticks| self.catalog.timeline.nanos(Ticks(ticks)))
    }
}

/// What reading the events found out.
pub struct Outcome {
    /// The process's own counts, and the events that damage has cost.
    pub losses: Losses,
    is_damaged: bool,
}

impl Process {
    pub(super) fn open(path: &Path, texts: &mut Texts) -> Result<Self, Error> {
        let (metadata, first_chunk) = read_metadata(path)?;
        // Before the chunks: what a running process writes meanwhile is then in one or the other.
        let live_file = metadata.live_file.as_ref().map(|name| path.with_file_name("").join(name));
        let remains = live_file.and_then(|live_file| Remains::read(&live_file, metadata.nonce));
        let length = path.metadata().map_err(Error::io(path))?.len();
        let mut process = Self {
            path: path.to_owned(),
            metadata,
            catalog: Catalog::default(),
            lacks_live_file: false,
            chunks: first_chunk..length,
            has_damaged_definitions: false,
            stored_events: 0,
            unwritten: Vec::new(),
            open: Vec::new(),
            selection: None,
        };
        let positions =
            process.read_definitions(remains.is_some(), texts).map_err(Error::io(path))?;
        match remains {
            _ if process.catalog.end.is_some() => {}
            Some(remains) => process.recover(&remains, &positions, texts),
            None => process.lacks_live_file = true,
        }
        process.catalog.complete(&mut process.metadata.operations, texts);
        Ok(process)
    }

    /// Returns how far the chunks reach in each ring.
    fn read_definitions(
        &mut self,
        has_live_file: bool,
        texts: &mut Texts,
    ) -> io::Result<FxHashMap<u32, u64>> {
        let mut positions = FxHashMap::default();
        let mut chunks = Chunks::open(&self.path, self.chunks.clone())?;
        while let Some(chunk) = chunks.next()? {
            // The process died in the middle of this write, so the ring still has the records.
            if !chunk.is_whole && has_live_file {
                break;
            }
            self.stored_events =
                chunk.header.events_before.saturating_add(chunk.header.events.into());
            positions.insert(chunk.header.ring, chunk.header.position);
            if chunk.header.definition_bytes > 0 {
                let words: Vec<u64> = to_words(chunks.definitions(&chunk)?).collect();
                for record in Records(&words) {
                    match record.op().is_event() {
                        true => record.append_to(&mut self.open),
                        false => self.catalog.add(&record, texts),
                    }
                }
            }
        }
        self.has_damaged_definitions = chunks.saw_damage;
        Ok(positions)
    }

    fn recover(&mut self, remains: &Remains, positions: &FxHashMap<u32, u64>, texts: &mut Texts) {
        let context = ContextSet(1u32.unbounded_shl(self.metadata.context.into()));
        let is_ours = |record: &Record| record.header().contexts().intersects(context);
        let runs = remains.unwritten(|ring| positions.get(&ring).copied().unwrap_or(0));
        for record in runs.flat_map(Records).filter(is_ours) {
            match record.op().is_event() {
                true => record.append_to(&mut self.unwritten),
                false => self.catalog.add(&record, texts),
            }
        }
        Records(&remains.open).filter(is_ours).for_each(|record| record.append_to(&mut self.open));
        self.catalog.losses = self.catalog.losses.combine(remains.losses, u64::max);
    }

    /// What a user should know before trusting the events.
    pub fn warnings(&self, outcome: &Outcome) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.catalog.end.is_none() {
            let tail = if self.lacks_live_file {
                "; its live file is gone, so its last records are missing"
            } else {
                ""
            };
            warnings.push(format!(
                "{} died, called exec or _exit, or is still running{tail}",
                self.metadata
            ));
        }
        if outcome.is_damaged {
            let lost = outcome.losses.of(Loss::Damaged);
            warnings.push(format!("{} is damaged: {lost} records are lost", self.path.display()));
        }
        warnings
    }

    pub(super) fn parent_file(&self) -> Option<PathBuf> {
        Some(self.path.with_file_name(Path::new(self.metadata.forked_from.as_ref()?).file_name()?))
    }

    /// Calls `visit` for each selected event, once. A thread's events come in the order of their
    /// ends, and the unfinished ones come last.
    pub fn for_each_event<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Outcome, E> {
        let (schema, catalog) = (&self.metadata.operations, &self.catalog);
        let last_anchor = catalog.timeline.last().map(|anchor| anchor.ticks);
        let mut open =
            OpenRecords::new(&self.open, schema, catalog.end.or(last_anchor).unwrap_or_default());
        let mut unknown = 0;
        let mut sieve = self.selection.as_deref().map(Sieve::new);
        let mut emit = |record: Record, open_until| match schema.get(record.op()) {
            Some(operation) => {
                let event = Event { record, operation, catalog, open_until };
                let is_selected = sieve.as_mut().is_none_or(|sieve| sieve.passes(&event));
                if is_selected { visit(event) } else { Ok(()) }
            }
            None => {
                unknown += 1;
                Ok(())
            }
        };

        let failed = Error::io(&self.path);
        let mut chunks = Chunks::open(&self.path, self.chunks.clone()).map_err(&failed)?;
        let (mut decoder, mut decoded) = (Decoder::default(), 0);
        while let Some(chunk) = chunks.next().map_err(&failed)? {
            decoder.decode(chunks.events(&chunk).map_err(&failed)?, |record| {
                decoded += 1;
                open.observe(&record);
                emit(record, None)
            })?;
        }
        for record in Records(&self.unwritten) {
            open.observe(&record);
            emit(record, None)?;
        }
        for (record, until) in open.finish() {
            emit(record, Some(until))?;
        }

        let damaged = self.stored_events.saturating_sub(decoded).saturating_add(unknown);
        let mut losses = catalog.losses;
        losses.0[Loss::Damaged as usize] = damaged;
        Ok(Outcome {
            losses,
            is_damaged: damaged > 0 || chunks.saw_damage || self.has_damaged_definitions,
        })
    }
}
