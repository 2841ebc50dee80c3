//! The texts behind text IDs. An ID is a hash of the content, so processes can share one table.

use rocprof_record::definition::Text;
use rocprof_record::{TextId, TextRole};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::sync::Mutex;

/// About what the table spends on an entry, besides the text.
const ENTRY_BYTES: usize = 64;

/// Gets a message that there was no room for.
pub(crate) type Fetch = Box<dyn Fn(TextId) -> Option<String> + Send + Sync>;

pub struct Texts {
    texts: FxHashMap<TextId, Box<str>>,
    message_bytes_left: usize,
    pub(crate) fetch: Option<Fetch>,
    /// Those that [`Texts::get`] has had to fetch.
    lent: Mutex<FxHashMap<TextId, Option<&'static str>>>,
}

impl Default for Texts {
    fn default() -> Self {
        Self::with_message_limit(usize::MAX)
    }
}

/// Bytes that are not UTF-8 read as U+FFFD, and a text that was cut ends in an ellipsis.
pub fn readable(text: Text) -> String {
    // The strict check is several times as quick.
    let strict = str::from_utf8(text.bytes).map(Cow::Borrowed);
    let readable = strict.unwrap_or_else(|_| String::from_utf8_lossy(text.bytes)).into_owned();
    if text.is_cut { readable + "…" } else { readable }
}

impl Texts {
    /// Has no room for the program's messages beyond that many bytes, but always for a symbol.
    pub fn with_message_limit(bytes: usize) -> Self {
        let (texts, fetch, lent) = Default::default();
        Self { texts, message_bytes_left: bytes, fetch, lent }
    }

    /// False if there is no room for it, even if it is here already.
    #[inline]
    pub(crate) fn add(&mut self, text: Text) -> bool {
        let bytes = if text.role == TextRole::Message { text.bytes.len() + ENTRY_BYTES } else { 0 };
        let Some(left) = self.message_bytes_left.checked_sub(bytes) else { return false };
        if let Entry::Vacant(entry) = self.texts.entry(text.id) {
            entry.insert(readable(text).into());
            self.message_bytes_left = left;
        }
        true
    }

    #[inline]
    pub(crate) fn in_memory(&self, id: TextId) -> Option<&str> {
        self.texts.get(&id).map(|text| &**text)
    }

    /// A message that has to be fetched from its file stays in memory from then on. To go through
    /// any number of them, use [`Texts::find`] or [`crate::Event::text`].
    pub fn get(&self, id: TextId) -> Option<&str> {
        self.in_memory(id).or_else(|| {
            let (fetch, mut lent) = (self.fetch.as_ref()?, self.lent.lock().ok()?);
            *lent.entry(id).or_insert_with(|| Some(fetch(id)?.leak()))
        })
    }

    #[inline]
    pub fn find(&self, id: TextId) -> Option<Cow<'_, str>> {
        self.in_memory(id).map(Cow::Borrowed).or_else(|| self.fetch.as_ref()?(id).map(Cow::Owned))
    }
}
