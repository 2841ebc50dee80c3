//! Turns what the rings hold into chunks of the trace file.

use super::Stem;
use super::own_file::OwnFile;
use crate::codec::{Encoder, Gleanings};
use crate::format::{ChunkHeader, Metadata, as_bytes, checksum};
use rocprof_record::{ContextSet, Loss, LossCounters, Record, Records};
use std::io;
use std::os::unix::fs::FileExt;

/// Gathering more than this for one write gains nothing.
const WRITE_BYTES: usize = 128 << 10;
/// Of the size cap, kept for the last chunk.
const CLOSING_BYTES: u64 = 1024;

pub struct TraceWriter {
    file: Option<OwnFile>,
    context: ContextSet,
    max_bytes: u64,
    losses: &'static LossCounters,
    /// Why no more records are taken.
    refusal: Option<Loss>,
    written: Extent,
    /// Includes what is in `unwritten`.
    accepted: Extent,
    unwritten: Vec<u8>,
    encoder: Encoder,
}

#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: u64,
    events: u64,
}

impl TraceWriter {
    /// Without a file it only counts what is lost. Nothing is written before [`Self::commit`].
    pub fn new(
        stem: Option<Stem>,
        metadata: &Metadata,
        max_bytes: u64,
        losses: &'static LossCounters,
    ) -> Self {
        let context = ContextSet::only(metadata.context.into());
        let unwritten = if stem.is_some() { metadata.encode() } else { Vec::new() };
        Self {
            refusal: stem.is_none().then_some(Loss::WriteFailed),
            file: stem.map(|stem| stem.0),
            context,
            max_bytes,
            losses,
            written: Extent::default(),
            accepted: Extent { bytes: unwritten.len() as u64, events: 0 },
            unwritten,
            encoder: Encoder::new(context),
        }
    }

    pub fn events_written(&self) -> u64 {
        self.written.events
    }

    pub fn is_commit_due(&self) -> bool {
        self.unwritten.len() >= WRITE_BYTES
    }

    /// Adds the definitions, and this trace's events, that a ring holds up to `position`.
    /// `None` if they are dropped, and counted, instead.
    pub fn add_ring(&mut self, ring: u32, words: &[u64], position: u64) -> Option<&Gleanings> {
        if self.refusal.is_none() {
            let start = self.begin_chunk();
            let events = self.encoder.encode(words, &mut self.unwritten);
            let header = ChunkHeader { ring, position, events, ..ChunkHeader::default() };
            self.end_chunk(start, header, CLOSING_BYTES);
        }
        let Some(loss) = self.refusal else { return Some(&self.encoder.gleanings) };
        let is_ours = |record: &Record| {
            record.op().is_event() && record.header().contexts().intersects(self.context)
        };
        self.losses.add(loss, Records(words).filter(is_ours).count() as u64);
        None
    }

    /// Adds records that came through no ring, as they are: definitions, or events still open.
    pub fn add_own(&mut self, words: &[u64]) -> bool {
        self.refusal.is_none() && self.add_verbatim(words, CLOSING_BYTES)
    }

    /// The last definitions, which go in even after the cap or a failed write.
    pub fn add_closing(&mut self, words: &[u64]) {
        self.add_verbatim(words, 0);
    }

    pub fn refusal(&self) -> Option<Loss> {
        self.refusal
    }

    fn add_verbatim(&mut self, words: &[u64], reserved: u64) -> bool {
        let start = self.begin_chunk();
        self.encoder.gleanings.definitions.extend(words);
        self.end_chunk(
            start,
            ChunkHeader { ring: ChunkHeader::NO_RING, ..ChunkHeader::default() },
            reserved,
        )
    }

    fn begin_chunk(&mut self) -> usize {
        self.encoder.gleanings.definitions.clear();
        self.unwritten.extend([0; ChunkHeader::BYTES]);
        self.unwritten.len() - ChunkHeader::BYTES
    }

    /// Takes the chunk back if it leaves less than `reserved` below the cap.
    fn end_chunk(&mut self, start: usize, header: ChunkHeader, reserved: u64) -> bool {
        let (events, definitions) = (
            &self.unwritten[start + ChunkHeader::BYTES..],
            as_bytes(&self.encoder.gleanings.definitions),
        );
        let header = ChunkHeader {
            events_before: self.accepted.events,
            event_bytes: events.len() as u32,
            definition_bytes: definitions.len() as u32,
            event_checksum: checksum(events),
            definition_checksum: checksum(definitions),
            ..header
        };
        let fits = self.accepted.bytes + header.length() + reserved <= self.max_bytes;
        if !fits {
            self.refusal.get_or_insert(Loss::SizeCap);
        }
        if !fits || events.is_empty() && definitions.is_empty() {
            self.unwritten.truncate(start);
            return fits;
        }
        self.unwritten[start..][..ChunkHeader::BYTES].copy_from_slice(&header.encode());
        self.unwritten.extend(definitions);
        self.accepted.bytes += header.length();
        self.accepted.events += u64::from(header.events);
        true
    }

    /// Writes what was added. After a failure the file keeps its whole chunks, and takes no more.
    pub fn commit(&mut self) -> io::Result<()> {
        let Some(file) = self.file.as_mut().filter(|_| !self.unwritten.is_empty()) else {
            return Ok(());
        };
        let result = file.get().and_then(|file| {
            let result = file.write_all_at(&self.unwritten, self.written.bytes);
            result.inspect_err(|_| drop(file.set_len(self.written.bytes)))
        });
        self.unwritten.clear();
        if result.is_ok() {
            self.written = self.accepted;
        } else {
            self.losses.add(Loss::WriteFailed, self.accepted.events - self.written.events);
            (self.accepted, self.refusal) = (self.written, Some(Loss::WriteFailed));
            // Chunks with no header before them would be no trace.
            self.file = self.file.take().filter(|_| self.written.bytes > 0);
        }
        result
    }
}
