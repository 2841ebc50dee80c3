//! Turns what the rings hold into chunks of the trace file.

use crate::codec::{ChunkTotals, Decoder, Encoder};
use crate::format::{ChunkHeader, as_bytes, checksum};
use rocprof_record::{ContextSet, Record, Records};
use std::borrow::Cow;

/// Holds a chunk that has not been given its position in the trace yet.
#[derive(Default)]
pub struct Chunk<'a> {
    pub(crate) header: ChunkHeader,
    events: Cow<'a, [u8]>,
    definitions: Cow<'a, [u8]>,
}

impl<'a> Chunk<'a> {
    /// Returns a chunk of unpacked records that came through no ring: definitions, or events that
    /// are still open.
    pub fn verbatim(words: &'a [u64]) -> Self {
        Self::new(ChunkHeader { ring: ChunkHeader::NO_RING, ..ChunkHeader::default() }, &[], words)
    }

    pub(crate) fn new(header: ChunkHeader, events: &'a [u8], definitions: &'a [u64]) -> Self {
        let definitions = as_bytes(definitions);
        let header = ChunkHeader {
            r#type: ChunkHeader::RECORDS,
            event_bytes: events.len() as u32,
            definition_bytes: definitions.len() as u32,
            event_checksum: checksum(events),
            definition_checksum: checksum(definitions),
            ..header
        };
        Self { header, events: events.into(), definitions: definitions.into() }
    }

    /// Makes `copy` the same chunk, in the memory that it has.
    fn copy_to(&self, copy: &mut Chunk<'static>) {
        copy.header = self.header;
        (*self.events).clone_into(copy.events.to_mut());
        (*self.definitions).clone_into(copy.definitions.to_mut());
    }

    /// Returns the chunk's length in the file.
    pub fn bytes(&self) -> u64 {
        self.header.length()
    }

    pub fn event_count(&self) -> u64 {
        self.header.events.into()
    }

    pub fn packed_events(&self) -> &[u8] {
        &self.events
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.events.is_empty() && self.definitions.is_empty()
    }

    /// Calls `write` with each part of the chunk, as it is stored after `events_before` events.
    pub(crate) fn write_with(&self, events_before: u64, write: impl FnMut(&[u8])) {
        let header = ChunkHeader { events_before, ..self.header }.encode();
        [&header[..], &self.events, &self.definitions].into_iter().for_each(write);
    }

    pub(crate) fn append_to(&self, bytes: &mut Vec<u8>, events_before: u64) {
        self.write_with(events_before, |part| bytes.extend(part));
    }
}

/// Unpacks the events of chunks.
#[derive(Default)]
pub struct ChunkDecoder(Decoder);

impl ChunkDecoder {
    /// Calls `visit` with each of a chunk's [`Chunk::packed_events`].
    #[inline]
    pub fn for_each(&mut self, events: &[u8], mut visit: impl FnMut(&Record)) {
        self.0.begin_chunk(events);
        while self.0.has_more() {
            Records(self.0.next_batch()).for_each(|record| visit(&record));
        }
    }
}

/// Packs the definitions, and the events of one context, that it finds in rings.
pub struct ChunkEncoder {
    context: ContextSet,
    encoder: Encoder,
    events: Vec<u8>,
}

impl ChunkEncoder {
    pub fn new(context: ContextSet) -> Self {
        Self { context, encoder: Encoder::new(context), events: Vec::new() }
    }

    /// Packs the words that a ring holds up to `position`.
    pub fn encode(&mut self, ring: u32, words: &[u64], position: u64) -> (Chunk<'_>, &ChunkTotals) {
        self.events.clear();
        let events = self.encoder.encode(words, &mut self.events);
        let header = ChunkHeader { ring, position, events, ..ChunkHeader::default() };
        let totals = &self.encoder.totals;
        (Chunk::new(header, &self.events, &totals.definitions), totals)
    }

    /// Does the same as [`ChunkEncoder::encode`], for a result that must outlast the next call. It
    /// reuses the memory that the result has.
    pub fn encode_into(
        &mut self,
        ring: u32,
        words: &[u64],
        position: u64,
        (chunk, totals): &mut (Chunk<'static>, ChunkTotals),
    ) {
        self.encode(ring, words, position).0.copy_to(chunk);
        std::mem::swap(totals, &mut self.encoder.totals);
    }

    /// Returns how many events [`ChunkEncoder::encode`] would pack. It allocates nothing.
    pub fn count_events(&self, words: &[u64]) -> u64 {
        let is_ours = |record: &Record| {
            record.op().is_event() && record.header().contexts().intersects(self.context)
        };
        Records(words).filter(is_ours).count() as u64
    }
}
