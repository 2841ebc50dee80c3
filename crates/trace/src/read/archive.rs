//! Finds any message of a trace that has more of them than memory should hold.
//!
//! The texts stay where they are. Their places go to a temporary file, in buckets by ID, and a
//! bucket is sorted only when something is looked for in it. Few ever are: see [`super::recent`].

use super::Error;
use crate::Texts;
use crate::format::{as_bytes, to_words};
use crate::texts::readable;
use rocprof_record::definition::Text;
use rocprof_record::{Header, Record, TextId, TextRole};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const MESSAGE_BYTES_IN_MEMORY: usize = 16 << 20;
const BUCKETS: usize = 256;
const PAGE_ENTRIES: usize = 512;
const PAGE_BYTES: usize = PAGE_ENTRIES * size_of::<Entry>();
/// A thread stores a text again when it has forgotten it. This many are remembered here.
const LATELY_NOTED: usize = 1 << 14;
/// Of a place, for the offset. The file's number is above them.
const OFFSET_BITS: u32 = 44;

/// An ID and a place. Zeros fill a page.
type Entry = [u64; 2];

#[derive(Default)]
struct Bucket {
    unwritten: Vec<Entry>,
    /// Where each is in the index, and once they are sorted, its first ID.
    pages: Vec<(u64, u64)>,
    is_sorted: bool,
}

struct Archive {
    files: Vec<PathBuf>,
    /// The one that was read last, by number.
    open: Option<(usize, File)>,
    index: File,
    pages: u64,
    buckets: Vec<Bucket>,
    lately_noted: Vec<u64>,
}

/// Collects the texts of the processes that are being opened.
pub(super) struct Gathering {
    pub(super) texts: Texts,
    /// The last is the one being read.
    files: Vec<PathBuf>,
    archive: Option<io::Result<Archive>>,
}

impl Gathering {
    pub(super) fn new() -> Self {
        let texts = Texts::with_message_limit(MESSAGE_BYTES_IN_MEMORY);
        Self { texts, files: Vec::new(), archive: None }
    }

    pub(super) fn begin_file(&mut self, file: &Path) {
        self.files.push(file.to_owned());
    }

    /// For a text whose record is at `offset` in the present file.
    #[inline]
    pub(super) fn add(&mut self, text: Text, offset: u64) {
        let place = (self.files.len() as u64 - 1) << OFFSET_BITS | offset;
        if !self.texts.add(text)
            && let Ok(archive) = self.archive.get_or_insert_with(Archive::new)
            && let Err(error) = archive.note(text.id, place)
        {
            self.archive = Some(Err(error));
        }
    }

    /// For one that had not reached its file.
    pub(super) fn keep(&mut self, text: Text) {
        self.texts.add(Text { role: TextRole::Symbol, ..text });
    }

    pub(super) fn finish(mut self) -> Result<Texts, Error> {
        if let Some(archive) = self.archive.transpose().map_err(Error::NoScratchSpace)? {
            let archive = Mutex::new(Archive { files: self.files, ..archive });
            self.texts.fetch = Some(Box::new(move |id| archive.lock().ok()?.fetch(id)));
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

impl Archive {
    fn new() -> io::Result<Self> {
        Ok(Self {
            files: Vec::new(),
            open: None,
            index: tempfile::tempfile()?,
            pages: 0,
            buckets: (0..BUCKETS).map(|_| Bucket::default()).collect(),
            lately_noted: vec![0; LATELY_NOTED],
        })
    }

    #[inline]
    fn note(&mut self, id: TextId, place: u64) -> io::Result<()> {
        let lately = &mut self.lately_noted[(id.0 >> 1) as usize % LATELY_NOTED];
        if std::mem::replace(lately, id.0) == id.0 {
            return Ok(());
        }
        let bucket = &mut self.buckets[bucket_of(id)];
        bucket.unwritten.push([id.0, place]);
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
        let place = self.buckets[bucket_of(id)].find(&self.index, id).ok()??;
        let (number, offset) = ((place >> OFFSET_BITS) as usize, place % (1 << OFFSET_BITS));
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

    /// In the pages that it has.
    fn sort(&mut self, index: &File) -> io::Result<()> {
        let (mut entries, mut distinct) = (Vec::new(), PAGE_ENTRIES);
        for (number, &(offset, _)) in (1..).zip(&self.pages) {
            entries.extend(read_page(index, offset)?);
            // Now and then, since a text may be here any number of times.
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
        let mut gathering = Gathering { texts: Texts::with_message_limit(0), ..Gathering::new() };
        // Each file has some of the other's, and each bucket gets several pages.
        for (file, numbers) in files.iter().zip([0..300_000, 200_000..500_000]) {
            let mut words = Vec::new();
            gathering.begin_file(file.path());
            for content in numbers.map(|number| format!("step {number}")) {
                let text = Text::new(content.as_bytes(), TextRole::Message);
                gathering.add(text, 8 * words.len() as u64);
                words.extend(text.words());
            }
            file.as_file().write_all(as_bytes(&words)).unwrap();
        }
        let texts = gathering.finish().unwrap();
        for content in (0..500_000).step_by(97).map(|number| format!("step {number}")) {
            assert_eq!(texts.in_memory(TextId::of(content.as_bytes())), None);
            assert_eq!(texts.get(TextId::of(content.as_bytes())), Some(&*content));
        }
        assert_eq!(texts.find(TextId::of(b"step 500000")), None);
    }
}
