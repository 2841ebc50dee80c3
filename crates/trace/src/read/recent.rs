//! Caches the texts of the chunks that were just read, for a trace whose messages do not fit in
//! memory.
//!
//! A text is stored shortly before its use, so nearly all are found here and not through
//! [`super::text_index`].

use super::chunks::{Chunk, Chunks};
use crate::Texts;
use crate::texts::readable;
use rocprof_record::definition::Text;
use rocprof_record::{Record, TextId};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::VecDeque;

const GENERATION_WORDS: usize = 1 << 17;
const MAX_UNREAD_CHUNKS: usize = 4;
const MAX_FETCHED: usize = 1 << 10;

#[derive(Default)]
struct Generation {
    words: Vec<u64>,
    /// The index of the word after the text that was last found.
    next: usize,
    /// Where each text's record begins, for the words up to `indexed`.
    starts: FxHashMap<TextId, usize>,
    indexed: usize,
}

impl Generation {
    fn clear(&mut self) {
        self.words.clear();
        self.starts.clear();
        (self.next, self.indexed) = (0, 0);
    }

    fn text_at(&mut self, start: usize, id: TextId) -> Option<String> {
        let (record, _) = Record::split_first(self.words.get(start..)?)?;
        let text = Text::decode(&record).filter(|text| text.id == id)?;
        self.next = start + record.header().words();
        Some(readable(text))
    }

    /// Returns the text if it follows the last one found. Texts are mostly used in the order in
    /// which they were stored, and then need no index.
    fn get_next(&mut self, id: TextId) -> Option<String> {
        self.text_at(self.next, id)
    }

    fn get(&mut self, id: TextId) -> Option<String> {
        while let Some((record, _)) = Record::split_first(&self.words[self.indexed..]) {
            if let Some(text) = Text::decode(&record) {
                self.starts.insert(text.id, self.indexed);
            }
            self.indexed += record.header().words();
        }
        self.indexed = self.words.len();
        self.text_at(*self.starts.get(&id)?, id)
    }
}

pub(super) struct RecentTexts {
    chunks: Chunks,
    /// The latest chunks. Their definitions are read only if a text is asked for, which a summary
    /// does not do.
    unread: VecDeque<Chunk>,
    /// The definitions of recent chunks, with the newer generation first.
    generations: [Generation; 2],
    /// The texts that came from the index. All the work in a long range asks for that range's text.
    fetched: FxHashMap<TextId, Option<String>>,
}

impl RecentTexts {
    pub(super) fn new(chunks: Chunks) -> Self {
        let (unread, generations, fetched) = Default::default();
        Self { chunks, unread, generations, fetched }
    }

    /// Notes a chunk, before its events are visited.
    pub(super) fn note(&mut self, chunk: &Chunk) {
        if chunk.header.definition_bytes > 0 {
            self.unread.push_back(*chunk);
        }
        if self.unread.len() > MAX_UNREAD_CHUNKS {
            self.unread.pop_front();
        }
    }

    pub(super) fn find<'a>(&mut self, id: TextId, texts: &'a Texts) -> Option<Cow<'a, str>> {
        while let Some(chunk) = self.unread.pop_front() {
            if self.generations[0].words.len() >= GENERATION_WORDS {
                self.generations.swap(0, 1);
                self.generations[0].clear();
            }
            let Generation { words, next, .. } = &mut self.generations[0];
            *next = words.len();
            words.extend_from_slice(self.chunks.definitions(&chunk).unwrap_or_default());
        }
        let next = self.generations[0].get_next(id).map(Cow::Owned);
        next.or_else(|| texts.in_memory(id).map(Cow::Borrowed))
            .or_else(|| self.search(id, texts).map(Cow::Owned))
    }

    fn search(&mut self, id: TextId, texts: &Texts) -> Option<String> {
        self.generations.iter_mut().find_map(|generation| generation.get(id)).or_else(|| {
            if self.fetched.len() == MAX_FETCHED {
                self.fetched.clear();
            }
            self.fetched.entry(id).or_insert_with(|| texts.find(id).map(String::from)).clone()
        })
    }
}
