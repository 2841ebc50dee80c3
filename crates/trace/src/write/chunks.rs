//! Turns what the rings hold into chunks of the trace file.

use super::Stem;
use super::own_file::OwnFile;
use crate::codec::{Encoder, Gleanings};
use crate::format::{ChunkHeader, Metadata, SUCCESSOR_EXTENSION, as_bytes, checksum};
use rocprof_record::{ContextSet, Loss, LossCounters, Record, Records};
use std::io;
use std::os::unix::fs::FileExt;

/// Gathering more than this for one write gains nothing.
const WRITE_BYTES: usize = 128 << 10;
/// Of the size cap, kept for the last chunk.
const CLOSING_BYTES: u64 = 1024;

pub struct TraceWriter {
    output: Option<Output>,
    /// Gets a copy of each chunk, and will take the place of `output`.
    successor: Option<Output>,
    context: ContextSet,
    max_bytes: u64,
    losses: &'static LossCounters,
    /// Why no more records are taken.
    refusal: Option<Loss>,
    written_events: u64,
    /// Includes those in `unwritten`.
    accepted_events: u64,
    unwritten: Vec<u8>,
    encoder: Encoder,
}

struct Output {
    file: OwnFile,
    bytes: u64,
    /// Of its first write.
    head_bytes: u64,
    earlier_events: u64,
}

impl Output {
    fn new(file: OwnFile, earlier_events: u64) -> Self {
        Self { file, bytes: 0, head_bytes: 0, earlier_events }
    }

    /// All or nothing.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let end = self.bytes;
        self.file
            .with(|file| file.write_all_at(bytes, end).inspect_err(|_| drop(file.set_len(end))))?;
        self.bytes += bytes.len() as u64;
        if end == 0 {
            self.head_bytes = self.bytes;
        }
        Ok(())
    }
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
        Self {
            refusal: stem.is_none().then_some(Loss::WriteFailed),
            unwritten: if stem.is_some() { metadata.encode() } else { Vec::new() },
            output: stem.map(|stem| Output::new(stem.0, 0)),
            successor: None,
            context,
            max_bytes,
            losses,
            written_events: 0,
            accepted_events: 0,
            encoder: Encoder::new(context),
        }
    }

    pub fn events_written(&self) -> u64 {
        self.written_events
    }

    /// Those of the written events that the file no longer has.
    pub fn earlier_events(&self) -> u64 {
        self.output.as_ref().map_or(0, |output| output.earlier_events)
    }

    /// False if it could not be made, or has been deleted.
    pub fn has_file(&self) -> bool {
        self.output.is_some()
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

    /// From now on records are only counted.
    pub fn refuse(&mut self, cause: Loss) {
        self.refusal.get_or_insert(cause);
        self.discard_successor();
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
            events_before: self.accepted_events,
            event_bytes: events.len() as u32,
            definition_bytes: definitions.len() as u32,
            event_checksum: checksum(events),
            definition_checksum: checksum(definitions),
            ..header
        };
        let before = self.output.as_ref().map_or(0, |output| output.bytes) + start as u64;
        let fits = before + header.length() + reserved <= self.max_bytes;
        if !fits {
            self.refusal.get_or_insert(Loss::SizeCap);
        }
        if !fits || events.is_empty() && definitions.is_empty() {
            self.unwritten.truncate(start);
            return fits;
        }
        self.unwritten[start..][..ChunkHeader::BYTES].copy_from_slice(&header.encode());
        self.unwritten.extend(definitions);
        self.accepted_events += u64::from(header.events);
        true
    }

    /// Writes what was added. After a failure the file keeps its whole chunks, and takes no more.
    pub fn commit(&mut self) -> io::Result<()> {
        let Some(output) = self.output.as_mut().filter(|_| !self.unwritten.is_empty()) else {
            self.unwritten.clear();
            return Ok(());
        };
        let mut result = output.append(&self.unwritten);
        match &result {
            Ok(()) => {
                self.written_events = self.accepted_events;
                result =
                    self.successor.as_mut().map_or(Ok(()), |next| next.append(&self.unwritten));
            }
            // Nobody can read a file that was deleted, or chunks with no header before them.
            Err(error) if error.kind() == io::ErrorKind::NotFound || output.bytes == 0 => {
                self.output.take().inspect(|output| output.file.remove());
                self.written_events = 0;
            }
            Err(_) => {}
        }
        self.unwritten.clear();
        result.inspect_err(|_| self.fail())
    }

    fn fail(&mut self) {
        self.losses.add(Loss::WriteFailed, self.accepted_events - self.written_events);
        (self.accepted_events, self.refusal) = (self.written_events, Some(Loss::WriteFailed));
        self.discard_successor();
    }

    /// Of the successor, or else of the trace file: the bytes that it began with, and the rest.
    pub fn newest_file_bytes(&self) -> (u64, u64) {
        let newest = self.successor.as_ref().or(self.output.as_ref());
        newest.map_or((0, 0), |file| (file.head_bytes, file.bytes - file.head_bytes))
    }

    /// Starts a file that has these definitions in place of all that was written so far.
    pub fn begin_successor(&mut self, metadata: &Metadata, definitions: &[u64]) -> io::Result<()> {
        self.commit()?;
        let Some(output) = &self.output else { return Ok(()) };
        let path = output.file.path().with_extension(SUCCESSOR_EXTENSION);
        self.unwritten =
            Metadata { earlier_events: self.written_events, ..metadata.clone() }.encode();
        self.add_verbatim(definitions, 0);
        let head = std::mem::take(&mut self.unwritten);
        let begin =
            |file| self.successor.insert(Output::new(file, self.written_events)).append(&head);
        OwnFile::create(path, OwnFile::SHARED).and_then(begin).inspect_err(|_| self.fail())
    }

    /// The successor, if there is one, becomes the trace file.
    pub fn promote_successor(&mut self) -> io::Result<()> {
        let (Some(output), Some(successor)) = (&self.output, &mut self.successor) else {
            return Ok(());
        };
        successor.file.replace(output.file.path()).inspect_err(|_| self.fail())?;
        self.output = self.successor.take();
        Ok(())
    }

    pub fn discard_successor(&mut self) {
        self.successor.take().inspect(|successor| successor.file.remove());
    }
}
