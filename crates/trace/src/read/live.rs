//! What a process left in its live file.

use crate::format::{live, to_words};
use rocprof_record::layout::SLOT_WORDS;
use rocprof_record::{Losses, Record};
use rocprof_ring::Image;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

#[derive(Default)]
pub(super) struct Remains {
    pub(super) losses: Losses,
    /// The number and the memory of each ring that has unreleased words.
    rings: Vec<(u32, Vec<u64>)>,
    /// The records that were in slots, one after another.
    pub(super) open: Vec<u64>,
}

impl Remains {
    /// `None` if the file is gone, or is not this trace's.
    pub(super) fn read(path: &Path, nonce: u64) -> Option<Self> {
        let length = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
        let file = File::open(path).ok()?;
        let read = |offset: u64, words: u64| {
            let bytes =
                words.checked_mul(8).filter(|&bytes| bytes <= length.saturating_sub(offset))?;
            let mut bytes = vec![0; bytes as usize];
            file.read_exact_at(&mut bytes, offset).ok()?;
            Some(to_words(&bytes).collect::<Vec<u64>>())
        };
        let mut next = 0;
        let mut segments = std::iter::from_fn(|| {
            let (offset, header) = (next, read(next, 2)?);
            next = offset.checked_add(live::segment_bytes(header[1])?)?;
            let body = read(offset + 8 * live::HEADER_WORDS as u64, header[1])?;
            Some((header[0], (offset / live::PAGE_BYTES) as u32, body))
        });

        let (_, _, process) = segments
            .next()
            .filter(|first| first.0 == live::PROCESS && first.2.first() == Some(&nonce))?;
        let losses = Losses(*process.get(live::LOSSES_WORD..)?.first_chunk()?);
        let mut remains = Self { losses, ..Self::default() };
        for (segment_type, number, body) in segments {
            if segment_type == live::SLOTS {
                let records = body.chunks(SLOT_WORDS).filter_map(Record::split_first);
                records.for_each(|(record, _)| record.append_to(&mut remains.open));
            } else if segment_type == live::RING
                && Image::new(&body).is_some_and(|ring| ring.unreleased(0).next().is_some())
            {
                remains.rings.push((number, body));
            }
        }
        Some(remains)
    }

    /// The runs of records after the position that `stored` gives for each ring.
    pub(super) fn unwritten(&self, stored: impl Fn(u32) -> u64) -> impl Iterator<Item = &[u64]> {
        self.rings
            .iter()
            .filter_map(move |(number, words)| Some(Image::new(words)?.unreleased(stored(*number))))
            .flatten()
    }
}
