//! Finds any message of a trace that has more of them than memory should hold.
//!
//! The texts stay in their trace files. Their locations go to a temporary file, in buckets by ID,
//! so memory stays flat however many texts there are: a map in memory would take gigabytes for 100
//! million. A bucket is sorted only when something is looked up in it, which is rare, since
//! [`super::recent`] finds most texts.

use super::Error;
use crate::Texts;
use crate::format::{as_bytes, to_words};
use crate::texts::{TextInFile, readable};
use rocprof_record::definition::Text;
use rocprof_record::{Header, Record, TextId, TextRole};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const MESSAGE_BYTES_IN_MEMORY: usize = 16 << 20;
/// The most bytes of messages and stacks for which a file is opened apart from the others.
const MESSAGE_BYTES_OF_ONE_FILE: usize = 8 << 20;
const BUCKETS: usize = 256;
const PAGE_ENTRIES: usize = 512;
const PAGE_BYTES: usize = PAGE_ENTRIES * size_of::<Entry>();
/// A thread stores a text again when it has forgotten it. This many IDs are remembered, to leave
/// out most such repeats.
const RECENT_IDS: usize = 1 << 14;
/// The bits of a location that hold the offset. The file's number is above them.
const OFFSET_BITS: u32 = 44;

/// Holds a text's ID and its location. Zeros fill the rest of a page.
type Entry = [u64; 2];

#[derive(Default)]
struct Bucket {
    unwritten: Vec<Entry>,
    /// Each page's offset in the index, and once the bucket is sorted, its first ID.
    pages: Vec<(u64, u64)>,
    is_sorted: bool,
}

struct TextIndex {
    files: Vec<PathBuf>,
    /// The trace file that was read last, with its number.
    open: Option<(usize, File)>,
    index: File,
    pages: u64,
    buckets: Vec<Bucket>,
    recent_ids: Vec<u64>,
}

/// Collects the texts of the processes that are being opened.
pub(super) struct TextCollector {
    texts: Texts,
    /// The trace files so far. The last is the one that is being read.
    files: Vec<PathBuf>,
    index: Option<io::Result<TextIndex>>,
}

/// Receives the texts of a file that is being opened.
pub(super) trait TextSink {
    fn texts(&mut self) -> &mut Texts;

    /// Adds a text whose record is at `offset` in the file.
    fn add(&mut self, text: Text, offset: u64);

    /// Adds a text that had not reached its file, and so must stay in memory.
    fn keep(&mut self, text: Text) {
        self.texts().add(Text { role: TextRole::Symbol, ..text });
    }

    /// Returns whether it has had to leave out a text, so that reading on is of no use.
    fn is_incomplete(&self) -> bool {
        false
    }
}

/// Collects the texts of one file on any thread, for a [`TextCollector`] to merge.
pub(super) struct FileTexts {
    texts: Texts,
    /// The texts that count towards the limit on memory.
    limited: Vec<TextInFile>,
    is_incomplete: bool,
}

impl FileTexts {
    pub(super) fn new() -> Self {
        let texts = Texts::with_message_limit(MESSAGE_BYTES_OF_ONE_FILE);
        Self { texts, limited: Vec::new(), is_incomplete: false }
    }
}

impl TextSink for FileTexts {
    fn texts(&mut self) -> &mut Texts {
        &mut self.texts
    }

    fn add(&mut self, text: Text, offset: u64) {
        let Text { id, role, .. } = text;
        if self.texts.in_memory(id).is_none() {
            self.is_incomplete |= !self.texts.add(text);
            self.limited.extend((role != TextRole::Symbol).then_some(TextInFile {
                id,
                role,
                offset,
            }));
        }
    }

    fn is_incomplete(&self) -> bool {
        self.is_incomplete
    }
}

impl TextSink for TextCollector {
    fn texts(&mut self) -> &mut Texts {
        &mut self.texts
    }

    #[inline]
    fn add(&mut self, text: Text, offset: u64) {
        if !self.texts.add(text) {
            self.note(text.id, offset);
        }
    }
}

impl TextCollector {
    pub(super) fn new() -> Self {
        let texts = Texts::with_message_limit(MESSAGE_BYTES_IN_MEMORY);
        Self { texts, files: Vec::new(), index: None }
    }

    pub(super) fn begin_file(&mut self, file: &Path) {
        self.files.push(file.to_owned());
    }

    /// Adds the texts of the present file.
    pub(super) fn merge(&mut self, FileTexts { texts, mut limited, .. }: FileTexts) {
        self.texts.merge(texts, &mut limited);
        limited.into_iter().for_each(|text| self.note(text.id, text.offset));
    }

    /// Notes where the present file has a text that memory has no room for.
    #[inline]
    fn note(&mut self, id: TextId, offset: u64) {
        let location = (self.files.len() as u64 - 1) << OFFSET_BITS | offset;
        if let Ok(index) = self.index.get_or_insert_with(TextIndex::new)
            && let Err(error) = index.note(id, location)
        {
            self.index = Some(Err(error));
        }
    }

    pub(super) fn finish(mut self) -> Result<Texts, Error> {
        if let Some(index) = self.index.transpose().map_err(Error::NoScratchSpace)? {
            let index = Mutex::new(TextIndex { files: self.files, ..index });
            self.texts.fetch = Some(Box::new(move |id| index.lock().ok()?.fetch(id)));
        }
        Ok(self.texts)
    }
}

