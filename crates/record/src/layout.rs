//! The words of a record.

use crate::{ContextSet, Op};

/// A [`Header`]. Never zero, so zero can mean padding in a ring and "free" in a slot.
pub const HEADER: usize = 0;
/// The thread in the low half; in the high half, the record's share of its ID's balance.
pub const ORIGIN: usize = 1;
pub const ID: usize = 2;
pub const ANCESTOR: usize = 3;
pub const START: usize = 4;
/// Equal to the start for an instant; zero if the work never ended.
pub const END: usize = 5;
/// The first argument says where the record comes from (a name, a code address), so it repeats.
pub const ARGS: usize = 6;

/// An open record waits in a slot of this many words, which bounds the arguments that it begins with.
pub const SLOT_WORDS: usize = 16;
pub const MAX_ARGS: usize = SLOT_WORDS - ARGS;
/// The most that an event ends with.
pub const MAX_STORED_ARGS: usize = 15;

/// The arguments that all GPU work has, after the first.
pub mod gpu {
    /// Counts from 1 in a process. The ID does not tell apart the work of one call.
    pub const SERIAL: usize = 1;
    /// The ticks at the launch.
    pub const LAUNCHED: usize = 2;
    /// Only a kernel has it, in the low half.
    pub const KERNEL_ID: usize = 5;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CorrelationId(pub u64);

impl CorrelationId {
    pub const NONE: Self = Self(0);
}

/// A thread, as `gettid` names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tid(pub u32);

/// What one context attaches to a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Tag {
    pub external: u64,
    /// Its callbacks' own word, which lasts from the beginning of the work to its end.
    pub user_data: u64,
}

impl Tag {
    pub const WORDS: usize = 2;
}

/// What to add to the [`ORIGIN`] word to change its balance.
#[inline(always)]
pub const fn balance_bits(balance: i32) -> u64 {
    (balance as u64) << 32
}

/// From the low bits up: contexts (32), operation (11), has tags (1), variant (8) and
/// the record's length in words (12).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header(pub u64);

impl Header {
    const OP_SHIFT: u32 = 32;
    const TAGS: u64 = 1 << 43;
    const VARIANT_SHIFT: u32 = 44;
    const WORDS_SHIFT: u32 = 52;
    pub const MAX_OPS: usize = 1 << 11;
    pub const MAX_WORDS: usize = (1 << 12) - 1;

    #[inline(always)]
    pub const fn new(op: Op, contexts: ContextSet, args: usize) -> Self {
        let words = (ARGS + args) as u64;
        Self(contexts.0 as u64 | (op.0 as u64) << Self::OP_SHIFT | words << Self::WORDS_SHIFT)
    }

    #[inline(always)]
    pub const fn with_variant(self, variant: u8) -> Self {
        Self(self.0 & !(0xff << Self::VARIANT_SHIFT) | (variant as u64) << Self::VARIANT_SHIFT)
    }

    /// Adds that many arguments to the record's length.
    #[inline(always)]
    pub const fn with_args(self, count: usize) -> Self {
        Self(self.0 + ((count as u64) << Self::WORDS_SHIFT))
    }

    /// For a record that ends with a [`Tag`] for each of its contexts, lowest first.
    pub const fn with_tags(self) -> Self {
        let tagged = Self(self.0 | Self::TAGS);
        Self(tagged.0 + ((tagged.tag_words() as u64) << Self::WORDS_SHIFT))
    }

    #[inline(always)]
    pub const fn contexts(self) -> ContextSet {
        ContextSet(self.0 as u32)
    }

    #[inline(always)]
    pub const fn op(self) -> Op {
        Op((self.0 >> Self::OP_SHIFT) as u16 % Self::MAX_OPS as u16)
    }

    #[inline(always)]
    pub const fn variant(self) -> u8 {
        (self.0 >> Self::VARIANT_SHIFT) as u8
    }

    #[inline(always)]
    pub const fn words(self) -> usize {
        (self.0 >> Self::WORDS_SHIFT) as usize
    }

