//! Records that describe the process rather than tell of an event. They are never filtered, and
//! their numbers and arguments are fixed by the stored format.

use crate::layout::ARGS;
use crate::{Anchor, ContextSet, Header, Losses, Nanos, Op, Record, TextId, TextRole, Ticks, Tid};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// A field that takes one argument.
trait Word {
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

macro_rules! words {
    ($($type:ty: |$value:ident| $to:expr, |$word:ident| $from:expr;)*) => {$(
        impl Word for $type {
            fn to_word(self) -> u64 {
                let $value = self;
                $to
            }

            fn from_word($word: u64) -> Self {
                $from
            }
        }
    )*};
}

words! {
    u64: |value| value, |word| word;
    bool: |value| value.into(), |word| word != 0;
    TextId: |value| value.0, |word| TextId(word);
    Tid: |value| value.0.into(), |word| Tid(word as u32);
    Ticks: |value| value.0, |word| Ticks(word);
    Nanos: |value| value.0, |word| Nanos(word);
}

macro_rules! definitions {
    ($($(#[$doc:meta])* $op:literal $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub struct $name {
                $(pub $field: $type,)*
            }

            impl From<$name> for Definition {
                fn from(definition: $name) -> Self {
                    Self::$name(definition)
                }
            }
        )*

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Definition {
            $($name($name),)*
            /// The counts so far; a later one replaces it.
            Losses(Losses),
        }

        impl Definition {
            /// Calls `emit` with the operation and its arguments.
            pub fn encode<R>(self, emit: impl FnOnce(Op, &[u64]) -> R) -> R {
                match self {
                    $(Self::$name($name { $($field),* }) => {
                        emit(Op($op), &[$($field.to_word()),*])
                    })*
                    Self::Losses(losses) => emit(LOSSES, &losses.0),
                }
            }

            /// `None` for a text, an event, or a definition that this release does not know.
            pub fn decode(record: &Record) -> Option<Self> {
                let mut args = record.args().iter().copied();
                Some(match record.op() {
                    $(Op($op) => Self::$name($name { $($field: Word::from_word(args.next()?)),* }),)*
                    LOSSES => Self::Losses(Losses::from_words(record.args())),
                    _ => return None,
                })
            }
        }
    };
}

const TEXT: Op = Op(0);
const LOSSES: Op = Op(1);
const COUNTS: Op = Op(18);

definitions! {
    /// An [`Anchor`], with `CLOCK_REALTIME` to line up hosts.
    2 Clocks { ticks: Ticks, boottime: Nanos, realtime: u64 }
    /// The trace was closed in order.
    3 End { ticks: Ticks }
    /// Whether a source of events attached, and by which route or why not.
    4 Note { source: TextId, attached: bool, message: TextId }
    /// A later name replaces an earlier one, but one that the program gave outranks the kernel's.
    5 ThreadName { tid: Tid, name: TextId, given: bool }
    /// Executable memory, to name code addresses by.
    6 Mapping { start: u64, end: u64, file_offset: u64, path: TextId }
    7 Agent { index: u64, handle: u64, is_gpu: bool, node: u64, name: TextId, product: TextId, compute_units: u64 }
    /// A name that the program gave. See [`Label::HSA_AGENT`] and its siblings.
    8 Label { subject: u64, handle: u64, name: TextId }
    9 CodeObject { id: u64, agent: u64, uri: TextId, load_base: u64, load_size: u64, loaded: Ticks }
    10 CodeObjectUnload { id: u64, unloaded: Ticks }
    11 KernelSymbol {
        id: u64,
        code_object: u64,
        name: TextId,
        kernel_object: u64,
        kernarg_bytes: u64,
        lds_bytes: u64,
        scratch_bytes: u64,
    }
    /// An [`crate::Operation`] that the metadata lacks.
    12 Described { json: TextId }
    /// The number that GPU work has for a HIP stream. A handle may be used again.
    13 Stream { number: u64, handle: u64 }
    /// Which version of its file a [`Mapping`] has: the build ID in hexadecimal, or if that is
    /// none, the [`MappedFile::stamp`].
    14 MappedFile { mapping_end: u64, build_id: TextId, size: u64, modified: u64 }
    /// What the kernel driver says of an [`Agent`]: lines of a name, a blank and a value.
    15 AgentProperties { index: u64, lines: TextId }
    /// Follows its [`KernelSymbol`].
    16 KernelRegisters { id: u64, scalar: u64, vector: u64, accumulation: u64 }
    /// One line of what a pass counts on an agent: see `rocprof_counters::Group`. IDs count from 1.
    17 CounterGroup { id: u64, agent: u64, index: u64, line: TextId }
    /// Whether every kernel and every stream capture has been selected, with no pause, since the
    /// trace began. A later one replaces it.
    19 Coverage { is_unfiltered: bool }
    /// Stands for finished records that the trace has not kept. The durations are in their unit.
    20 Total { op: u64, variant: u64, site: u64, count: u64, sum: u64, max: u64, unfinished: u64 }
    /// The waits of one [`crate::Wait`] so far. A later one replaces it.
    21 Waited { cause: u64, count: u64, nanos: u64, longest_nanos: u64 }
    /// Ends the trace of a process that did not close it from `exit`: see `rocprof_trace::Ending`.
    /// `is_partial` says that some rings were in memory that was lost with the process.
    22 Ended { how: u64, is_partial: bool }
}

impl Mapping {
    /// Where in the file an address of this mapping is.
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.file_offset)
    }
}

impl MappedFile {
    /// A file's size, and the nanoseconds of `CLOCK_REALTIME` at its last change.
    pub fn stamp(file: &Metadata) -> [u64; 2] {
        let modified = file.mtime().wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec());
        [file.size(), modified as u64]
    }
}

