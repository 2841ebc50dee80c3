//! Walks a trace file's header and chunks, stepping over damage.

use super::Error;
use crate::format::{BadHeader, ChunkHeader, Metadata, as_bytes, as_bytes_mut, checksum};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

const SEARCH_BYTES: u64 = 1 << 16;

/// Says where a process's chunks are. The file may still be growing, so this fixes the end for all
/// passes.
#[derive(Clone)]
pub(crate) struct TraceBytes {
    pub(super) in_file: Range<u64>,
    /// The bytes that were still in the backlog. They read as if they followed in the file.
    pub(super) backlog: Arc<[u8]>,
}

impl TraceBytes {
    pub(crate) fn in_file(in_file: Range<u64>) -> Self {
        Self { in_file, backlog: Arc::default() }
    }

    /// Makes later passes find no chunk. A chunk whose offset is known can still be read.
    pub(super) fn skip_all(&mut self) {
        self.in_file.start = self.end();
    }

    fn end(&self) -> u64 {
        self.in_file.end + self.backlog.len() as u64
    }

    fn read(&self, file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let left_in_file = self.in_file.end.saturating_sub(offset).min(bytes.len() as u64);
        let (stored, waiting) = bytes.split_at_mut(left_in_file as usize);
        let skipped = offset.saturating_sub(self.in_file.end) as usize;
        waiting.copy_from_slice(&self.backlog[skipped..][..waiting.len()]);
        file.read_exact_at(stored, offset)
    }
}

/// Iterates over the chunks of one process, and reads their sections on request.
pub(crate) struct Chunks {
    file: File,
    bytes: TraceBytes,
    offset: u64,
    end: u64,
    /// The last section that was read. It is aligned for words, so that definitions need no copy.
    buffer: Vec<u64>,
    /// Whether some bytes belonged to no chunk, or failed their checksum.
    pub(super) saw_damage: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Chunk {
    pub(crate) header: ChunkHeader,
    pub(crate) offset: u64,
    /// Whether the file has all of the chunk.
    pub(crate) is_whole: bool,
}

impl Chunk {
    pub(super) fn definitions_offset(&self) -> u64 {
        self.offset + ChunkHeader::BYTES as u64 + u64::from(self.header.event_bytes)
    }
}

/// Returns a file's metadata, without the descriptions of its operations.
pub(crate) fn read_header(path: &Path) -> Result<Metadata, Error> {
    let (_, metadata, _) = read_with(path, Metadata::decode)?;
    Ok(Metadata { operations: Default::default(), ..metadata })
}

/// Returns the open file, its decoded header, and where its first chunk is.
pub(crate) fn read_with<T>(
    path: &Path,
    decode: impl FnOnce(&[u8]) -> Result<T, BadHeader>,
) -> Result<(File, T, u64), Error> {
    if !path.metadata().map_err(Error::io(path))?.is_file() {
        return Err(Error::NotATrace(path.to_owned()));
    }
    let file = File::open(path).map_err(Error::io(path))?;
    let header = Metadata::read_header(&file).map_err(Error::io(path))?;
    let metadata = decode(&header).map_err(|fault| match fault {
        BadHeader::NotATrace => Error::NotATrace(path.to_owned()),
        BadHeader::TooNew { version } => Error::TooNew { path: path.to_owned(), version },
        BadHeader::Damaged => Error::DamagedHeader(path.to_owned()),
    })?;
    Ok((file, metadata, header.len() as u64))
}

impl Chunks {
    pub(crate) fn new(file: File, bytes: TraceBytes) -> Self {
        let (offset, end) = (bytes.in_file.start, bytes.end());
        Self { file, bytes, offset, end, buffer: Vec::new(), saw_damage: false }
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<Chunk>> {
        while self.offset + ChunkHeader::BYTES as u64 <= self.end {
            let mut bytes = [0; ChunkHeader::BYTES];
            self.bytes.read(&self.file, &mut bytes, self.offset)?;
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

    /// Leaves out the chunks before the one at that offset.
    pub(crate) fn skip_to(&mut self, offset: u64) {
        self.offset = self.offset.max(offset);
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
        self.bytes.read(&self.file, bytes, offset)?;
        Ok(bytes)
    }

    /// Reads a section into the buffer. Returns its length, or zero if it is damaged or missing.
    fn section(&mut self, chunk: &Chunk, offset: u64, length: u32, sum: u64) -> io::Result<usize> {
        if !chunk.is_whole {
            return Ok(0);
        }
        let is_intact = checksum(self.read(offset, length.into())?) == sum;
        self.saw_damage |= !is_intact;
        Ok(if is_intact { length as usize } else { 0 })
    }

    pub(crate) fn events(&mut self, chunk: &Chunk) -> io::Result<&[u8]> {
        let (header, offset) = (&chunk.header, chunk.offset + ChunkHeader::BYTES as u64);
        let length = self.section(chunk, offset, header.event_bytes, header.event_checksum)?;
        Ok(&as_bytes(&self.buffer)[..length])
    }

    pub(crate) fn definitions(&mut self, chunk: &Chunk) -> io::Result<&[u64]> {
        let ChunkHeader { definition_bytes, definition_checksum, .. } = chunk.header;
        let length =
            self.section(chunk, chunk.definitions_offset(), definition_bytes, definition_checksum)?;
        Ok(&self.buffer[..length / 8])
    }
}
