//! Encodes and decodes the headers of the trace file, its chunks and the live file. All numbers are
//! little-endian.

use crate::{Instance, Sampling};
use rocprof_record::layout::gpu;
use rocprof_record::{ContextSet, Kind, Record, Records, Schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

/// The format version that this release writes. It reads all earlier ones.
pub const VERSION: u32 = 3;
pub const TRACE_EXTENSION: &str = "rptrace";
pub(crate) const LIVE_EXTENSION: &str = "rplive";
/// The extension of the file that will replace a trace file which keeps only a part of the run.
pub(crate) const SUCCESSOR_EXTENSION: &str = "rpnext";

const TRACE_MAGIC: [u8; 8] = *b"RPRSTRC\n";
/// The size of the magic, the version, and the metadata's length and checksum.
const PREAMBLE_BYTES: usize = 24;

/// The descriptions of this release's operations, which `build.rs` has compressed.
const OPERATIONS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/operations"));
const OPERATIONS_WITH_HSA: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/operations_with_hsa"));
/// A limit on their size when they are expanded, far above what any release writes.
const MAX_OPERATIONS_BYTES: usize = 16 << 20;

/// Describes a process. It is stored as JSON at the start of the trace file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Metadata {
    /// The name and the version of the release that wrote the trace.
    pub producer: String,
    pub program: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    #[serde(default)]
    pub run: RunFacts,
    /// The cores on which the process could run at its first event, such as `0-3,8`.
    pub cores: Option<String>,
    /// The trace file, in the same directory, of the process that forked this one. It has the
    /// names of the ranges that were open then.
    pub forked_from: Option<String>,
    /// The name of the clock whose ticks the records have.
    pub clock: String,
    /// The kinds that were selected, without those that this release does not know.
    #[serde(deserialize_with = "known_kinds")]
    pub kinds: Vec<Kind>,
    /// The bit that marks this trace's records among those in the live file.
    pub context: u8,
    /// The live file's path, which is absolute or relative to the trace file's directory.
    pub live_file: Option<String>,
    /// A number that the live file has too, which ties it to this trace.
    pub nonce: u64,
    #[serde(default)]
    pub instance: Option<Instance>,
    #[serde(default)]
    pub keeps: Keep,
    /// How many events came before this file's first chunk.
    #[serde(default)]
    pub earlier_events: u64,
    /// The offset that this file's first chunk would have in the stream of all the process's chunks.
    #[serde(default)]
    pub stream_offset: i64,
    /// Whether a normal end is sure to be recorded. It is not in a Go program, or if the program's
    /// `_exit` is not ours.
    #[serde(default = "yes")]
    pub reports_exit: bool,
    /// If the trace is a capture, the ticks before which a record is of an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capture_since: Option<u64>,
    /// If the trace is a snapshot, the `CLOCK_BOOTTIME` from which it has every record, or zero if
    /// it has all that its source had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot_since: Option<u64>,
    /// How the samples were taken, if the file has the process's samples and not its events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
    /// The descriptions of the operations. If there are none, a file is written with those of this
    /// release.
    #[serde(default, serialize_with = "write_shared", deserialize_with = "read_shared")]
    pub operations: Arc<Schema>,
    /// The format version of the file that the metadata was read from.
    #[serde(skip)]
    pub version: u32,
}

/// Describes the run of a process. A trace of format version 1 or 2 has none of this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunFacts {
    /// The process's [`rocprof_settings::Lineage`].
    pub lineage: String,
    /// The `CLOCK_REALTIME` of the process's first event, in nanoseconds.
    pub began: Option<u64>,
    /// The number of ranks in the job, if its launcher gave it.
    pub ranks: Option<u32>,
    /// The ranks that were to be traced, if not all.
    pub traced_ranks: Option<String>,
    /// The counter pass, if the user chose it.
    pub pass: Option<u32>,
}

fn known_kinds<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Kind>, D::Error> {
    let names = Vec::<serde_json::Value>::deserialize(input)?;
    Ok(names.iter().filter_map(|name| Kind::deserialize(name).ok()).collect())
}

fn write_shared<S: Serializer>(schema: &Arc<Schema>, output: S) -> Result<S::Ok, S::Error> {
    Schema::serialize(schema, output)
}

fn read_shared<'de, D: Deserializer<'de>>(input: D) -> Result<Arc<Schema>, D::Error> {
    Schema::deserialize(input).map(Arc::new)
}

fn yes() -> bool {
    true
}

/// Says why the first bytes of a file give no [`Metadata`].
pub(crate) enum BadHeader {
    NotATrace,
    TooNew { version: u32 },
    Damaged,
}

