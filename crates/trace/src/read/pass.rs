//! Makes one pass over a process's events: first those of its chunks, then those that had not
//! reached the file, and last those that were still open.

use super::chunks::Chunks;
use super::event::PassCache;
use super::filter::EventFilter;
use super::open_records::OpenRecords;
use super::recent::RecentTexts;
use super::{Error, Event, Process};
use crate::codec::Decoder;
use crate::format::ChunkHeader;
use rocprof_record::{Header, Loss, Losses, Record, Records, Ticks};
use std::io;

/// Holds what a pass has found out about missing events.
pub struct Outcome {
    /// The process's own counts, and the events that damage has cost.
    pub losses: Losses,
    pub(super) is_damaged: bool,
    /// How many events were left out, since only a later release can read them.
    pub(super) unknown: u64,
}

/// Holds a run of records.
struct Batch<'a> {
    words: &'a [u64],
    /// For an open record, the last moment at which it is known to have been open.
    open_until: Option<Ticks>,
}

/// Hands out all the records in one form, so that the loop over them exists once.
struct Batches<'a> {
    process: &'a Process,
    is_wanted: &'a dyn Fn(u64) -> bool,
    cache: &'a PassCache,
    chunks: Chunks,
    decoder: Decoder,
    /// Finds the ends of open records. It is `None` after the last finished record.
    open_records: Option<OpenRecords<'a>>,
    open: std::vec::IntoIter<(Record<'a>, Ticks)>,
    open_words: Vec<u64>,
    /// How many events were in chunks of a type that this release does not know.
    in_unknown_chunks: u64,
}

impl<'a> Batches<'a> {
    fn new(
        process: &'a Process,
        is_wanted: &'a dyn Fn(u64) -> bool,
        cache: &'a PassCache,
    ) -> io::Result<Self> {
        let catalog = &process.catalog;
        let last_anchor = catalog.timeline.last().map(|anchor| anchor.ticks);
        let latest = catalog.end.or(last_anchor).unwrap_or_default();
        let open_records =
            Some(OpenRecords::new(&process.open, &process.metadata.operations, latest));
        let (chunks, (decoder, open, open_words, in_unknown_chunks)) =
            (process.chunks()?, Default::default());
        Ok(Self {
            process,
            is_wanted,
            cache,
            chunks,
            decoder,
            open_records,
            open,
            open_words,
            in_unknown_chunks,
        })
    }

    fn next(&mut self) -> io::Result<Option<Batch<'_>>> {
        while !self.decoder.has_more() && self.begin_next_chunk()? {}
        if self.decoder.has_more() {
            let words = self.decoder.next_batch();
            if let Some(open_records) = &mut self.open_records {
                open_records.observe(words);
            }
            return Ok(Some(Batch { words, open_until: None }));
        }
        if let Some(mut open_records) = self.open_records.take() {
            let words = &self.process.unwritten;
            open_records.observe(words);
            let mut counts = self.cache.counts.borrow_mut();
            counts.add(ChunkHeader::NO_RING, &self.process.unwritten_counts);
            self.open = open_records.finish().into_iter();
            return Ok(Some(Batch { words, open_until: None }));
        }
        Ok(self.open.next().map(|(record, until)| {
            self.open_words.clear();
            record.append_to(&mut self.open_words);
            Batch { words: &self.open_words, open_until: Some(until) }
        }))
    }

    /// Moves to the next chunk. Returns false after the last.
    fn begin_next_chunk(&mut self) -> io::Result<bool> {
        let Some(chunk) = self.chunks.next()? else { return Ok(false) };
        if !chunk.header.is_known() {
            self.in_unknown_chunks += u64::from(chunk.header.events);
            return Ok(true);
        }
        if let Some(recent) = &self.cache.recent {
            recent.borrow_mut().note(&chunk);
        }
        // Any finished record may tell where an open one ends.
        if !self.process.open.is_empty() || (self.is_wanted)(chunk.offset) {
            self.cache.chunk_offset.set(chunk.offset);
            self.decoder.begin_chunk(self.chunks.events(&chunk)?);
            if self.process.has_counts() && chunk.header.definition_bytes > 0 {
                let definitions = self.chunks.definitions(&chunk)?;
                self.cache.counts.borrow_mut().begin_chunk(chunk.header.ring, definitions);
            }
        }
        Ok(true)
    }

    /// Sums up the pass. The trace has no description for the operations of `undescribed` events,
    /// and one of a later release for those of `unknown` events.
    fn finish(self, undescribed: u64, unknown: u64) -> Outcome {
        let process = self.process;
        let kept = process.stored_events.saturating_sub(process.metadata.earlier_events);
        let found = process.replaced_events.unwrap_or(self.decoder.events + self.in_unknown_chunks);
        let damaged = kept.saturating_sub(found).saturating_add(undescribed);
        let mut losses = process.catalog.losses;
        losses.0[Loss::Damaged as usize] = damaged;
        let is_damaged = damaged > 0 || self.chunks.saw_damage || process.has_damaged_definitions;
        Outcome { losses, is_damaged, unknown: unknown + self.in_unknown_chunks }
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

    /// Works as [`Process::for_each_event`], but may skip the chunks whose [`Event::chunk_offset`]
    /// is not wanted. The outcome counts their events as damaged.
    pub fn for_each_event_in<E: From<Error>>(
        &self,
        is_wanted: &dyn Fn(u64) -> bool,
        visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Outcome, E> {
        self.pass(
            self.selection.as_deref().map(|it| EventFilter::new(it, self.steps)),
            is_wanted,
            visit,
        )
    }

    /// Works as [`Process::for_each_event`], but ignores the selection's window of time.
    pub fn for_each_event_at_any_time<E: From<Error>>(
        &self,
        visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Outcome, E> {
        self.pass(self.selection.as_deref().map(EventFilter::timeless), &|_| true, visit)
    }

    pub(super) fn pass<E: From<Error>>(
        &self,
        mut filter: Option<EventFilter>,
        is_wanted: &dyn Fn(u64) -> bool,
        mut visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Outcome, E> {
        let (schema, failed) = (&self.metadata.operations, Error::io(&self.path));
        let mut operations = [None; Header::MAX_OPS];
        for operation in &schema.operations {
            if let Some(place) = operations.get_mut(usize::from(operation.op.0)) {
                *place = Some(operation);
            }
        }
        let cache = self.cache().map_err(&failed)?;
        let mut batches = Batches::new(self, is_wanted, &cache).map_err(&failed)?;
        let (mut undescribed, mut unknown) = (0, 0);
        while let Some(Batch { words, open_until }) = batches.next().map_err(&failed)? {
            for record in Records(words) {
                let Some(operation) = operations[usize::from(record.op().0)] else {
                    std::hint::cold_path();
                    let is_unknown = schema.unknown.contains_key(&record.op());
                    unknown += u64::from(is_unknown);
                    undescribed += u64::from(!is_unknown);
                    continue;
                };
                let cache = Some(&cache);
                let event = Event { record, operation, process: self, cache, open_until };
                if filter.as_mut().is_none_or(|filter| filter.passes(event)) {
                    visit(event)?;
                }
            }
        }
        Ok(batches.finish(undescribed, unknown))
    }

    fn cache(&self) -> io::Result<PassCache> {
        let chunks = self.texts.fetch.as_ref().map(|_| self.chunks()).transpose()?;
        let recent = chunks.map(|chunks| RecentTexts::new(chunks).into());
        Ok(PassCache { recent, ..PassCache::default() })
    }
}
