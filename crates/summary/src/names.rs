//! What the rows of a summary are called.

use crate::Part;
use rocprof_record::TextId;

/// For the names that there was no room to keep apart.
pub const OTHER_NAMES: &str = "(other names)";

pub struct Place {
    /// What follows the operation's name.
    pub text: String,
    /// Keeps places apart that have the same text, such as files of one name in two directories.
    pub identity: u64,
}

pub trait Names {
    /// `None` if the trace lacks the symbol.
    fn kernel(&mut self, part: &Part, symbol: TextId) -> Option<String>;

    fn place(&mut self, part: &Part, address: u64) -> Place;
}

/// Symbols and offsets, as the trace has them.
pub struct AsStored;

impl Names for AsStored {
    fn kernel(&mut self, part: &Part, symbol: TextId) -> Option<String> {
        part.texts.get(symbol).map(str::to_owned)
    }

    fn place(&mut self, part: &Part, address: u64) -> Place {
        Place { text: format!("at {}", part.catalog.place(address, part.texts)), identity: 0 }
    }
}