/// Says which of a run's records a trace has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    /// All records, unless the size cap was reached. Totals then stand for the earlier ones.
    #[default]
    All,
    /// Only the unfinished records. [`crate::Catalog::totals`] stands for the others.
    Totals,
    /// Only the last records. A value that this release does not know reads as this one.
    #[serde(other)]
    Last,
}

impl Metadata {
    /// Returns the header of a trace file.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut body = serde_json::to_vec(self).expect("it has only strings and numbers");
        if self.operations.operations.is_empty() {
            body.push(0);
            let has_hsa = self.kinds.contains(&Kind::Hsa);
            body.extend(if has_hsa { OPERATIONS_WITH_HSA } else { OPERATIONS });
        }
        let sizes = [VERSION, body.len() as u32].map(u32::to_le_bytes);
        [&TRACE_MAGIC, sizes.as_flattened(), &checksum(&body).to_le_bytes(), &body].concat()
    }

    /// Reads the header of a file that has just been opened, or as much as there is of it.
    pub(crate) fn read_header(file: &File) -> io::Result<Vec<u8>> {
        let mut header = Vec::new();
        file.take(PREAMBLE_BYTES as u64).read_to_end(&mut header)?;
        let sizes = to_words(&header).nth(1).filter(|_| header.starts_with(&TRACE_MAGIC));
        file.take(sizes.unwrap_or(0) >> 32).read_to_end(&mut header)?;
        Ok(header)
    }

    /// Decodes a header, but leaves out the operations if they are compressed.
    pub(crate) fn decode(header: &[u8]) -> Result<Self, BadHeader> {
        if !TRACE_MAGIC.starts_with(&header[..header.len().min(TRACE_MAGIC.len())]) {
            return Err(BadHeader::NotATrace);
        }
        let (preamble, body) = header.split_at_checked(PREAMBLE_BYTES).ok_or(BadHeader::Damaged)?;
        let [_, sizes, sum] =
            [0, 1, 2].map(|word| u64::from_le_bytes(preamble.as_chunks().0[word]));
        let version = sizes as u32;
        if version > VERSION {
            return Err(BadHeader::TooNew { version });
        }
        let json = body.split(|&byte| byte == 0).next().filter(|_| checksum(body) == sum);
        let metadata = json.and_then(|json| serde_json::from_slice(json).ok());
        Ok(Self { version, ..metadata.ok_or(BadHeader::Damaged)? })
    }

    /// Returns the descriptions of a header's operations, if they are compressed.
    pub(crate) fn packed_operations(header: &[u8]) -> Option<&[u8]> {
        header.get(PREAMBLE_BYTES..)?.splitn(2, |&byte| byte == 0).nth(1)
    }

    pub(crate) fn unpack_operations(packed: &[u8]) -> Result<Schema, BadHeader> {
        let json = miniz_oxide::inflate::decompress_to_vec_with_limit(packed, MAX_OPERATIONS_BYTES);
        json.ok().and_then(|json| serde_json::from_slice(&json).ok()).ok_or(BadHeader::Damaged)
    }

    /// Returns the nonce of a process that has its first event at that real time.
    pub fn nonce_of(realtime: u64, pid: u32) -> u64 {
        realtime ^ u64::from(pid) << 42
    }

    /// Returns the `CLOCK_REALTIME` of the process's first event, in nanoseconds. Versions 1 and 2
    /// have it only in their nonce.
    pub fn began(&self) -> u64 {
        self.run.began.unwrap_or(Self::nonce_of(self.nonce, self.pid))
    }

    /// Returns the set with the context whose records the trace has.
    pub fn contexts(&self) -> ContextSet {
        ContextSet(1u32.unbounded_shl(self.context.into()))
    }

    /// Returns whether the trace is a capture or a snapshot that begins in the middle of its process.
    pub fn begins_midway(&self) -> bool {
        self.capture_since.is_some() || self.snapshot_since.is_some_and(|since| since > 0)
    }

    /// Returns whether a record in a ring or a slot belongs to this trace.
    pub fn owns(&self, record: &Record) -> bool {
        record.header().contexts().intersects(self.contexts())
            && self.capture_since.is_none_or(|since| !began_before(record, since))
    }

    /// Converts an offset among this file's chunks to one in the stream of all the process's
    /// chunks.
    pub(crate) fn offset_in_stream(&self, chunk_bytes: u64) -> u64 {
        chunk_bytes.wrapping_add_signed(self.stream_offset)
    }
}

