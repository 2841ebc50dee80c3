//! Looks up texts by their ID. An ID is a hash of the content, so processes can share one table.

use crate::read::Sharing;
use rocprof_record::definition::{SourceLine, Text};
use rocprof_record::{TextId, TextRole};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::sync::{Mutex, OnceLock};

/// The approximate size of an entry, besides its text.
const ENTRY_BYTES: usize = 64;

/// The most bytes of the names that markers share. Any more are shown as other names.
const MAX_SHARED_BYTES: usize = 16 << 20;

/// Reads a message from its file, if there was no room for it in memory.
pub(crate) type Fetch = Box<dyn Fn(TextId) -> Option<String> + Send + Sync>;

/// Says where a file has a text.
pub(crate) struct TextInFile {
    pub(crate) id: TextId,
    pub(crate) role: TextRole,
    pub(crate) offset: u64,
}

/// Holds the texts of one or more processes.
pub struct Texts {
    texts: FxHashMap<TextId, Box<str>>,
    /// The IDs of the texts that are messages.
    messages: Vec<TextId>,
    message_bytes_left: usize,
    /// The stored names of code addresses, by binary, offset and depth. A job's ranks share them.
    pub(crate) source_lines: FxHashMap<[u64; 3], SourceLine>,
    pub(crate) fetch: Option<Fetch>,
    /// The messages that [`Texts::get`] has had to fetch.
    fetched: Mutex<FxHashMap<TextId, Option<&'static str>>>,
    pub(crate) sharing: OnceLock<Sharing>,
    /// The names that markers share, which no file has, and their bytes.
    shared: Mutex<(FxHashMap<TextId, &'static str>, usize)>,
}

impl Default for Texts {
    fn default() -> Self {
        Self::with_message_limit(usize::MAX)
    }
}

/// Returns a text as a string. Bytes that are not UTF-8 become U+FFFD, and a text that was cut ends
/// in an ellipsis.
pub fn readable(text: Text) -> String {
    // The strict check is several times as quick.
    let strict = str::from_utf8(text.bytes).map(Cow::Borrowed);
    let readable = strict.unwrap_or_else(|_| String::from_utf8_lossy(text.bytes)).into_owned();
    if text.is_cut { readable + "…" } else { readable }
}

impl Texts {
    /// Returns a table that keeps all symbols, and messages and stacks up to that many bytes.
    pub fn with_message_limit(bytes: usize) -> Self {
        let (texts, messages, source_lines, fetch, fetched, sharing, shared) = Default::default();
        let message_bytes_left = bytes;
        Self { texts, messages, message_bytes_left, source_lines, fetch, fetched, sharing, shared }
    }

    /// Returns what any of the processes has stored about an offset in a program or library.
    pub fn source_line(&self, binary: u64, offset: u64, depth: u64) -> Option<&SourceLine> {
        self.source_lines.get(&[binary, offset, depth])
    }

    /// Adds a text. Returns false if there is no room for it, even if the table has it already.
    #[inline]
    pub(crate) fn add(&mut self, text: Text) -> bool {
        let bytes = if text.role == TextRole::Symbol { 0 } else { text.bytes.len() + ENTRY_BYTES };
        let Some(left) = self.message_bytes_left.checked_sub(bytes) else { return false };
        if let Entry::Vacant(entry) = self.texts.entry(text.id) {
            entry.insert(readable(text).into());
            self.messages.extend((text.role == TextRole::Message).then_some(text.id));
            self.message_bytes_left = left;
        }
        true
    }

    /// Adds the texts that one file has given. `limited` has its messages and stacks in their order,
    /// and keeps those for which there is no room.
    pub(crate) fn merge(&mut self, own: Self, limited: &mut Vec<TextInFile>) {
        let Self {
            mut texts,
            source_lines,
            messages: _,
            message_bytes_left: _,
            fetch: _,
            fetched: _,
            sharing: _,
            shared: _,
        } = own;
        limited.retain(|&TextInFile { id, role, .. }| {
            let Some(text) = texts.remove(&id) else { return false };
            let Entry::Vacant(entry) = self.texts.entry(id) else { return false };
            let left = self.message_bytes_left.checked_sub(text.len() + ENTRY_BYTES);
            if let Some(left) = left {
                entry.insert(text);
                self.messages.extend((role == TextRole::Message).then_some(id));
                self.message_bytes_left = left;
            }
            left.is_none()
        });
        for (id, text) in texts {
            self.texts.entry(id).or_insert(text);
        }
        self.source_lines.extend(source_lines);
    }

    #[inline]
    pub(crate) fn in_memory(&self, id: TextId) -> Option<&str> {
        self.texts.get(&id).map(|text| &**text)
    }

    /// Returns the messages that are in memory.
    pub(crate) fn messages(&self) -> impl Iterator<Item = (TextId, &str)> {
        self.messages.iter().filter_map(|&id| Some((id, self.in_memory(id)?)))
    }

    /// Adds a name that markers share, if there is room for it.
    pub(crate) fn add_shared(&self, id: TextId, name: &str) {
        if let Ok((names, bytes)) = self.shared.lock().as_deref_mut()
            && *bytes < MAX_SHARED_BYTES
            && let Entry::Vacant(entry) = names.entry(id)
        {
            entry.insert(String::from(name).leak());
            *bytes += name.len() + ENTRY_BYTES;
        }
    }

    #[inline]
    fn in_memory_or_shared(&self, id: TextId) -> Option<&str> {
        self.in_memory(id).or_else(|| self.shared.lock().ok()?.0.get(&id).copied())
    }

    /// Returns a text. A message that has to be fetched from its file stays in memory from then on,
    /// so use [`Texts::find`] or [`crate::Event::text`] to go through any number of them.
    pub fn get(&self, id: TextId) -> Option<&str> {
        self.in_memory_or_shared(id).or_else(|| {
            let (fetch, mut fetched) = (self.fetch.as_ref()?, self.fetched.lock().ok()?);
            *fetched.entry(id).or_insert_with(|| Some(fetch(id)?.leak()))
        })
    }

    /// Returns a text, and keeps nothing that it has had to fetch.
    #[inline]
    pub fn find(&self, id: TextId) -> Option<Cow<'_, str>> {
        self.in_memory_or_shared(id)
            .map(Cow::Borrowed)
            .or_else(|| self.fetch.as_ref()?(id).map(Cow::Owned))
    }
}
