//! The texts behind text IDs. An ID is a hash of the content, so processes can share one table.

use rocprof_record::definition::Text;
use rocprof_record::{TextId, TextRole};
use rustc_hash::FxHashMap;

/// About what the table spends on an entry, besides the text.
const ENTRY_BYTES: usize = 64;

pub struct Texts {
    texts: FxHashMap<TextId, Box<str>>,
    message_bytes_left: usize,
}

impl Default for Texts {
    fn default() -> Self {
        Self::with_message_limit(usize::MAX)
    }
}

impl Texts {
    /// Forgets the program's messages beyond that many bytes, but never a symbol.
    pub fn with_message_limit(bytes: usize) -> Self {
        Self { texts: FxHashMap::default(), message_bytes_left: bytes }
    }

    pub(crate) fn add(&mut self, text: Text) {
        if self.texts.contains_key(&text.id) {
            return;
        }
        if text.role == TextRole::Message {
            let Some(left) = self.message_bytes_left.checked_sub(text.bytes.len() + ENTRY_BYTES)
            else {
                return;
            };
            self.message_bytes_left = left;
        }
        let ending = if text.is_cut { "…" } else { "" };
        self.texts
            .insert(text.id, format!("{}{ending}", String::from_utf8_lossy(text.bytes)).into());
    }

    /// Bytes that are not UTF-8 read as U+FFFD, and a text that was cut ends in an ellipsis.
    pub fn get(&self, id: TextId) -> Option<&str> {
        self.texts.get(&id).map(|text| &**text)
    }
}
