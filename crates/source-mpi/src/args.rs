//! The [`CommunicationArgs`] of a record, kept packed, so that the hot path only copies words.

use rocprof_record::{CommunicationArgs, CommunicationOp};

pub(crate) const WORDS: usize = CommunicationArgs::WORDS;
/// The words of a record whose layout adds none. The last is the stack.
pub(crate) const RECORD_WORDS: usize = WORDS + 1;
pub(crate) const COMMUNICATOR: usize = CommunicationArgs::arg_of("communicator");
pub(crate) const SEQUENCE: usize = CommunicationArgs::arg_of("sequence");
pub(crate) const BYTES: usize = CommunicationArgs::arg_of("bytes");
/// The word with the rank, the size, the operation and the flags.
pub(crate) const RANK: usize = CommunicationArgs::arg_of("rank");
/// The word with the peer and the tag.
pub(crate) const PEER: usize = CommunicationArgs::arg_of("peer");
pub(crate) const DATATYPE: usize = CommunicationArgs::arg_of("datatype");

/// Returns the fields of a call that has no peer and no tag.
#[inline(always)]
pub(crate) fn fields(operation: CommunicationOp) -> CommunicationArgs {
    CommunicationArgs { operation, peer: -1, tag: -1, ..CommunicationArgs::default() }
}

/// Returns the number of the operation in the word [`RANK`].
#[inline(always)]
pub(crate) fn operation_in(word: u64) -> u8 {
    // A send's number is 1, so this finds the field's lowest bit.
    (word >> fields(CommunicationOp::Send).pack()[RANK].trailing_zeros()) as u8
}

/// Returns whether the operation in the word [`RANK`] is a collective.
#[inline(always)]
pub(crate) fn is_collective(word: u64) -> bool {
    operation_in(word) >= CommunicationOp::Barrier as u8
}

#[derive(Clone, Copy)]
pub(crate) struct Args(pub(crate) [u64; WORDS]);

impl Args {
    /// Returns the arguments of a call that moves no data.
    #[inline(always)]
    pub(crate) fn none() -> Self {
        Self(fields(CommunicationOp::None).pack())
    }

    #[inline(always)]
    pub(crate) fn fields(&self) -> CommunicationArgs {
        CommunicationArgs::unpack(&self.0)
    }

    /// Returns whether the call does that operation. It is faster than a look at [`Args::fields`].
    #[inline(always)]
    pub(crate) fn is(&self, operation: CommunicationOp) -> bool {
        operation_in(self.0[RANK]) == operation as u8
    }

    #[inline(always)]
    pub(crate) fn with(mut self, word: usize, value: u64) -> Self {
        self.0[word] = value;
        self
    }

    #[inline(always)]
    fn with_flags(self, nonblocking: bool, completes: bool) -> Self {
        let flags = |nonblocking, completes| {
            CommunicationArgs { nonblocking, completes, ..CommunicationArgs::default() }.pack()
                [RANK]
        };
        self.with(RANK, self.0[RANK] & !flags(true, true) | flags(nonblocking, completes))
    }

    /// Returns the arguments of the call that only starts this work.
    #[inline(always)]
    pub(crate) fn starting(self) -> Self {
        self.with_flags(true, false)
    }

    /// Returns the arguments of the call that waits for this work.
    #[inline(always)]
    pub(crate) fn completing(self) -> Self {
        self.with_flags(false, true)
    }

    /// Returns the arguments of the call that does all of this work.
    #[inline(always)]
    pub(crate) fn blocking(self) -> Self {
        self.with_flags(false, false)
    }

    /// Returns the words of a record whose layout adds none.
    #[inline(always)]
    pub(crate) fn alone(self) -> [u64; RECORD_WORDS] {
        self.followed_by([])
    }

    /// Returns the words of a record whose layout has `further` ones. Its stack is still zero.
    #[inline(always)]
    pub(crate) fn followed_by<const MORE: usize, const N: usize>(
        self,
        further: [u64; MORE],
    ) -> [u64; N] {
        const { assert!(N == RECORD_WORDS + MORE) };
        std::array::from_fn(|at| {
            if at < WORDS { self.0[at] } else { *further.get(at - WORDS).unwrap_or(&0) }
        })
    }
}