impl fmt::Display for Metadata {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.rank {
            Some(rank) => write!(out, "{} (rank {rank}, pid {})", self.program, self.pid),
            None => write!(out, "{} (pid {})", self.program, self.pid),
        }
    }
}

/// Returns whether a record is an event that began, or was launched, before those ticks.
#[inline]
pub fn began_before(record: &Record, ticks: u64) -> bool {
    let began = if record.op().runs_on_gpu() { record.arg(gpu::LAUNCHED) } else { record.start() };
    record.op().is_event() && began < ticks
}

/// Returns the records that pass a test. They are copied to `scratch` only if some do not.
#[inline]
pub fn retain_records<'a>(
    words: &'a [u64],
    scratch: &'a mut Vec<u64>,
    is_kept: impl Fn(&Record) -> bool,
) -> &'a [u64] {
    if Records(words).all(|record| is_kept(&record)) {
        return words;
    }
    scratch.clear();
    Records(words).filter(is_kept).for_each(|record| record.append_to(scratch));
    scratch
}

pub(crate) fn checksum(bytes: &[u8]) -> u64 {
    xxh3_64(bytes)
}

pub(crate) fn as_bytes(words: &[u64]) -> &[u8] {
    // SAFETY: words are initialized bytes, and bytes need no alignment.
    unsafe { words.align_to().1 }
}

pub(crate) fn as_bytes_mut(words: &mut [u64]) -> &mut [u8] {
    // SAFETY: words are initialized bytes, bytes need no alignment, and any bytes make a word.
    unsafe { words.align_to_mut().1 }
}

pub(crate) fn to_words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

/// Describes a chunk. The packed events follow it, and then the definitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ChunkHeader {
    /// [`ChunkHeader::RECORDS`], or a type of a later release.
    pub(crate) r#type: u8,
    pub(crate) ring: u32,
    /// The position in the ring up to which its records are in this chunk or an earlier one.
    pub(crate) position: u64,
    /// How many events the earlier chunks hold, which tells what damage has cost.
    pub(crate) events_before: u64,
    pub(crate) events: u32,
    pub(crate) event_bytes: u32,
    pub(crate) definition_bytes: u32,
    pub(crate) event_checksum: u64,
    pub(crate) definition_checksum: u64,
}

impl ChunkHeader {
    pub(crate) const MAGIC: [u8; 3] = *b"\xc3RP";
    /// The type of a chunk that has packed events and then plain records.
    pub(crate) const RECORDS: u8 = b'C';
    /// The type of a chunk that has the entries of a sample file. A pass over events skips it.
    pub(crate) const SAMPLES: u8 = b'S';
    pub(crate) const BYTES: usize = 56;
    /// The ring number of a chunk whose records came through no ring.
    pub(crate) const NO_RING: u32 = u32::MAX;

    pub(crate) fn encode(&self) -> [u8; Self::BYTES] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let [first, second, third] = Self::MAGIC;
        let words = [
            pair(u32::from_le_bytes([first, second, third, self.r#type]), self.ring),
            self.position,
            self.events_before,
            self.event_checksum,
            self.definition_checksum,
            pair(self.events, self.event_bytes),
            self.definition_bytes.into(),
        ];
        let mut bytes = [0; Self::BYTES];
        bytes.copy_from_slice(as_bytes(&words));
        let (checked, check) = bytes.split_at_mut(Self::BYTES - 4);
        check.copy_from_slice(&checksum(checked).to_le_bytes()[..4]);
        bytes
    }

    pub(crate) fn decode(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let words: [u64; 7] =
            std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        let header = Self {
            r#type: bytes[Self::MAGIC.len()],
            ring: (words[0] >> 32) as u32,
            position: words[1],
            events_before: words[2],
            event_checksum: words[3],
            definition_checksum: words[4],
            events: words[5] as u32,
            event_bytes: (words[5] >> 32) as u32,
            definition_bytes: words[6] as u32,
        };
        (header.encode() == *bytes).then_some(header)
    }

    /// Returns whether this release can read what the chunk holds.
    pub(crate) fn is_known(&self) -> bool {
        self.r#type == Self::RECORDS
    }

    /// Returns how many events this chunk and the earlier ones hold.
    pub(crate) fn events_after(&self) -> u64 {
        self.events_before.saturating_add(self.events.into())
    }

    /// Returns the length of the whole chunk.
    pub(crate) fn length(&self) -> u64 {
        Self::BYTES as u64 + u64::from(self.event_bytes) + u64::from(self.definition_bytes)
    }
}

/// Marks a boundary between two chunks, in the stream of all that a process has made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamPosition {
    pub bytes: u64,
    pub events: u64,
}

/// Says how far a process has come in packing its rings into chunks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    pub(crate) end: StreamPosition,
    /// The last ring that a chunk came from, and the position in it that the chunk reaches.
    pub(crate) ring: u32,
    pub(crate) ring_position: u64,
}