    #[inline(always)]
    const fn tag_words(self) -> usize {
        if self.0 & Self::TAGS == 0 { 0 } else { Tag::WORDS * self.contexts().len() }
    }
}

/// A view of one record.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    fixed: &'a [u64; ARGS],
    args: &'a [u64],
    tags: &'a [u64],
}

impl<'a> Record<'a> {
    /// The record that `words` begin with, and the words after it. `None` if there is none.
    #[inline(always)]
    pub fn split_first(words: &'a [u64]) -> Option<(Self, &'a [u64])> {
        let header = Header(*words.first()?);
        let (record, rest) = words.split_at_checked(header.words())?;
        let (fixed, tail) = record.split_first_chunk()?;
        let (args, tags) = tail.split_at(tail.len().checked_sub(header.tag_words())?);
        Some((Self { fixed, args, tags }, rest))
    }

    #[inline(always)]
    pub fn from_parts(fixed: &'a [u64; ARGS], args: &'a [u64]) -> Self {
        Self { fixed, args, tags: &[] }
    }

    #[inline(always)]
    pub fn header(&self) -> Header {
        Header(self.fixed[HEADER])
    }

    #[inline(always)]
    pub fn op(&self) -> Op {
        self.header().op()
    }

    #[inline(always)]
    pub fn tid(&self) -> Tid {
        Tid(self.fixed[ORIGIN] as u32)
    }

    /// Plus one for each piece of asynchronous work that a call started, and minus one on the
    /// record of that work. The records of an ID add up to zero.
    #[inline(always)]
    pub fn balance(&self) -> i32 {
        (self.fixed[ORIGIN] >> 32) as i32
    }

    #[inline(always)]
    pub fn id(&self) -> CorrelationId {
        CorrelationId(self.fixed[ID])
    }

    #[inline(always)]
    pub fn ancestor(&self) -> CorrelationId {
        CorrelationId(self.fixed[ANCESTOR])
    }

    /// Nanoseconds for GPU work, ticks for all else.
    #[inline(always)]
    pub fn start(&self) -> u64 {
        self.fixed[START]
    }

    /// In the unit of [`Record::start`]; zero if the work never ended.
    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.fixed[END]
    }

    #[inline(always)]
    pub fn args(&self) -> &'a [u64] {
        self.args
    }

    /// Zero if the record has no such argument.
    #[inline(always)]
    pub fn arg(&self, index: usize) -> u64 {
        self.args.get(index).copied().unwrap_or(0)
    }

    /// Zeros if the record has no tags.
    #[inline(always)]
    pub fn tag(&self, context: usize) -> Tag {
        if self.tags.is_empty() {
            return Tag::default();
        }
        let mut tags = self.header().contexts().indices().zip(self.tags.as_chunks().0);
        let [external, user_data] = tags.find(|tag| tag.0 == context).map_or([0; 2], |tag| *tag.1);
        Tag { external, user_data }
    }

    /// Appends the record, less its tags, to `words`.
    pub fn append_to(&self, words: &mut Vec<u64>) {
        let header = self.header();
        let plain = Header::new(header.op(), header.contexts(), self.args.len());
        words.push(plain.with_variant(header.variant()).0);
        words.extend_from_slice(&self.fixed[HEADER + 1..]);
        words.extend_from_slice(self.args);
    }
}

/// The records in a run of words, up to the padding or the first that is malformed.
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
    fn each_context_finds_its_own_tag() {
        let header = Header::new(Op::MARK, ContextSet(0b10010), 1).with_variant(7).with_tags();
        let words = [header.0, 5 | balance_bits(-1), 11, 10, 100, 200, 42, 71, 72, 74, 75, 0, 0];
        let records: Vec<_> = Records(&words).collect();
        let [record] = records[..] else { panic!("{records:?}") };
        assert_eq!((record.op(), record.header().variant()), (Op::MARK, 7));
        assert_eq!((record.tid(), record.balance(), record.args()), (Tid(5), -1, &[42][..]));
        assert_eq!([0, 1, 4].map(|context| record.tag(context).external), [0, 71, 74]);
        assert_eq!(record.tag(4).user_data, 75);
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
