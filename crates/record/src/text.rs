//! Text is stored once and named by a hash of its content, the same in every thread and process.

use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TextId(pub u64);

impl TextId {
    pub const NONE: Self = Self(0);

    pub fn of(text: &[u8]) -> Self {
        Self(xxh3_64(text) | 1)
    }
}

/// Where a text comes from, which decides how much of it is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextRole {
    /// The program's own words, of which there can be any number.
    Message = 0,
    /// A name that the program's code or the machine bounds: a kernel, an agent, a file.
    Symbol = 1,
}

impl TextRole {
    /// Longer text is cut, and flagged as such.
    pub const fn max_bytes(self) -> usize {
        match self {
            Self::Message => 4096,
            Self::Symbol => 30_000,
        }
    }
}
