//! One pass over a process's events: those of its chunks, those that had not reached the file, and
//! those that were still open.

use super::chunks::Chunks;
use super::event::Shortcuts;
use super::filter::Sieve;
use super::open_records::OpenRecords;
use super::recent::Recent;
use super::{Error, Event, Process};
use crate::codec::Decoder;
use crate::format::ChunkHeader;
use rocprof_record::{Header, Loss, Losses, Op, Record, Records, Ticks};
use std::io;

/// What reading the events found out.
pub struct Outcome {
    /// The process's own counts, and the events that damage has cost.
    pub losses: Losses,
    pub(super) is_damaged: bool,
}

/// Records, one after another.
struct Batch<'a> {
    words: &'a [u64],
    /// Set for an open record.
    open_until: Option<Ticks>,
}

/// Hands out all the records in one form, so that the loop over them exists once.
struct Batches<'a> {
    process: &'a Process,
    is_wanted: &'a dyn Fn(u64) -> bool,
    shortcuts: &'a Shortcuts,
    chunks: Chunks,
    decoder: Decoder,
    /// Until all the finished records have gone by.
    watcher: Option<OpenRecords<'a>>,
    open: std::vec::IntoIter<(Record<'a>, Ticks)>,
    open_words: Vec<u64>,
}

impl<'a> Batches<'a> {
    fn new(
        process: &'a Process,
        is_wanted: &'a dyn Fn(u64) -> bool,
        shortcuts: &'a Shortcuts,
    ) -> io::Result<Self> {
        let catalog = &process.catalog;
        let last_anchor = catalog.timeline.last().map(|anchor| anchor.ticks);
        let latest = catalog.end.or(last_anchor).unwrap_or_default();
        let watcher = Some(OpenRecords::new(&process.open, &process.metadata.operations, latest));
        let (chunks, (decoder, open, open_words)) = (process.chunks()?, Default::default());
        Ok(Self { process, is_wanted, shortcuts, chunks, decoder, watcher, open, open_words })
    }

    fn next(&mut self) -> io::Result<Option<Batch<'_>>> {
        while !self.decoder.has_more() && self.begin_next_chunk()? {}
        if self.decoder.has_more() {
            let words = self.decoder.next_batch();
            self.watcher.iter_mut().for_each(|watcher| watcher.observe(words));
            return Ok(Some(Batch { words, open_until: None }));
        }
        if let Some(mut watcher) = self.watcher.take() {
            let words = &self.process.unwritten;
            watcher.observe(words);
            let mut counts = self.shortcuts.counts.borrow_mut();
            counts.add(ChunkHeader::NO_RING, &self.process.unwritten_counts);
            self.open = watcher.finish().into_iter();
            return Ok(Some(Batch { words, open_until: None }));
        }
        Ok(self.open.next().map(|(record, until)| {
            self.open_words.clear();
            record.append_to(&mut self.open_words);
            Batch { words: &self.open_words, open_until: Some(until) }
        }))
    }

    /// False after the last.
    fn begin_next_chunk(&mut self) -> io::Result<bool> {
        let Some(chunk) = self.chunks.next()? else { return Ok(false) };
        self.shortcuts.recent.iter().for_each(|recent| recent.borrow_mut().note(&chunk));
        // Any finished record may tell where an open one ends.
        if !self.process.open.is_empty() || (self.is_wanted)(chunk.offset) {
            self.shortcuts.chunk_offset.set(chunk.offset);
            self.decoder.begin_chunk(self.chunks.events(&chunk)?);
            if self.process.has_counts() && chunk.header.definition_bytes > 0 {
                let definitions = self.chunks.definitions(&chunk)?;
                self.shortcuts.counts.borrow_mut().begin_chunk(chunk.header.ring, definitions);
            }
        }
        Ok(true)
    }

    /// `unknown` events were of an operation that the trace does not describe.
    fn finish(self, unknown: u64) -> Outcome {
        let process = self.process;
        let kept = process.stored_events.saturating_sub(process.metadata.earlier_events);
        let damaged = kept.saturating_sub(self.decoder.events).saturating_add(unknown);
        let mut losses = process.catalog.losses;
        losses.0[Loss::Damaged as usize] = damaged;
        let is_damaged = damaged > 0 || self.chunks.saw_damage || process.has_damaged_definitions;
        Outcome { losses, is_damaged }
    }
}

impl Process {
    /// Calls `visit` for each selected event, once. A thread's events come in the order of their
    /// ends, and the unfinished ones come last.
    #[inline(always)]
    pub fn for_each_event<E: From<Error>>(
        &self,
        visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Outcome, E> {
        self.for_each_event_in(&|_| true, visit)
    }

    /// The same, but it may pass over the chunks whose [`Event::chunk_offset`] is not wanted. The
    /// outcome counts those as damaged.
    pub fn for_each_event_in<E: From<Error>>(
        &self,
        is_wanted: &dyn Fn(u64) -> bool,
        visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Outcome, E> {
        self.pass(self.selection.as_deref().map(Sieve::new), is_wanted, visit)
    }

    /// As [`Process::for_each_event`], but the selection's window of time leaves nothing out.
    pub fn for_each_event_at_any_time<E: From<Error>>(
        &self,
        visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Outcome, E> {
        self.pass(self.selection.as_deref().map(Sieve::timeless), &|_| true, visit)
    }

    fn pass<E: From<Error>>(
        &self,
        mut sieve: Option<Sieve>,
        is_wanted: &dyn Fn(u64) -> bool,
        mut visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Outcome, E> {
        let (schema, failed) = (&self.metadata.operations, Error::io(&self.path));
        let operations: [_; Header::MAX_OPS] = std::array::from_fn(|op| schema.get(Op(op as u16)));
        let shortcuts = self.shortcuts().map_err(&failed)?;
        let mut batches = Batches::new(self, is_wanted, &shortcuts).map_err(&failed)?;
        let mut unknown = 0;
        while let Some(Batch { words, open_until }) = batches.next().map_err(&failed)? {
            for record in Records(words) {
                let Some(operation) = operations[usize::from(record.op().0)] else {
                    unknown += 1;
                    continue;
                };
                let shortcuts = Some(&shortcuts);
                let event = Event { record, operation, process: self, shortcuts, open_until };
                if sieve.as_mut().is_none_or(|sieve| sieve.passes(event)) {
                    visit(event)?;
                }
            }
        }
        Ok(batches.finish(unknown))
    }

    fn shortcuts(&self) -> io::Result<Shortcuts> {
        let chunks = self.texts.fetch.as_ref().map(|_| self.chunks()).transpose()?;
        let recent = chunks.map(|chunks| Recent::new(chunks).into());
        Ok(Shortcuts { recent, ..Shortcuts::default() })
    }
}
