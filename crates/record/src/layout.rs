//! Gives the meaning of each word of a record, and views that read records in place.

use crate::{ContextSet, Op};

/// The index of the [`Header`]. A header is never zero, so zero marks padding in a ring and a free
/// slot.
pub const HEADER: usize = 0;
/// The index of the word with the thread's ID in its low half, and [`Record::balance`] in its high
/// half.
pub const ORIGIN: usize = 1;
/// The index of the correlation ID.
pub const ID: usize = 2;
/// The index of the correlation ID of the call or scope around the event.
pub const ANCESTOR: usize = 3;
/// The index of the start time.
pub const START: usize = 4;
/// The index of the end time. It equals the start for an instant, and is zero if the work never
/// ended.
pub const END: usize = 5;
/// The index of the first argument. That argument identifies the event's *site*, such as its name
/// or its code address, so it repeats from event to event.
pub const ARGS: usize = 6;

/// The size of the slot that holds a record from its beginning to its end. The live file stores
/// this size, so it can grow with no new format version.
pub const SLOT_WORDS: usize = 24;
/// The most arguments with which a record can be opened in a slot. The last word is the source's.
pub const MAX_ARGS: usize = SLOT_WORDS - ARGS - 1;
/// The most arguments that an event of this release ends with. The stored format allows more.
pub const MAX_STORED_ARGS: usize = 17;

/// The arguments that all GPU work has. The stored format fixes their indices.
pub mod gpu {
    use crate::{CopyArgs, KernelArgs};

    /// The work's number in its process, from 1. One call's work all has the same correlation ID.
    pub const SERIAL: usize = 1;
    /// The ticks at the launch.
    pub const LAUNCHED: usize = 2;

    /// The start of work that has finished, but for which the GPU wrote no times. Its end is zero.
    /// Work that never finished has zero for both.
    pub const UNTIMED_START: u64 = 1;

    const _: () = {
        assert!(KernelArgs::arg_of("dispatch_id") == SERIAL);
        assert!(CopyArgs::arg_of("copy_id") == SERIAL);
        assert!(KernelArgs::arg_of("launched") == LAUNCHED);
        assert!(CopyArgs::arg_of("launched") == LAUNCHED);
    };
}

/// Ties a call or a scope to the work that it caused. It is unique within a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CorrelationId(pub u64);

impl CorrelationId {
    /// Stands for no ID.
    pub const NONE: Self = Self(0);
}

/// Identifies a thread, by the result of `gettid`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tid(pub u32);

/// Holds the values that one context attaches to a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct ClientData {
    /// The external correlation ID.
    pub external: u64,
    /// The user data of the context's callbacks, which lasts from the beginning of the work to its
    /// end.
    pub user_data: u64,
}

impl ClientData {
    /// The size of one context's client data in a record.
    pub const WORDS: usize = 2;
}

/// Returns what to add to the [`ORIGIN`] word to change the record's balance by that much.
#[inline(always)]
pub const fn balance_bits(balance: i32) -> u64 {
    (balance as u64) << 32
}

/// Holds the first word of a record. From the low bits up, it has the contexts (32 bits), the
/// operation (11), whether there is client data (1), the variant (8), and the record's length in
/// words (12).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header(pub u64);

impl Header {
    const OP_SHIFT: u32 = 32;
    const HAS_CLIENT_DATA: u64 = 1 << 43;
    const VARIANT_SHIFT: u32 = 44;
    const WORDS_SHIFT: u32 = 52;
    /// The number of operations that a header can tell apart.
    pub const MAX_OPS: usize = 1 << 11;
    /// The length of the longest record.
    pub const MAX_WORDS: usize = (1 << 12) - 1;

    /// Returns the header of a record with that many arguments, no client data, and variant zero.
    #[inline(always)]
    pub const fn new(op: Op, contexts: ContextSet, args: usize) -> Self {
        let words = (ARGS + args) as u64;
        Self(contexts.0 as u64 | (op.0 as u64) << Self::OP_SHIFT | words << Self::WORDS_SHIFT)
    }

    /// Replaces the variant.
    #[inline(always)]
    pub const fn with_variant(self, variant: u8) -> Self {
        Self(self.0 & !(0xff << Self::VARIANT_SHIFT) | (variant as u64) << Self::VARIANT_SHIFT)
    }

    /// Replaces the number of arguments of a record that has no client data.
    #[inline(always)]
    pub const fn with_args(self, count: usize) -> Self {
        Self(self.0 & ((1 << Self::WORDS_SHIFT) - 1) | ((ARGS + count) as u64) << Self::WORDS_SHIFT)
    }

    /// Adds that many arguments to the record's length.
    #[inline(always)]
    pub const fn with_more_args(self, count: usize) -> Self {
        Self(self.0 + ((count as u64) << Self::WORDS_SHIFT))
    }

    /// Marks the record as ending with [`ClientData`] for each of its contexts, lowest first.
    pub const fn with_client_data(self) -> Self {
        let marked = Self(self.0 | Self::HAS_CLIENT_DATA);
        Self(marked.0 + ((marked.client_data_words() as u64) << Self::WORDS_SHIFT))
    }

    /// Returns the contexts that are to receive the record.
    #[inline(always)]
    pub const fn contexts(self) -> ContextSet {
        ContextSet(self.0 as u32)
    }

    /// Returns the operation.
    #[inline(always)]
    pub const fn op(self) -> Op {
        Op((self.0 >> Self::OP_SHIFT) as u16 % Self::MAX_OPS as u16)
    }

    /// Returns the operation's subtype, such as the kind of an OpenMP barrier.
    #[inline(always)]
    pub const fn variant(self) -> u8 {
        (self.0 >> Self::VARIANT_SHIFT) as u8
    }

