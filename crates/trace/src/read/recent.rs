//! The texts of the chunks that were just read, for a trace whose messages do not fit in memory.
//!
//! A text is stored shortly before its use, so nearly all are found here and not in the archive.

use super::chunks::{Chunk, Chunks};
use crate::Texts;
use crate::format::to_words;
use crate::texts::readable;
use rocprof_record::definition::Text;
use rocprof_record::{Record, TextId};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const GENERATION_WORDS: usize = 1 << 18;
const MAX_UNREAD_CHUNKS: usize = 4;
const MAX_FETCHED: usize = 1 << 10;

#[derive(Default)]
struct Generation {
    words: Vec<u64>,
    /// Where each text's record begins.
    starts: FxHashMap<TextId, usize>,
}

impl Generation {
    fn add(&mut self, definitions: &[u8]) {
        let mut start = self.words.len();
        self.words.extend(to_words(definitions));
        while let Some((record, _)) = Record::split_first(&self.words[start..]) {
            self.starts.extend(Text::decode(&record).map(|text| (text.id, start)));
            start += record.header().words();
        }
    }

    fn get(&self, id: TextId) -> Option<String> {
        let (record, _) = Record::split_first(&self.words[*self.starts.get(&id)?..])?;
        Text::decode(&record).map(readable)
    }
}

pub(super) struct Recent {
    chunks: Chunks,
    /// They are read only if a text is asked for, which a summary does not do.
    unread: VecDeque<Chunk>,
    /// The newer first.
    generations: [Generation; 2],
    /// A long range's text is asked for by all the work in it.
    fetched: FxHashMap<TextId, Option<String>>,
}

impl Recent {
    pub(super) fn new(chunks: Chunks) -> Self {
        let (unread, generations, fetched) = Default::default();
        Self { chunks, unread, generations, fetched }
    }

    /// Before its events.
    pub(super) fn note(&mut self, chunk: &Chunk) {
        if chunk.header.definition_bytes > 0 {
            self.unread.push_back(*chunk);
        }
        if self.unread.len() > MAX_UNREAD_CHUNKS {
            self.unread.pop_front();
        }
    }

    pub(super) fn find(&mut self, id: TextId, texts: &Texts) -> Option<String> {
        while let Some(chunk) = self.unread.pop_front() {
            if self.generations[0].words.len() >= GENERATION_WORDS {
                self.generations.swap(0, 1);
                self.generations[0].words.clear();
                self.generations[0].starts.clear();
            }
            self.generations[0].add(self.chunks.definitions(&chunk).unwrap_or_default());
        }
        self.generations.iter().find_map(|generation| generation.get(id)).or_else(|| {
            if self.fetched.len() == MAX_FETCHED {
                self.fetched.clear();
            }
            self.fetched.entry(id).or_insert_with(|| texts.find(id).map(String::from)).clone()
        })
    }
}
