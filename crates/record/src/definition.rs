//! Definitions are records that describe the process and not an event: names, agents, clocks. They
//! are never filtered, and the stored format fixes their numbers and the order of their arguments.

use crate::column::Word;
use crate::layout::ARGS;
use crate::{Anchor, CommunicationOp, ContextSet, Header, Losses, Nanos, Op, Record};
use crate::{StackId, TextId, TextRole, Ticks, Tid};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

macro_rules! definitions {
    ($($(#[$doc:meta])* $op:literal $(: $subtype:literal)? $name:ident { $($field:ident: $type:ty = $about:literal,)* })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub struct $name {
                $(#[doc = $about] pub $field: $type,)*
            }

            impl From<$name> for Definition {
                fn from(definition: $name) -> Self {
                    Self::$name(definition)
                }
            }
        )*

        /// Holds any definition whose length is fixed. [`Text`] and [`Counts`] are the others.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Definition {
            $(#[doc = concat!("Holds a [`", stringify!($name), "`].")] $name($name),)*
            /// Gives the dropped records so far. A later one replaces it.
            Losses(Losses),
        }

        impl Definition {
            /// Calls `emit` with the operation and its arguments.
            pub fn encode<R>(self, emit: impl FnOnce(Op, &[u64]) -> R) -> R {
                match self {
                    $(Self::$name($name { $($field),* }) => {
                        emit(Op($op), &[$($subtype,)? $($field.to_word()),*])
                    })*
                    Self::Losses(losses) => emit(LOSSES, &losses.0),
                }
            }

            /// Reads a definition. It ignores further arguments, and takes missing ones as zero.
            /// Returns `None` for a text, an event, or a definition that this release does not know.
            pub fn decode(record: &Record) -> Option<Self> {
                let mut args = record.args().iter().copied().peekable();
                Some(match record.op() {
                    $(Op($op) $(if args.next_if_eq(&$subtype).is_some())? => Self::$name($name { $($field: Word::from_word(args.next().unwrap_or(0))),* }),)*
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

// A number after a colon is a subtype, which is stored as the first argument.
definitions! {
    /// Gives readings of three clocks at one moment.
    2 Clocks {
        ticks: Ticks = "The process's fast clock.",
        boottime: Nanos = "`CLOCK_BOOTTIME`.",
        realtime: u64 = "`CLOCK_REALTIME`, in nanoseconds, which lines up different hosts.",
    }
    /// Says that the process closed its trace from `exit`.
    3 End {
        ticks: Ticks = "When the trace was closed.",
    }
    /// Says whether a source of events attached to its runtime.
    4 Note {
        source: TextId = "The source's name.",
        attached: bool = "Whether it attached.",
        message: TextId = "By which route it attached, or why it did not.",
    }
    /// Names a thread. A later name replaces an earlier one, but not one of higher rank.
    5 ThreadName {
        tid: Tid = "The thread.",
        name: TextId = "Its name.",
        given: bool = "Whether the program gave the name, which outranks the operating system's.",
    }
    /// Describes executable memory that is mapped from a file, by which code addresses are named.
    6 Mapping {
        start: u64 = "The first address.",
        end: u64 = "The address after the last.",
        file_offset: u64 = "The offset in the file of the first address.",
        path: TextId = "The file's path.",
    }
    /// Describes an HSA agent: a CPU or a GPU.
    7 Agent {
        index: u64 = "The number by which records refer to the agent.",
        handle: u64 = "Its `hsa_agent_t`.",
        is_gpu: bool = "Whether it is a GPU.",
        node: u64 = "The number of its node in the kernel driver's topology.",
        name: TextId = "Its name, which for a GPU is the architecture.",
        product: TextId = "The name that it is sold under.",
        compute_units: u64 = "The number of its compute units.",
    }
    /// Gives the name that the program chose for an agent, a device or a stream.
    8 Label {
        subject: u64 = "What is named: [`Label::HSA_AGENT`] or one of its siblings.",
        handle: u64 = "The runtime's handle for it.",
        name: TextId = "The name.",
    }
    /// Says that a code object was loaded on an agent.
    9 CodeObject {
        id: u64 = "The number by which kernel symbols refer to the code object.",
        agent: u64 = "The index of the [`Agent`].",
        uri: TextId = "The file or the memory that it came from.",
        load_base: u64 = "The address at which it was loaded.",
        load_size: u64 = "Its size there.",
        loaded: Ticks = "When it was loaded.",
    }
    /// Says that a code object was unloaded.
    10 CodeObjectUnload {
        id: u64 = "The ID of the [`CodeObject`].",
        unloaded: Ticks = "When it was unloaded.",
    }
    /// Describes a kernel of a code object.
    11 KernelSymbol {
        id: u64 = "The number by which dispatches refer to the kernel.",
        code_object: u64 = "The ID of its [`CodeObject`].",
        name: TextId = "Its symbol, not demangled.",
        kernel_object: u64 = "The address that a dispatch packet has for it.",
        kernarg_bytes: u64 = "The size of its arguments.",
        lds_bytes: u64 = "Its static group segment.",
        scratch_bytes: u64 = "Its static private segment.",
        kernarg_alignment: u64 = "The alignment of its arguments.",
        entry_offset: u64 = "How far its code is from its kernel object, as a signed number.",
        host_function: u64 = "The address by which the program launches it through HIP, or zero.",
        host_modules: u64 = "HIP's handle for the modules in which that function is registered.",
    }
    /// Describes an operation that the trace's metadata lacks.
    12 Described {
        json: TextId = "The [`Operation`](crate::Operation), as JSON.",
    }
    /// Gives a HIP stream its number.
    13 Stream {
        number: u64 = "The number by which GPU work refers to the stream.",
        handle: u64 = "Its `hipStream_t`, which a later stream may have again.",
        numbered: Ticks = "When it got its number, at its creation or its first use.",
        owner: Tid = "The thread whose own stream it is, or zero if it is the whole process's.",
    }
    /// Identifies the version of the file that a [`Mapping`] has.
    14 MappedFile {
        mapping_end: u64 = "The end of the mapping.",
        build_id: TextId = "The file's build ID in hexadecimal, if it has one.",
        size: u64 = "Without a build ID, the size from [`MappedFile::stamp`].",
        modified: u64 = "Without a build ID, the time from [`MappedFile::stamp`].",
    }
    /// Gives the kernel driver's properties of an agent.
    15 AgentProperties {
        index: u64 = "The index of the [`Agent`].",
        lines: TextId = "One line for each property, with a name, a blank and a value.",
    }
    /// Gives the registers that a kernel uses. It follows the [`KernelSymbol`].
    16 KernelRegisters {
        id: u64 = "The kernel's ID.",
        scalar: u64 = "The number of scalar registers.",
        vector: u64 = "The number of vector registers.",
        accumulation: u64 = "The number of accumulation registers.",
    }
    /// Gives one line of the description of the counters that one pass collects on one GPU.
    17 CounterGroup {
        id: u64 = "The number by which [`Counts`] refer to the group, from 1.",
        agent: u64 = "The index of the [`Agent`].",
        index: u64 = "The line's number, from 0.",
        line: TextId = "The line, as `rocprof_counters::Group` writes it.",
    }
    /// Says whether the trace should have every kernel. A later one replaces it.
    19 Coverage {
        is_unfiltered: bool = "Whether no filter or pause has left out a kernel or a capture.",
    }
    /// Stands for the finished records of one site that the trace has not kept.
    20 Total {
        op: u64 = "The records' operation.",
        variant: u64 = "Their variant.",
        site: u64 = "Their first argument, or zero if sites are not kept apart.",
        count: u64 = "The number of finished records.",
        sum: u64 = "The sum of their durations, in the records' own unit.",
        max: u64 = "The longest of their durations.",
        unfinished: u64 = "The number of records that have no end.",
    }
    /// Gives the waits of one cause so far. A later one replaces it.
    21 Waited {
        cause: u64 = "The number of the [`Wait`](crate::Wait).",
        count: u64 = "The number of waits.",
        nanos: u64 = "The sum of their durations.",
        longest_nanos: u64 = "The duration of the longest.",
    }
    /// Ends the trace of a process that did not close it from `exit`.
    22 Ended {
        how: u64 = "How the process ended, as `rocprof_trace::Ending` encodes it.",
        is_partial: bool = "Whether some rings were in memory that was lost with the process.",
        heartbeat_ticks: Ticks = "The fast clock when the process last showed that it ran, or zero.",
        heartbeat_nanos: Nanos = "`CLOCK_BOOTTIME` at that moment, or zero.",
        reaped: Nanos = "When its parent learnt that a signal had ended it, or zero.",
    }
    /// Sums the finished records of one site over the whole run, whether the trace keeps them or not.
    23 RunTotal {
        op: u64 = "The records' operation.",
        variant: u64 = "Their variant.",
        site: u64 = "Their first argument, or zero if sites are not kept apart.",
        count: u64 = "The number of finished records.",
        sum: u64 = "The sum of their durations, in the records' own unit.",
        max: u64 = "The longest of their durations.",
        unfinished: u64 = "The number of records that have no end.",
    }
    /// Gives the source of the call that returns to a place in a program or library.
    24 SourceLine {
        binary: u64 = "The program or library, as [`MappedFile::identity`] or a stack gives it.",
        offset: u64 = "The offset of the return address in that file.",
        function: TextId = "The demangled name of the function, if it is known.",
        file: TextId = "The path of the source file, if it is known.",
        line: u64 = "The line in the source file.",
        depth: u64 = "For a stack's frame with debug info, 1 and up from the outermost inlined call.",
    }
    /// Says that a graph has captured a launch, so that its stack may be referred to at any time.
    26 CapturedStack {
        stack: StackId = "The stack of the launch.",
    }
    /// Describes a path of ranges that were open when a graph's kernels were captured.
    27 CapturedPath {
        id: u64 = "The path's ID, or zero for the path of no ranges.",
        parent: u64 = "The ID of the path without its innermost range.",
        name: TextId = "The name of its innermost range.",
        graph: u64 = "The graph whose kernels have this path from `node` on, or zero.",
        node: u64 = "A place in that graph. Zero stands for what all its kernels have in common.",
    }
    /// Says when the library began to collect, and what the settings leave out. A trace that has
    /// this definition also has each [`Pause`].
    30:1 Collection {
        since: Nanos = "When the library was loaded, or zero in a forked child.",
        filters_kernels: bool = "Whether kernels are chosen by their name or their number.",
        has_kernels: bool = "Whether kernels are traced.",
        has_copies: bool = "Whether all copies to, from and within a GPU are traced.",
        has_regions: bool = "Whether OpenMP's parallel regions are traced.",
    }
    /// Gives a time in which some or all threads were not traced. It replaces one with its start.
    30:2 Pause {
        start: Nanos = "When collection stopped.",
        end: Nanos = "When it went on, or zero if it has not yet.",
    }
    /// Says that the process is a member of an MPI or RCCL communicator.
    30:3 Communicator {
        id: u64 = "The number by which records refer to it, which is the same on all its ranks.",
        rank: u64 = "The process's rank in it. A process with several GPUs may have several.",
        size: u64 = "Its number of ranks.",
        is_rccl: bool = "Whether it is RCCL's, and not MPI's.",
        name: TextId = "Its name, such as `MPI_COMM_WORLD`, if it has one.",
    }
    /// Gives the process's place in its job, as MPI reports it.
    30:4 WorldRank {
        rank: u64 = "Its rank in `MPI_COMM_WORLD`.",
        size: u64 = "The number of ranks there.",
    }
    /// Gives one of the process's latest collectives, or an RCCL operation that has not finished.
    /// A series of these replaces the series before it, and begins with one that has no operation.
    30:5 LatestCommunication {
        operation: CommunicationOp = "What the call does.",
        is_in_flight: bool = "Whether it stands for an unfinished kernel, and not for a call.",
        communicator: u64 = "The ID of the [`Communicator`].",
        sequence: u64 = "Its sequence number.",
        bytes: u64 = "Its size.",
        rank: u32 = "The caller's rank in the communicator.",
        size: u32 = "The communicator's number of ranks.",
        sizes_vary: bool = "Whether the ranks may rightly give different sizes.",
        peer: i32 = "The other rank or the root, or -1.",
        dispatch_id: u64 = "The `dispatch_id` of RCCL's kernel, or zero.",
        ticks: Ticks = "When the call was made.",
        function: u16 = "The operation of the record that told of it.",
    }
}

impl Mapping {
    /// Returns the offset in the file of an address within this mapping.
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.file_offset)
    }
}

impl MappedFile {
    /// Returns a number that is equal for one build of a file in every process. `path` is that of
    /// the file's mapping.
    pub fn identity(&self, path: TextId) -> u64 {
        match self.build_id {
            TextId::NONE => {
                TextId::of([path.0, self.size, self.modified].map(u64::to_le_bytes).as_flattened())
                    .0
            }
            build_id => build_id.0,
        }
    }

    /// Returns a file's size, and the nanoseconds of `CLOCK_REALTIME` at its last change.
    pub fn stamp(file: &Metadata) -> [u64; 2] {
        let modified = file.mtime().wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec());
        [file.size(), modified as u64]
    }
}

impl Stream {
    /// The handle `hipStreamPerThread`, which has an owner.
    pub const PER_THREAD: u64 = 2;
}

impl Label {
    /// The subject of a label whose handle is an `hsa_agent_t`.
    pub const HSA_AGENT: u64 = 0;
    /// The subject of a label whose handle is a HIP device's number.
    pub const HIP_DEVICE: u64 = 1;
    /// The subject of a label whose handle is a `hipStream_t`.
    pub const HIP_STREAM: u64 = 2;
}

impl Clocks {
    /// Returns the readings that convert ticks to `CLOCK_BOOTTIME`.
    pub fn anchor(&self) -> Anchor {
        Anchor { ticks: self.ticks, nanos: self.boottime }
    }
}

/// Returns the words that come before the arguments of a definition.
pub fn fixed_words(op: Op, args: usize) -> [u64; ARGS] {
    [Header::new(op, ContextSet::ALL, args).0, 0, 0, 0, 0, 0]
}

impl Definition {
    /// Appends the definition to `words`, as a record.
    pub fn append_to(self, words: &mut Vec<u64>) {
        self.encode(|op, args| words.extend(fixed_words(op, args.len()).iter().chain(args)));
    }
}

/// Defines the content behind a [`TextId`]. Its arguments are the ID, a word with the length and
/// the flags, and the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text<'a> {
    /// The ID by which other records refer to the text.
    pub id: TextId,
    /// Where the text comes from.
    pub role: TextRole,
    /// Whether the original was longer than `bytes`.
    pub is_cut: bool,
    /// The content, which need not be UTF-8.
    pub bytes: &'a [u8],
}

impl<'a> Text<'a> {
    const CUT: u64 = 1 << 32;
    const ROLE_SHIFT: u32 = 33;

    /// Cuts `text` to the length that its role allows. The ID covers one byte more, so that a text
    /// that was cut differs from one that ends there.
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

    /// Returns the length of the record.
    pub fn word_count(&self) -> usize {
        ARGS + 2 + self.bytes.len().div_ceil(8)
    }

    /// Returns the words of the record.
    pub fn words(&self) -> impl Iterator<Item = u64> + use<'a> {
        let facts = self.bytes.len() as u64
            | if self.is_cut { Self::CUT } else { 0 }
            | (self.role as u64) << Self::ROLE_SHIFT;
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

    /// Returns the text that the record defines, if it defines one.
    #[inline]
    pub fn decode(record: &Record<'a>) -> Option<Self> {
        let (&[id, facts], content) =
            record.args().split_first_chunk().filter(|_| record.op() == TEXT)?;
        // SAFETY: words are initialized bytes, and bytes need no alignment.
        let (_, bytes, _) = unsafe { content.align_to::<u8>() };
        Some(Self {
            id: TextId(id),
            role: match facts >> Self::ROLE_SHIFT & 3 {
                0 => TextRole::Message,
                2 => TextRole::Stack,
                _ => TextRole::Symbol,
            },
            is_cut: facts & Self::CUT != 0,
            bytes: bytes.get(..facts as u32 as usize)?,
        })
    }
}

/// Holds a part of a dispatch's raw counter values. The parts come in order, just before the
/// kernel's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts<'a> {
    /// The number of the dispatch that was counted.
    pub dispatch_id: u64,
    /// The ID of a [`CounterGroup`].
    pub group: u64,
    /// The index of the first of `values` among the group's.
    pub first: u64,
    /// The raw values.
    pub values: &'a [u64],
}

impl<'a> Counts<'a> {
    /// The most values in one part, which must fit in half of the smallest ring.
    pub const MAX_VALUES: usize = 1024;

    /// Splits the values into parts. There is at least one part, even with no values.
    pub fn parts(dispatch_id: u64, group: u64, all: &'a [u64]) -> impl Iterator<Item = Self> {
        (0..all.len().max(1)).step_by(Self::MAX_VALUES).map(move |first| {
            let values = &all[first..all.len().min(first + Self::MAX_VALUES)];
            Self { dispatch_id, group, first: first as u64, values }
        })
    }

    /// Returns the length of all the records that hold that many values.
    pub fn words_for(values: usize) -> usize {
        values + values.div_ceil(Self::MAX_VALUES).max(1) * (ARGS + 3)
    }

    /// Returns the length of the record.
    pub fn word_count(&self) -> usize {
        Self::words_for(self.values.len())
    }

    /// Returns the words of the record.
    pub fn words(&self) -> impl Iterator<Item = u64> + use<'a> {
        fixed_words(COUNTS, self.word_count() - ARGS)
            .into_iter()
            .chain([self.dispatch_id, self.group, self.first])
            .chain(self.values.iter().copied())
    }

    /// Returns the values that the record holds, if it holds any.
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