    /// Returns the length of the whole record.
    #[inline(always)]
    pub const fn words(self) -> usize {
        (self.0 >> Self::WORDS_SHIFT) as usize
    }

    /// Returns whether the record ends with [`ClientData`].
    #[inline(always)]
    pub const fn has_client_data(self) -> bool {
        self.0 & Self::HAS_CLIENT_DATA != 0
    }

    #[inline(always)]
    const fn client_data_words(self) -> usize {
        if self.has_client_data() { ClientData::WORDS * self.contexts().len() } else { 0 }
    }
}

/// Reads one record in place.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    fixed: &'a [u64; ARGS],
    args: &'a [u64],
    client_data: &'a [u64],
}

impl<'a> Record<'a> {
    /// Returns the record that `words` begin with and the words after it, or `None` if they begin
    /// with no whole record.
    #[inline(always)]
    pub fn split_first(words: &'a [u64]) -> Option<(Self, &'a [u64])> {
        let header = Header(*words.first()?);
        let (record, rest) = words.split_at_checked(header.words())?;
        let (fixed, tail) = record.split_first_chunk()?;
        let (args, client_data) =
            tail.split_at(tail.len().checked_sub(header.client_data_words())?);
        Some((Self { fixed, args, client_data }, rest))
    }

    /// Returns a view of a record whose arguments are apart from its first words.
    #[inline(always)]
    pub fn from_parts(fixed: &'a [u64; ARGS], args: &'a [u64]) -> Self {
        Self { fixed, args, client_data: &[] }
    }

    /// Returns a view of the record with other arguments.
    #[inline(always)]
    pub fn with_args(self, args: &'a [u64]) -> Self {
        Self { args, ..self }
    }

    /// Returns the header.
    #[inline(always)]
    pub fn header(&self) -> Header {
        Header(self.fixed[HEADER])
    }

    /// Returns the operation.
    #[inline(always)]
    pub fn op(&self) -> Op {
        self.header().op()
    }

    /// Returns the thread that made the call or launched the work.
    #[inline(always)]
    pub fn tid(&self) -> Tid {
        Tid(self.fixed[ORIGIN] as u32)
    }

    /// Returns the record's change to the reference count of its correlation ID. A call adds one
    /// for each kernel or copy that it launched, and the record of that work subtracts one. The ID
    /// retires when the sum is zero.
    #[inline(always)]
    pub fn balance(&self) -> i32 {
        (self.fixed[ORIGIN] >> 32) as i32
    }

    /// Returns the correlation ID.
    #[inline(always)]
    pub fn id(&self) -> CorrelationId {
        CorrelationId(self.fixed[ID])
    }

    /// Returns the correlation ID of the call or scope around the event.
    #[inline(always)]
    pub fn ancestor(&self) -> CorrelationId {
        CorrelationId(self.fixed[ANCESTOR])
    }

    /// Returns the start time: nanoseconds for GPU work, and ticks for all else.
    #[inline(always)]
    pub fn start(&self) -> u64 {
        self.fixed[START]
    }

    /// Returns the end time, in the unit of [`Record::start`], or zero if the work never ended.
    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.fixed[END]
    }

    /// Returns the arguments, without the client data.
    #[inline(always)]
    pub fn args(&self) -> &'a [u64] {
        self.args
    }

    /// Returns one argument, or zero if the record has no such argument.
    #[inline(always)]
    pub fn arg(&self, index: usize) -> u64 {
        self.args.get(index).copied().unwrap_or(0)
    }

    /// Returns what that context has attached, or zeros if the record has no client data.
    #[inline(always)]
    pub fn client_data(&self, context: usize) -> ClientData {
        if self.client_data.is_empty() {
            return ClientData::default();
        }
        let mut by_context = self.header().contexts().indices().zip(self.client_data.as_chunks().0);
        let [external, user_data] =
            by_context.find(|pair| pair.0 == context).map_or([0; 2], |pair| *pair.1);
        ClientData { external, user_data }
    }

    /// Appends the record, less its client data, to `words`.
    pub fn append_to(&self, words: &mut Vec<u64>) {
        let header = self.header();
        let plain = Header::new(header.op(), header.contexts(), self.args.len());
        words.push(plain.with_variant(header.variant()).0);
        words.extend_from_slice(&self.fixed[HEADER + 1..]);
        words.extend_from_slice(self.args);
    }
}

/// Iterates over the records in a run of words, up to the padding or the first malformed record.
#[derive(Clone)]
pub struct Records<'a>(pub &'a [u64]);

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        let (record, rest) = Record::split_first(self.0)?;
        self.0 = rest;
        Some(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_context_finds_its_own_client_data() {
        let header =
            Header::new(Op::MARK, ContextSet(0b10010), 1).with_variant(7).with_client_data();
        let words = [header.0, 5 | balance_bits(-1), 11, 10, 100, 200, 42, 71, 72, 74, 75, 0, 0];
        let records: Vec<_> = Records(&words).collect();
        let [record] = records[..] else { panic!("{records:?}") };
        assert_eq!((record.op(), record.header().variant()), (Op::MARK, 7));
        assert_eq!((record.tid(), record.balance(), record.args()), (Tid(5), -1, &[42][..]));
        assert_eq!([0, 1, 4].map(|context| record.client_data(context).external), [0, 71, 74]);
        assert_eq!(record.client_data(4).user_data, 75);
    }

    #[test]
    fn a_malformed_header_ends_the_run() {
        let too_long = Header::new(Op::MARK, ContextSet(1), 9).0;
        let too_short = 1 << 52;
        for header in [too_long, too_short] {
            assert_eq!(Records(&[header, 0, 0, 0, 0, 0, 0]).count(), 0);
        }
    }
}
