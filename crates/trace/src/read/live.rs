//! Reads a live file, to which the process may still be writing.
//!
//! A record moves from its slot to a ring, then to the backlog, and then to the trace file. They
//! are read in that order, so a record that moves meanwhile is found at least once.

use crate::Ending;
use crate::format::{Progress, as_bytes, live, to_words};
use crate::last_seen::{LastSeen, boottime};
use rocprof_record::definition::Ended;
use rocprof_record::layout::{HEADER, ID};
use rocprof_record::{Anchor, Losses, Nanos, Record, Ticks, Waits};
use rocprof_ring::{CONTROL_WORDS, Image};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The words of a slot in format versions 1 and 2, which did not store it.
const OLD_SLOT_WORDS: usize = 16;
/// How often to read the progress of a process that keeps changing it.
const MAX_ATTEMPTS: usize = 100;

/// Holds the body of the first segment, which is about the process as a whole.
pub(crate) struct ProcessSegment(Vec<u64>);

impl ProcessSegment {
    /// Returns `None` if the file is not a live file, or has not got that far.
    pub(crate) fn read(file: &File) -> Option<Self> {
        let reader = Reader::new(file)?;
        let first = reader.segments(live::PROCESS).next().filter(|first| first.offset == 0)?;
        reader.body(&first, u64::MAX).map(Self)
    }

    /// Returns one word, or zero if the file's format version lacks it.
    fn word(&self, index: usize) -> u64 {
        self.0.get(index).copied().unwrap_or(0)
    }

    fn words(&self, start: usize, end: usize) -> &[u64] {
        self.0.get(start..end.min(self.0.len())).unwrap_or_default()
    }

    pub(crate) fn nonce(&self) -> u64 {
        self.word(live::NONCE)
    }

    fn is_before_version_3(&self) -> bool {
        self.word(live::SLOT_SIZE) == 0
    }

    /// Returns which name the trace file has, or `None` if it had not been made.
    pub(crate) fn name_number(&self) -> Option<u64> {
        Some(self.word(live::NAME_NUMBER)).filter(|&number| number > 0)
    }

    /// Returns whether the file belongs to a trace. On standby it does so only during a capture.
    pub(crate) fn has_trace(&self) -> bool {
        self.word(live::STANDBY) != live::NO_CAPTURE
    }

    /// Returns the trace's directory and the trace file's header. `None` before version 3.
    pub(crate) fn texts(&self) -> Option<(PathBuf, &[u8])> {
        let is_capturing = self.word(live::STANDBY) == live::IN_CAPTURE;
        let first = if is_capturing { live::CAPTURE_TEXTS } else { live::TEXTS_START };
        let [start, directory_bytes, header_bytes] =
            [first, first + 1, first + 2].map(|index| self.word(index) as usize);
        let texts = as_bytes(self.0.get(start..).filter(|_| start > 0)?);
        let (directory, rest) = texts.split_at_checked(directory_bytes)?;
        Some((OsStr::from_bytes(directory).into(), rest.get(..header_bytes)?))
    }

    fn last_seen(&self) -> LastSeen {
        let start = live::heartbeat_index(self.word(live::HEARTBEAT_COUNT));
        let heartbeat =
            Anchor { ticks: Ticks(self.word(start)), nanos: Nanos(self.word(start + 1)) };
        LastSeen { heartbeat, reaped: Nanos(self.word(live::REAPED)) }
    }

    fn progress(&self) -> Progress {
        let start = live::progress_index(self.word(live::PROGRESS_COUNT));
        Progress::from_words(std::array::from_fn(|index| self.word(start + index)))
    }
}

/// Holds a copy of all that a live file has and its trace file may lack.
#[derive(Default)]
pub(crate) struct LiveContents {
    pub(crate) losses: Losses,
    pub(crate) waits: Waits,
    pub(crate) ending: Option<Ending>,
    pub(crate) last_seen: LastSeen,
    /// When the reading began, on this host's clock.
    pub(crate) read_at: Nanos,
    /// Whether some rings or slots were in private memory, which is lost with the process.
    pub(crate) is_partial: bool,
    /// Whether a later release has added segments that this one cannot read.
    pub(crate) has_unknown_segments: bool,
    pub(crate) progress: Progress,
    /// Where the process's own chunks end in the trace file, if folding has begun to add others.
    fold_start: Option<u64>,
    /// The number and the memory of each ring that has unreleased words, oldest first.
    rings: Vec<(u32, Vec<u64>)>,
    /// The blocks of the backlog, by their offset in the stream of chunks.
    blocks: BTreeMap<u64, Vec<u64>>,
    /// The records that were in slots, one after another.
    pub(crate) open: Vec<u64>,
}