impl Progress {
    const WORDS: usize = 4;

    pub(crate) fn to_words(self) -> [u64; Self::WORDS] {
        [self.end.bytes, self.end.events, self.ring.into(), self.ring_position]
    }

    pub(crate) fn from_words([bytes, events, ring, ring_position]: [u64; Self::WORDS]) -> Self {
        Self { end: StreamPosition { bytes, events }, ring: ring as u32, ring_position }
    }
}

/// The live file is a run of page-aligned segments, each with a header and a body.
pub(crate) mod live {
    pub(crate) const PAGE_BYTES: u64 = 4096;
    pub(crate) const HEADER_WORDS: usize = 16;

    // The words of a segment's header.
    pub(crate) const TYPE: usize = 0;
    /// The number of words in the body.
    pub(crate) const LENGTH: usize = 1;
    /// A ring's number, or a block's offset in the stream of chunks.
    pub(crate) const KEY: usize = 2;

    // The types of segment. A reader passes over those that it does not know.
    pub(crate) const PROCESS: u64 = u64::from_le_bytes(*b"RPRSLIV\n");
    pub(crate) const RING: u64 = 1;
    pub(crate) const SLOTS: u64 = 2;
    /// A part of the backlog.
    pub(crate) const BLOCK: u64 = 3;
    pub(crate) const KNOWN_TYPES: [u64; 4] = [PROCESS, RING, SLOTS, BLOCK];
    /// The key of a block that is not in use.
    pub(crate) const FREE_BLOCK: u64 = u64::MAX;

    // The words in the body of the first segment, whose type is `PROCESS`.
    pub(crate) const NONCE: usize = 0;
    /// The encoded [`crate::Ending`].
    pub(crate) const ENDING: usize = 1;
    /// Not zero if a ring or slots could not be added.
    pub(crate) const IS_PARTIAL: usize = 2;
    /// The words in a slot. It is zero before version 3, as are all of the next five.
    pub(crate) const SLOT_SIZE: usize = 3;
    /// Which of its possible names the trace file has, or zero until it has been made.
    pub(crate) const NAME_NUMBER: usize = 4;
    /// The length of the trace file when folding began to add the rings to it, or zero.
    pub(crate) const FOLD_START: usize = 5;
    /// The index of the word at which the trace's directory begins. The trace file's header follows
    /// it.
    pub(crate) const TEXTS_START: usize = 6;
    pub(crate) const DIRECTORY_BYTES: usize = 7;
    pub(crate) const HEADER_BYTES: usize = 8;
    /// The number of heartbeats. Two copies of the ticks and the nanoseconds follow, which are
    /// written alternately.
    pub(crate) const HEARTBEAT_COUNT: usize = 9;
    /// When the process's parent learnt that a signal had ended it, or zero.
    pub(crate) const REAPED: usize = 14;
    /// In a process on standby, one of the next two values. In any other, zero.
    pub(crate) const STANDBY: usize = 15;
    /// No capture is open, so the file has no trace.
    pub(crate) const NO_CAPTURE: u64 = 1;
    pub(crate) const IN_CAPTURE: u64 = 2;
    pub(crate) const LOSSES: usize = 16;
    pub(crate) const WAITS: usize = 32;
    /// The number of changes to the progress. Two copies of the progress follow, which are written
    /// alternately.
    pub(crate) const PROGRESS_COUNT: usize = 64;
    /// Three words that take the place of [`TEXTS_START`] and the two after it, during a capture.
    pub(crate) const CAPTURE_TEXTS: usize = 73;
    /// The number of words that this release puts before the texts.
    pub(crate) const FIXED_WORDS: usize = 80;

    /// Returns the index of the valid copy of the heartbeat, after that many.
    pub(crate) fn heartbeat_index(count: u64) -> usize {
        HEARTBEAT_COUNT + 1 + (count % 2) as usize * 2
    }

    /// Returns the index of the valid copy of the progress, after that many changes.
    pub(crate) fn progress_index(count: u64) -> usize {
        PROGRESS_COUNT + 1 + (count % 2) as usize * super::Progress::WORDS
    }

    pub(crate) fn segment_bytes(words: u64) -> Option<u64> {
        words.checked_add(HEADER_WORDS as u64)?.checked_mul(8)?.checked_next_multiple_of(PAGE_BYTES)
    }
}
