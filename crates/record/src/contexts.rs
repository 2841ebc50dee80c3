//! A record carries the set of contexts that are to receive it, so it is written only once.

use std::ops::{BitAnd, BitOr, Sub};

/// Holds a set of contexts. Each of the first 31 has a bit of its own, and the others share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContextSet(pub u32);

impl ContextSet {
    /// The empty set.
    pub const NONE: Self = Self(0);
    /// The set of all contexts.
    pub const ALL: Self = Self(u32::MAX);
    /// The number of bits.
    pub const BITS: usize = u32::BITS as usize;
    /// The bit that stands for one or more of the contexts that have none of their own.
    pub const SHARED: Self = Self::only(Self::BITS - 1);

    /// Returns the set that has only the bit with that index.
    pub const fn only(index: usize) -> Self {
        Self(1 << index)
    }

    /// Returns whether the set has no context.
    #[inline(always)]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Returns whether the two sets share a context.
    #[inline(always)]
    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Returns the number of bits in the set.
    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Returns the indices of the bits, lowest first.
    pub fn indices(self) -> impl Iterator<Item = usize> {
        let mut left = self.0;
        std::iter::from_fn(move || {
            if left == 0 {
                return None;
            }
            let index = left.trailing_zeros() as usize;
            left &= left - 1;
            Some(index)
        })
    }
}

impl BitAnd for ContextSet {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for ContextSet {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for ContextSet {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
