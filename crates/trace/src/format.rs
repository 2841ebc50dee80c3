//! The headers of both files. All numbers are little-endian.

use crate::Instance;
use rocprof_record::{Kind, Schema};
use serde::{Deserialize, Serialize};
use std::fmt;
use xxhash_rust::xxh3::xxh3_64;

pub const VERSION: u32 = 2;
pub const TRACE_EXTENSION: &str = "rptrace";
pub(crate) const LIVE_EXTENSION: &str = "rplive";
/// Of the file that will replace a trace file that keeps only a part of the run.
pub(crate) const SUCCESSOR_EXTENSION: &str = "rpnext";

pub(crate) const TRACE_MAGIC: [u8; 8] = *b"RPRSTRC\n";
/// The magic, the version, and the length and checksum of the metadata.
pub(crate) const PREAMBLE_BYTES: usize = 24;

/// What a process says of itself, as JSON at the start of its trace file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metadata {
    pub producer: String,
    pub program: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// The trace file, in the same directory, of the process that forked this one. It has the
    /// names of the ranges that were open then.
    pub forked_from: Option<String>,
    pub clock: String,
    pub kinds: Vec<Kind>,
    /// The bit that marks this trace's records among those in the live file.
    pub context: u8,
    /// Absolute, or relative to the trace file's directory.
    pub live_file: Option<String>,
    /// Ties the live file to this trace.
    pub nonce: u64,
    #[serde(default)]
    pub instance: Option<Instance>,
    #[serde(default)]
    pub keeps: Keep,
    /// How many events came before this file's first chunk.
    #[serde(default)]
    pub earlier_events: u64,
    pub operations: Schema,
}

/// Which of a run's records a trace has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    #[default]
    All,
    Last,
    /// Only the unfinished ones. [`crate::Catalog::totals`] stands for the others.
    Totals,
}

impl Metadata {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let json = serde_json::to_vec(self).expect("it has only strings and numbers");
        let sizes = [VERSION, json.len() as u32].map(u32::to_le_bytes);
        [&TRACE_MAGIC, sizes.as_flattened(), &checksum(&json).to_le_bytes(), &json].concat()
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

pub(crate) fn checksum(bytes: &[u8]) -> u64 {
    xxh3_64(bytes)
}

pub(crate) fn as_bytes(words: &[u64]) -> &[u8] {
    // SAFETY: words are initialized bytes, and bytes need no alignment.
    unsafe { words.align_to().1 }
}

pub(crate) fn as_bytes_mut(words: &mut [u64]) -> &mut [u8] {
    // SAFETY: as above, and any bytes make a word.
    unsafe { words.align_to_mut().1 }
}

pub(crate) fn to_words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

/// Comes before a chunk's events, which come before its definitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ChunkHeader {
    pub(crate) ring: u32,
    /// The ring's records up to here are in this chunk or an earlier one.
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
    pub(crate) const MAGIC: [u8; 4] = *b"\xc3RPC";
    pub(crate) const BYTES: usize = 56;
    /// The ring of a chunk that the writer made up itself.
    pub(crate) const NO_RING: u32 = u32::MAX;

    pub(crate) fn encode(&self) -> [u8; Self::BYTES] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let words = [
            pair(u32::from_le_bytes(Self::MAGIC), self.ring),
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

    /// Of the whole chunk.
    pub(crate) fn length(&self) -> u64 {
        Self::BYTES as u64 + u64::from(self.event_bytes) + u64::from(self.definition_bytes)
    }
}

/// The live file is a run of page-aligned segments. Each begins with [`live::HEADER_WORDS`]:
/// its type, and the length in words of what follows.
pub(crate) mod live {
    pub(crate) const PAGE_BYTES: u64 = 4096;
    pub(crate) const HEADER_WORDS: usize = 16;

    /// The first segment: the trace's nonce, then the loss counters from [`LOSSES_WORD`].
    pub(crate) const PROCESS: u64 = u64::from_le_bytes(*b"RPRSLIV\n");
    /// Not zero once the process has called `exit`.
    pub(crate) const EXITING_WORD: usize = 1;
    /// Not zero if a segment could not be added.
    pub(crate) const PARTIAL_WORD: usize = 2;
    pub(crate) const LOSSES_WORD: usize = 16;
    /// Chunks know a ring by the number of its segment's first page.
    pub(crate) const RING: u64 = 1;
    pub(crate) const SLOTS: u64 = 2;

    pub(crate) fn segment_bytes(words: u64) -> Option<u64> {
        words.checked_add(HEADER_WORDS as u64)?.checked_mul(8)?.checked_next_multiple_of(PAGE_BYTES)
    }
}