struct Reader<'a> {
    file: &'a File,
    length: u64,
}

struct Segment {
    r#type: u64,
    offset: u64,
    words: u64,
    key: u64,
}

impl<'a> Reader<'a> {
    /// Returns a reader of the segments that the file has now.
    fn new(file: &'a File) -> Option<Self> {
        Some(Self { file, length: file.metadata().ok()?.len() })
    }

    fn words(&self, offset: u64, count: u64) -> Option<Vec<u64>> {
        let left = self.length.saturating_sub(offset);
        let mut bytes = vec![0; count.checked_mul(8).filter(|&bytes| bytes <= left)? as usize];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        Some(to_words(&bytes).collect())
    }

    fn segment_at(&self, offset: u64) -> Option<Segment> {
        let header = self.words(offset, live::HEADER_WORDS as u64)?;
        let [r#type, words, key] = [live::TYPE, live::LENGTH, live::KEY].map(|word| header[word]);
        (r#type != 0).then_some(Segment { r#type, offset, words, key })
    }

    fn all_segments(&self) -> impl Iterator<Item = Segment> {
        let next = |last: &Segment| {
            self.segment_at(last.offset.checked_add(live::segment_bytes(last.words)?)?)
        };
        std::iter::successors(self.segment_at(0), next)
    }

    fn segments(&self, r#type: u64) -> impl Iterator<Item = Segment> {
        self.all_segments().filter(move |segment| segment.r#type == r#type)
    }

    /// Returns a segment's body, or its first `words` if it is longer.
    fn body(&self, segment: &Segment, words: u64) -> Option<Vec<u64>> {
        self.words(segment.offset + 8 * live::HEADER_WORDS as u64, segment.words.min(words))
    }

    /// Returns a ring's memory if it has unreleased records. The positions are read first, so that
    /// all that they cover is there when the rest is read.
    fn ring(&self, segment: &Segment) -> Option<Vec<u64>> {
        let control =
            || <[u64; CONTROL_WORDS]>::try_from(self.body(segment, CONTROL_WORDS as u64)?).ok();
        let (before, mut memory) = (control()?, self.body(segment, u64::MAX)?);
        memory[..CONTROL_WORDS].copy_from_slice(&before);
        Image::exclude_released(&mut memory, &control()?);
        let has_records = Image::new(&memory)?.unreleased(0).next().is_some();
        has_records.then_some(memory)
    }

    /// Appends the records in a segment of slots. A slot that changes between two readings is left
    /// out: it may be torn, and its record has ended anyway.
    fn append_open(&self, segment: &Segment, slot_words: usize, open: &mut Vec<u64>) {
        let [first, second] = [(); 2].map(|()| self.body(segment, u64::MAX).unwrap_or_default());
        for (before, slot) in first.chunks_exact(slot_words).zip(second.chunks_exact(slot_words)) {
            if let Some((record, _)) = Record::split_first(slot)
                && (before[HEADER], before[ID]) == (slot[HEADER], slot[ID])
            {
                record.append_to(open);
            }
        }
    }

    /// Returns a block of the backlog with its offset. A block that is reused while it is read has
    /// reached the trace file, and is left out.
    fn block(&self, segment: &Segment) -> Option<(u64, Vec<u64>)> {
        if segment.key == live::FREE_BLOCK {
            return None;
        }
        let body = self.body(segment, u64::MAX)?;
        (self.segment_at(segment.offset)?.key == segment.key).then_some((segment.key, body))
    }
}

/// Reads the first segment until its progress is the same twice.
fn read_until_stable(file: &File) -> Option<ProcessSegment> {
    let mut last = ProcessSegment::read(file)?;
    for _ in 0..MAX_ATTEMPTS {
        let earlier = std::mem::replace(&mut last, ProcessSegment::read(file)?);
        if earlier.progress() == last.progress() {
            break;
        }
    }
    Some(last)
}

impl LiveContents {
    /// Returns `None` if the file is gone, or is not this trace's.
    pub(super) fn open(path: &Path, nonce: u64) -> Option<Self> {
        path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Self::read(&File::open(path).ok()?, nonce)
    }

    pub(crate) fn read(file: &File, nonce: u64) -> Option<Self> {
        let process = ProcessSegment::read(file).filter(|process| process.nonce() == nonce)?;
        let is_old = process.is_before_version_3();
        // These come before the slots, so that what is open there was still open then.
        let last_seen = if is_old { LastSeen::default() } else { process.last_seen() };
        let read_at = boottime();
        let slot_words =
            if is_old { OLD_SLOT_WORDS } else { process.word(live::SLOT_SIZE) as usize };

        let (mut open, reader) = (Vec::new(), Reader::new(file)?);
        for slots in reader.segments(live::SLOTS) {
            reader.append_open(&slots, slot_words, &mut open);
        }
        let reader = Reader::new(file)?;
        let number =
            |ring: &Segment| if is_old { ring.offset / live::PAGE_BYTES } else { ring.key };
        let ring = |ring| Some((number(&ring) as u32, reader.ring(&ring)?));
        let rings = reader.segments(live::RING).filter_map(ring).collect();
        let (process, reader) = (read_until_stable(file)?, Reader::new(file)?);
        let contents = Self {
            losses: Losses::from_words(process.words(live::LOSSES, live::WAITS)),
            waits: Waits::from_words(process.words(live::WAITS, live::PROGRESS_COUNT)),
            ending: Some(Ending::from_word(process.word(live::ENDING)))
                .filter(|&ending| ending != Ending::Unobserved),
            is_partial: process.word(live::IS_PARTIAL) != 0,
            has_unknown_segments: (reader.all_segments())
                .any(|segment| !live::KNOWN_TYPES.contains(&segment.r#type)),
            progress: process.progress(),
            fold_start: Some(process.word(live::FOLD_START)).filter(|&start| start > 0),
            blocks: reader.segments(live::BLOCK).filter_map(|it| reader.block(&it)).collect(),
            last_seen,
            read_at,
            rings,
            open,
        };
        // The process may have begun another capture meanwhile.
        (ProcessSegment::read(file)?.nonce() == nonce).then_some(contents)
    }

    /// Returns the definition that ends a trace to which these contents have been added.
    pub(crate) fn ended(&self) -> Ended {
        let LastSeen { heartbeat, reaped } = self.last_seen;
        Ended {
            how: self.ending.map_or(0, Ending::to_word),
            is_partial: self.is_partial,
            heartbeat_ticks: heartbeat.ticks,
            heartbeat_nanos: heartbeat.nanos,
            reaped,
        }
    }

    /// Returns how much of a trace file of that length the process itself wrote.
    pub(crate) fn own_length(&self, length: u64) -> u64 {
        self.fold_start.map_or(length, |start| start.min(length))
    }

    /// Returns the bytes of the backlog from that offset in the stream of chunks, up to the first
    /// that were not in the live file.
    pub(crate) fn backlog_from(&self, start: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (&offset, block) in &self.blocks {
            let Some(skipped) = start.saturating_add(bytes.len() as u64).checked_sub(offset) else {
                break;
            };
            bytes.extend(as_bytes(block).get(skipped as usize..).unwrap_or_default());
        }
        bytes.truncate(self.progress.end.bytes.saturating_sub(start) as usize);
        bytes
    }

    /// Returns each ring's runs of records that had not reached the backlog. `stored` gives the
    /// position up to which a ring is known to be in the trace file.
    pub(crate) fn unwritten(
        &self,
        stored: impl Fn(u32) -> u64,
    ) -> impl Iterator<Item = (u32, &[u64])> {
        self.rings.iter().flat_map(move |&(number, ref words)| {
            // Only one ring at a time has words that were accepted and are not yet released.
            let accepted =
                if number == self.progress.ring { self.progress.ring_position } else { 0 };
            let runs =
                Image::new(words).map(|image| image.unreleased(stored(number).max(accepted)));
            runs.into_iter().flatten().map(move |run| (number, run))
        })
    }
}
