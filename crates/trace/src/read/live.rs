//! What a process has in its live file. It may still be writing there.

use crate::format::{live, to_words};
use rocprof_record::layout::{HEADER, ID, SLOT_WORDS};
use rocprof_record::{Losses, Record};
use rocprof_ring::{CONTROL_WORDS, Image};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

#[derive(Default)]
pub(super) struct Remains {
    pub(super) losses: Losses,
    pub(super) has_begun_exit: bool,
    /// Some rings or slots are in memory that died with the process.
    pub(super) is_partial: bool,
    /// The number and the memory of each ring that has unreleased words.
    rings: Vec<(u32, Vec<u64>)>,
    /// The records that were in slots, one after another.
    pub(super) open: Vec<u64>,
}

struct Reader {
    file: File,
    length: u64,
}

struct Segment {
    r#type: u64,
    offset: u64,
    words: u64,
}

impl Reader {
    fn words(&self, offset: u64, count: u64) -> Option<Vec<u64>> {
        let left = self.length.saturating_sub(offset);
        let mut bytes = vec![0; count.checked_mul(8).filter(|&bytes| bytes <= left)? as usize];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        Some(to_words(&bytes).collect())
    }

    fn segments(&self) -> impl Iterator<Item = Segment> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let (offset, header) = (next, self.words(next, 2)?);
            next = offset.checked_add(live::segment_bytes(header[1])?)?;
            Some(Segment { r#type: header[0], offset, words: header[1] })
        })
    }

    /// At most its first `words`.
    fn body(&self, segment: &Segment, words: u64) -> Option<Vec<u64>> {
        self.words(segment.offset + 8 * live::HEADER_WORDS as u64, segment.words.min(words))
    }

    /// The positions are read first, so that all that they cover is there by the second reading.
    fn ring(&self, segment: &Segment) -> Option<Vec<u64>> {
        let control = self.body(segment, CONTROL_WORDS as u64)?;
        let mut memory = self.body(segment, u64::MAX)?;
        memory[..control.len()].copy_from_slice(&control);
        let has_records = Image::new(&memory)?.unreleased(0).next().is_some();
        has_records.then_some(memory)
    }

    /// A slot that changes between two readings may be torn, and its record has ended anyway.
    fn append_open(&self, segment: &Segment, open: &mut Vec<u64>) {
        let [first, second] = [(); 2].map(|()| self.body(segment, u64::MAX).unwrap_or_default());
        let [first, second] = [&first, &second].map(|body| body.as_chunks::<SLOT_WORDS>().0);
        for (before, slot) in first.iter().zip(second) {
            if let Some((record, _)) = Record::split_first(slot)
                && (before[HEADER], before[ID]) == (slot[HEADER], slot[ID])
            {
                record.append_to(open);
            }
        }
    }
}

impl Remains {
    /// `None` if the file is gone, or is not this trace's.
    pub(super) fn read(path: &Path, nonce: u64) -> Option<Self> {
        let length = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
        let reader = Reader { file: File::open(path).ok()?, length };
        let mut segments = reader.segments();
        let first = segments.next().filter(|first| first.r#type == live::PROCESS)?;
        let process = reader.body(&first, u64::MAX).filter(|body| body.first() == Some(&nonce))?;
        let mut remains = Self {
            losses: Losses(*process.get(live::LOSSES_WORD..)?.first_chunk()?),
            has_begun_exit: process[live::EXITING_WORD] != 0,
            is_partial: process[live::PARTIAL_WORD] != 0,
            ..Self::default()
        };
        // Slots first: the names of their records are then in a ring, or in the trace file.
        let mut segments: Vec<Segment> = segments.collect();
        segments.sort_by_key(|segment| segment.r#type != live::SLOTS);
        for segment in segments {
            let number = (segment.offset / live::PAGE_BYTES) as u32;
            match segment.r#type {
                live::SLOTS => reader.append_open(&segment, &mut remains.open),
                live::RING => {
                    remains.rings.extend(reader.ring(&segment).map(|ring| (number, ring)))
                }
                _ => {}
            }
        }
        Some(remains)
    }

    /// Each ring's runs of records after the position that `stored` gives for it.
    pub(super) fn unwritten(
        &self,
        stored: impl Fn(u32) -> u64,
    ) -> impl Iterator<Item = (u32, &[u64])> {
        self.rings.iter().flat_map(move |&(number, ref words)| {
            let runs = Image::new(words).map(|image| image.unreleased(stored(number)));
            runs.into_iter().flatten().map(move |run| (number, run))
        })
    }
}