fn bucket_of(id: TextId) -> usize {
    (id.0 >> 56) as usize % BUCKETS
}

fn write_page(index: &File, offset: u64, entries: &[Entry]) -> io::Result<()> {
    let mut page = [[0; 2]; PAGE_ENTRIES];
    page[..entries.len()].copy_from_slice(entries);
    index.write_all_at(as_bytes(page.as_flattened()), offset)
}

fn read_page(index: &File, offset: u64) -> io::Result<Vec<Entry>> {
    let mut bytes = [0; PAGE_BYTES];
    index.read_exact_at(&mut bytes, offset)?;
    let words: Vec<u64> = to_words(&bytes).collect();
    Ok(words.as_chunks().0.iter().copied().take_while(|entry: &Entry| entry[0] != 0).collect())
}

impl TextIndex {
    fn new() -> io::Result<Self> {
        Ok(Self {
            files: Vec::new(),
            open: None,
            index: tempfile::tempfile()?,
            pages: 0,
            buckets: (0..BUCKETS).map(|_| Bucket::default()).collect(),
            recent_ids: vec![0; RECENT_IDS],
        })
    }

    #[inline]
    fn note(&mut self, id: TextId, location: u64) -> io::Result<()> {
        let recent = &mut self.recent_ids[(id.0 >> 1) as usize % RECENT_IDS];
        if std::mem::replace(recent, id.0) == id.0 {
            return Ok(());
        }
        let bucket = &mut self.buckets[bucket_of(id)];
        bucket.unwritten.push([id.0, location]);
        if bucket.unwritten.len() == PAGE_ENTRIES {
            let offset = self.pages * PAGE_BYTES as u64;
            write_page(&self.index, offset, &bucket.unwritten)?;
            bucket.pages.push((offset, 0));
            bucket.unwritten.clear();
            self.pages += 1;
        }
        Ok(())
    }

    fn fetch(&mut self, id: TextId) -> Option<String> {
        let location = self.buckets[bucket_of(id)].find(&self.index, id).ok()??;
        let (number, offset) = ((location >> OFFSET_BITS) as usize, location % (1 << OFFSET_BITS));
        if self.open.as_ref().is_none_or(|open| open.0 != number) {
            self.open = Some((number, File::open(self.files.get(number)?).ok()?));
        }
        let read = |words: usize| {
            let mut bytes = vec![0; 8 * words];
            self.open.as_ref()?.1.read_exact_at(&mut bytes, offset).ok()?;
            Some(to_words(&bytes).collect::<Vec<u64>>())
        };
        let words = read(Header(read(1)?[0]).words())?;
        // A process that is still running may have replaced its file.
        Text::decode(&Record::split_first(&words)?.0).filter(|text| text.id == id).map(readable)
    }
}

impl Bucket {
    fn find(&mut self, index: &File, id: TextId) -> io::Result<Option<u64>> {
        if !self.is_sorted {
            self.sort(index)?;
        }
        let after = self.pages.partition_point(|&(_, first)| first <= id.0);
        let page = self.pages[..after].last().map(|&(offset, _)| read_page(index, offset));
        let page = page.transpose()?.unwrap_or_default();
        Ok(page.iter().chain(&self.unwritten).find(|entry| entry[0] == id.0).map(|entry| entry[1]))
    }

    /// Sorts the bucket's entries, and writes them back to its own pages.
    fn sort(&mut self, index: &File) -> io::Result<()> {
        let (mut entries, mut distinct) = (Vec::new(), PAGE_ENTRIES);
        for (number, &(offset, _)) in (1..).zip(&self.pages) {
            entries.extend(read_page(index, offset)?);
            // Repeats are removed along the way, since a text may be here any number of times.
            if number == self.pages.len() || entries.len() > 8 * distinct {
                entries.sort_unstable_by_key(|entry| entry[0]);
                entries.dedup_by_key(|entry| entry[0]);
                distinct = distinct.max(entries.len());
            }
        }
        self.pages.truncate(entries.len().div_ceil(PAGE_ENTRIES));
        for ((offset, first), page) in self.pages.iter_mut().zip(entries.chunks(PAGE_ENTRIES)) {
            write_page(index, *offset, page)?;
            *first = page[0][0];
        }
        self.is_sorted = true;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn every_message_is_found_though_none_is_in_memory() {
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let mut collector =
            TextCollector { texts: Texts::with_message_limit(0), ..TextCollector::new() };
        // Each file has some of the other's, and each bucket gets several pages.
        for (file, numbers) in files.iter().zip([0..300_000, 200_000..500_000]) {
            let mut words = Vec::new();
            collector.begin_file(file.path());
            for content in numbers.map(|number| format!("step {number}")) {
                let text = Text::new(content.as_bytes(), TextRole::Message);
                collector.add(text, 8 * words.len() as u64);
                words.extend(text.words());
            }
            file.as_file().write_all(as_bytes(&words)).unwrap();
        }
        let texts = collector.finish().unwrap();
        for content in (0..500_000).step_by(97).map(|number| format!("step {number}")) {
            assert_eq!(texts.in_memory(TextId::of(content.as_bytes())), None);
            assert_eq!(texts.get(TextId::of(content.as_bytes())), Some(&*content));
        }
        assert_eq!(texts.find(TextId::of(b"step 500000")), None);
    }
}