impl Label {
    pub const HSA_AGENT: u64 = 0;
    pub const HIP_DEVICE: u64 = 1;
    pub const HIP_STREAM: u64 = 2;
}

impl Clocks {
    pub fn anchor(&self) -> Anchor {
        Anchor { ticks: self.ticks, nanos: self.boottime }
    }
}

/// The fixed words of a definition.
pub fn fixed_words(op: Op, args: usize) -> [u64; ARGS] {
    [Header::new(op, ContextSet::ALL, args).0, 0, 0, 0, 0, 0]
}

impl Definition {
    pub fn append_to(self, words: &mut Vec<u64>) {
        self.encode(|op, args| words.extend(fixed_words(op, args.len()).iter().chain(args)));
    }
}

/// The content behind a [`TextId`]. Its arguments are the ID, the facts below, and the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text<'a> {
    pub id: TextId,
    pub role: TextRole,
    /// The text went on after `bytes`.
    pub is_cut: bool,
    pub bytes: &'a [u8],
}

impl<'a> Text<'a> {
    const CUT: u64 = 1 << 32;
    const SYMBOL: u64 = 1 << 33;

    /// Cuts `text` to its role's length. One byte more than that is enough to tell.
    #[inline(always)]
    pub fn new(text: &'a [u8], role: TextRole) -> Self {
        let limit = role.max_bytes();
        Self {
            id: TextId::of(&text[..text.len().min(limit + 1)]),
            role,
            is_cut: text.len() > limit,
            bytes: &text[..text.len().min(limit)],
        }
    }

    pub fn word_count(&self) -> usize {
        ARGS + 2 + self.bytes.len().div_ceil(8)
    }

    /// The whole record.
    pub fn words(&self) -> impl Iterator<Item = u64> + use<'a> {
        let facts = self.bytes.len() as u64
            | if self.is_cut { Self::CUT } else { 0 }
            | if self.role == TextRole::Symbol { Self::SYMBOL } else { 0 };
        let content = self.bytes.chunks(8).map(|chunk| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            u64::from_le_bytes(word)
        });
        fixed_words(TEXT, self.word_count() - ARGS)
            .into_iter()
            .chain([self.id.0, facts])
            .chain(content)
    }

    #[inline]
    pub fn decode(record: &Record<'a>) -> Option<Self> {
        let (&[id, facts], content) =
            record.args().split_first_chunk().filter(|_| record.op() == TEXT)?;
        // SAFETY: words are initialized bytes, and bytes need no alignment.
        let (_, bytes, _) = unsafe { content.align_to::<u8>() };
        Some(Self {
            id: TextId(id),
            role: if facts & Self::SYMBOL == 0 { TextRole::Message } else { TextRole::Symbol },
            is_cut: facts & Self::CUT != 0,
            bytes: bytes.get(..facts as u32 as usize)?,
        })
    }
}

/// Some of a dispatch's raw counter values. Its parts come in order, just before its kernel's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts<'a> {
    pub dispatch_id: u64,
    /// The ID of a [`CounterGroup`].
    pub group: u64,
    /// The index of the first of `values` among the group's.
    pub first: u64,
    pub values: &'a [u64],
}

impl<'a> Counts<'a> {
    /// Of one part, so that it fits in half of the smallest ring.
    pub const MAX_VALUES: usize = 1024;

    /// There is at least one, even with no values.
    pub fn parts(dispatch_id: u64, group: u64, all: &'a [u64]) -> impl Iterator<Item = Self> {
        (0..all.len().max(1)).step_by(Self::MAX_VALUES).map(move |first| {
            let values = &all[first..all.len().min(first + Self::MAX_VALUES)];
            Self { dispatch_id, group, first: first as u64, values }
        })
    }

    /// Of all the parts of that many values.
    pub fn words_for(values: usize) -> usize {
        values + values.div_ceil(Self::MAX_VALUES).max(1) * (ARGS + 3)
    }

    pub fn word_count(&self) -> usize {
        Self::words_for(self.values.len())
    }

    /// The whole record.
    pub fn words(&self) -> impl Iterator<Item = u64> + use<'a> {
        fixed_words(COUNTS, self.word_count() - ARGS)
            .into_iter()
            .chain([self.dispatch_id, self.group, self.first])
            .chain(self.values.iter().copied())
    }

    #[inline]
    pub fn decode(record: &Record<'a>) -> Option<Self> {
        let (&[dispatch_id, group, first], values) =
            record.args().split_first_chunk().filter(|_| record.op() == COUNTS)?;
        Some(Self { dispatch_id, group, first, values })
    }
}

const _: () = assert!(ARGS + 2 + TextRole::Symbol.max_bytes().div_ceil(8) <= Header::MAX_WORDS);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Records;

    #[test]
    fn text_is_cut_and_flagged_only_past_the_limit() {
        for (length, kept, is_cut) in
            [(0, 0, false), (13, 13, false), (4096, 4096, false), (9000, 4096, true)]
        {
            let content = vec![b'x'; length];
            let text = Text::new(&content, TextRole::Message);
            let words: Vec<u64> = text.words().collect();
            assert_eq!(Text::decode(&Records(&words).next().unwrap()), Some(text));
            assert_eq!((text.bytes.len(), text.is_cut), (kept, is_cut));
        }
    }

    #[test]
    fn a_definition_reads_back() {
        let name = Definition::from(ThreadName { tid: Tid(7), name: TextId(9), given: true });
        let mut words = Vec::new();
        name.append_to(&mut words);
        assert_eq!(Definition::decode(&Records(&words).next().unwrap()), Some(name));
    }
}
