//! Defines what a *sample file* holds: a process's CPU samples, and the states of its threads.
//!
//! The launcher takes the samples, and the process's trace file has one writer already. So they go
//! in a trace file of their own, which has no events. A reader joins the two.

mod file;

pub use file::SampleFile;

use crate::format::{as_bytes, to_words};
use rocprof_record::{StackId, Tid};
use serde::{Deserialize, Serialize};

const ENTRY_WORDS: usize = 6;
/// A limit on the size of a chunk's entries when they are expanded, far above what is written.
const MAX_ENTRY_BYTES: usize = 64 << 20;

const RUNNING: u32 = 1;
const BLOCKED: u32 = 2;
const SPAN: u32 = 3;
const LOST: u32 = 4;

/// Describes a sample file. It is a part of the file's metadata.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampling {
    /// How long a thread runs from one sample to the next.
    pub period_ns: u64,
    /// Whether a thread was also sampled while it ran in the kernel.
    pub has_kernel_time: bool,
    /// The `CLOCK_BOOTTIME` of the process's `fork` or `exec`.
    pub since_ns: u64,
    /// The number of files that the process has filled before this one.
    pub earlier_files: u64,
}

/// What a thread is doing, as the scheduler sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadState {
    Running,
    /// The thread could run, and another has its core.
    Preempted,
    /// The thread waits for something. Once woken, it counts as blocked until it has a core.
    Blocked,
}

impl ThreadState {
    pub const ALL: [Self; 3] = [Self::Running, Self::Preempted, Self::Blocked];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Preempted => "preempted",
            Self::Blocked => "blocked",
        }
    }
}

/// Identifies a sample's stack. Samples that differ only in their innermost address are common, so
/// that frame is stored as a stack of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SampledStack {
    pub innermost: StackId,
    pub callers: StackId,
}

/// Says where a thread was. Its times are nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub tid: Tid,
    /// [`ThreadState::Running`] or [`ThreadState::Blocked`].
    pub state: ThreadState,
    /// The moment of the sample, or when the thread blocked.
    pub start: u64,
    /// The same moment, or when the thread was last known to be blocked.
    pub end: u64,
    /// The time that the sample stands for.
    pub weight: u64,
    pub stack: SampledStack,
}

/// Splits a stretch of a thread's life by state. A state that lasts for a period or more has a span
/// to itself, and shorter ones are summed. Its times are nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateSpan {
    pub tid: Tid,
    pub start: u64,
    pub end: u64,
    pub running: u64,
    pub preempted: u64,
}

impl StateSpan {
    /// Returns the time in each of [`ThreadState::ALL`]. The times sum to the span's length.
    pub fn times(&self) -> [u64; 3] {
        let length = self.end.saturating_sub(self.start);
        let running = self.running.min(length);
        let preempted = self.preempted.min(length - running);
        [running, preempted, length - running - preempted]
    }
}

/// Holds one entry of a sample file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleEntry {
    Sample(Sample),
    Span(StateSpan),
    /// Gives a number of samples and context switches that were lost.
    Lost(u64),
}

impl SampleEntry {
    fn to_words(self) -> [u64; ENTRY_WORDS] {
        let head = |r#type: u32, tid: Tid| u64::from(r#type) | u64::from(tid.0) << 32;
        match self {
            Self::Sample(Sample { tid, state, start, end, weight, stack }) => {
                let r#type = if state == ThreadState::Blocked { BLOCKED } else { RUNNING };
                [head(r#type, tid), start, end - start, weight, stack.innermost.0, stack.callers.0]
            }
            Self::Span(StateSpan { tid, start, end, running, preempted }) => {
                [head(SPAN, tid), start, end - start, running, preempted, 0]
            }
            Self::Lost(count) => [LOST.into(), 0, 0, count, 0, 0],
        }
    }

    fn from_words([head, start, length, first, second, third]: [u64; ENTRY_WORDS]) -> Option<Self> {
        let (tid, end) = (Tid((head >> 32) as u32), start.saturating_add(length));
        let stack = SampledStack { innermost: StackId(second), callers: StackId(third) };
        let sample = |state| Self::Sample(Sample { tid, state, start, end, weight: first, stack });
        Some(match head as u32 {
            RUNNING => sample(ThreadState::Running),
            BLOCKED => sample(ThreadState::Blocked),
            SPAN => Self::Span(StateSpan { tid, start, end, running: first, preempted: second }),
            LOST => Self::Lost(first),
            _ => return None,
        })
    }

    /// Returns the first section of a chunk with those entries.
    pub(crate) fn pack(entries: &[Self]) -> Vec<u8> {
        let words = Vec::from_iter(entries.iter().flat_map(|entry| entry.to_words()));
        miniz_oxide::deflate::compress_to_vec(as_bytes(&words), 1)
    }

    /// Returns the entries of a section, without those of a later release, or `None` if it is
    /// damaged.
    pub(crate) fn unpack(section: &[u8]) -> Option<Vec<Self>> {
        let bytes = miniz_oxide::inflate::decompress_to_vec_with_limit(section, MAX_ENTRY_BYTES);
        let words = Vec::from_iter(to_words(&bytes.ok()?));
        Some(words.as_chunks().0.iter().copied().filter_map(Self::from_words).collect())
    }
}
