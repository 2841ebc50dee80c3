//! Walks a trace file's header and chunks, stepping over damage.

use super::Error;
use crate::format::{
    ChunkHeader, Metadata, PREAMBLE_BYTES, TRACE_MAGIC, VERSION, as_bytes, as_bytes_mut, checksum,
    to_words,
};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

const SEARCH_BYTES: u64 = 1 << 16;

pub(super) struct Chunks {
    file: File,
    offset: u64,
    /// The file may still be growing, so every pass stops at the same place.
    end: u64,
    /// Words, so that definitions are read where they land.
    buffer: Vec<u64>,
    /// Some bytes belonged to no chunk, or failed their checksum.
    pub(super) saw_damage: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub(super) header: ChunkHeader,
    pub(super) offset: u64,
    /// False if the file ends inside it.
    pub(super) is_whole: bool,
}

impl Chunk {
    pub(super) fn definitions_offset(&self) -> u64 {
        self.offset + ChunkHeader::BYTES as u64 + u64::from(self.header.event_bytes)
    }
}

/// Returns the open file, its metadata, and where its first chunk is.
pub(super) fn read_metadata(path: &Path) -> Result<(File, Metadata, u64), Error> {
    if !path.metadata().map_err(Error::io(path))?.is_file() {
        return Err(Error::NotATrace(path.to_owned()));
    }
    let file = File::open(path).map_err(Error::io(path))?;
    let read = |length: usize| {
        let mut bytes = Vec::new();
        (&file).take(length as u64).read_to_end(&mut bytes).map(|_| bytes).map_err(Error::io(path))
    };
    let damaged = || Error::DamagedHeader(path.to_owned());

    let preamble = read(PREAMBLE_BYTES)?;
    if !TRACE_MAGIC.starts_with(&preamble[..preamble.len().min(TRACE_MAGIC.len())]) {
        return Err(Error::NotATrace(path.to_owned()));
    }
    let words: Vec<u64> = to_words(&preamble).collect();
    let &[_, sizes, sum] = &words[..] else { return Err(damaged()) };
    let version = sizes as u32;
    if version > VERSION {
        return Err(Error::TooNew { path: path.to_owned(), version });
    }
    let json = Some(read((sizes >> 32) as usize)?)
        .filter(|json| checksum(json) == sum)
        .ok_or_else(damaged)?;
    let metadata = serde_json::from_slice(&json).map_err(|_| damaged())?;
    Ok((file, metadata, (PREAMBLE_BYTES + json.len()) as u64))
}

impl Chunks {
    pub(super) fn new(file: File, extent: std::ops::Range<u64>) -> Self {
        Self { file, offset: extent.start, end: extent.end, buffer: Vec::new(), saw_damage: false }
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Chunk>> {
        while self.offset + ChunkHeader::BYTES as u64 <= self.end {
            let mut bytes = [0; ChunkHeader::BYTES];
            self.file.read_exact_at(&mut bytes, self.offset)?;
            if let Some(header) = ChunkHeader::decode(&bytes) {
                let offset = self.offset;
                self.offset += header.length();
                return Ok(Some(Chunk { header, offset, is_whole: self.offset <= self.end }));
            }
            self.saw_damage = true;
            self.skip_to_next_magic()?;
        }
        Ok(None)
    }

    fn skip_to_next_magic(&mut self) -> io::Result<()> {
        let start = self.offset + 1;
        let window = self.read(start, SEARCH_BYTES.min(self.end - start))?;
        let straddling = window.len() - (ChunkHeader::MAGIC.len() - 1);
        self.offset =
            start + memchr::memmem::find(window, &ChunkHeader::MAGIC).unwrap_or(straddling) as u64;
        Ok(())
    }

    fn read(&mut self, offset: u64, length: u64) -> io::Result<&[u8]> {
        let length = length as usize;
        self.buffer.resize(self.buffer.len().max(length.div_ceil(8)), 0);
        let bytes = &mut as_bytes_mut(&mut self.buffer)[..length];
        self.file.read_exact_at(bytes, offset)?;
        Ok(bytes)
    }

    /// Returns how many bytes it has put in the buffer: none if the section is damaged or missing.
    fn section(&mut self, chunk: &Chunk, offset: u64, length: u32, sum: u64) -> io::Result<usize> {
        if !chunk.is_whole {
            return Ok(0);
        }
        let is_intact = checksum(self.read(offset, length.into())?) == sum;
        self.saw_damage |= !is_intact;
        Ok(if is_intact { length as usize } else { 0 })
    }

    pub(super) fn events(&mut self, chunk: &Chunk) -> io::Result<&[u8]> {
        let (header, offset) = (&chunk.header, chunk.offset + ChunkHeader::BYTES as u64);
        let length = self.section(chunk, offset, header.event_bytes, header.event_checksum)?;
        Ok(&as_bytes(&self.buffer)[..length])
    }

    pub(super) fn definitions(&mut self, chunk: &Chunk) -> io::Result<&[u64]> {
        let ChunkHeader { definition_bytes, definition_checksum, .. } = chunk.header;
        let length =
            self.section(chunk, chunk.definitions_offset(), definition_bytes, definition_checksum)?;
        Ok(&self.buffer[..length / 8])
    }
}
