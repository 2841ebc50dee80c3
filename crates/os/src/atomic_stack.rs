//! A lock-free stack of memory blocks, which may be used in a signal handler and in a forked child.

use std::ptr::{NonNull, with_exposed_provenance_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};

/// An address has 47 bits, of which the low 4 are zero. That leaves 21 to count the changes.
const ALIGNMENT_BITS: u32 = 4;
const COUNT_BITS: u32 = 21;

/// Forms the start of a block. While the block is on a stack, it holds the address of the one
/// below.
#[derive(Default)]
#[repr(transparent)]
pub struct Link(AtomicU64);

/// A stack of blocks that begin with a [`Link`].
///
/// Its one word holds the top block and a count of changes. The count keeps a pop from succeeding
/// when its block has been popped and pushed again meanwhile.
#[derive(Default)]
pub struct AtomicStack(AtomicU64);

fn address_in(word: u64) -> u64 {
    word >> COUNT_BITS << ALIGNMENT_BITS
}

fn block_in(word: u64) -> Option<NonNull<Link>> {
    NonNull::new(with_exposed_provenance_mut(address_in(word) as usize))
}

fn successor(word: u64, top: u64) -> u64 {
    top >> ALIGNMENT_BITS << COUNT_BITS | word.wrapping_add(1) & ((1 << COUNT_BITS) - 1)
}

impl AtomicStack {
    /// Returns an empty stack.
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Puts a block on top.
    ///
    /// # Safety
    /// The caller owns the block. It is aligned to 16 bytes, and its memory is never unmapped.
    pub unsafe fn push(&self, block: NonNull<Link>) {
        let _ = self.0.fetch_update(AcqRel, Relaxed, |word| {
            // SAFETY: the caller's promise.
            unsafe { block.as_ref() }.0.store(address_in(word), Relaxed);
            Some(successor(word, block.as_ptr().expose_provenance() as u64))
        });
    }

    /// Gives the top block to the caller.
    pub fn pop(&self) -> Option<NonNull<Link>> {
        let without_top = |word| {
            // SAFETY: a block that was pushed stays mapped. If another thread has taken it, the
            // link is stale, and the exchange fails.
            Some(successor(word, unsafe { block_in(word)?.as_ref() }.0.load(Relaxed)))
        };
        self.0.fetch_update(AcqRel, Acquire, without_top).ok().and_then(block_in)
    }

    /// Returns what `read` finds in the top block. It reads again if the stack changed meanwhile.
    #[inline(always)]
    pub fn peek<R>(&self, read: impl Fn(NonNull<Link>) -> R) -> Option<R> {
        loop {
            let word = self.0.load(Acquire);
            let found = read(block_in(word)?);
            fence(Acquire);
            if self.0.load(Relaxed) == word {
                return Some(found);
            }
        }
    }
}
