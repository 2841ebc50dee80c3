//! Text is stored once and named by a hash of its content, the same in every thread and process.

use xxhash_rust::xxh3::xxh3_64;

/// Refers to a text by a hash of its content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TextId(pub u64);

impl TextId {
    /// Stands for no text.
    pub const NONE: Self = Self(0);

    /// Returns the ID of a text, which is never [`TextId::NONE`].
    pub fn of(text: &[u8]) -> Self {
        Self(xxh3_64(text) | 1)
    }
}

/// Says where a text comes from, which decides how much of it is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextRole {
    /// A text that the program passed, such as a marker's. There can be any number of these.
    Message = 0,
    /// The name of a kernel, an agent or a file. The program's code or the machine bounds their
    /// number.
    Symbol = 1,
    /// The frames of a [stack](crate::stack). There can be any number of these.
    Stack = 2,
}

impl TextRole {
    /// Returns the length beyond which a text is cut.
    pub const fn max_bytes(self) -> usize {
        match self {
            Self::Message => 4096,
            Self::Symbol => 30_000,
            Self::Stack => 16_000,
        }
    }
}
