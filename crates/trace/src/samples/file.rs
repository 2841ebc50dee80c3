//! Writes a sample file. The launcher does this, and not the watched process.

use crate::format::{ChunkHeader, checksum};
use crate::{Chunk, Metadata, NewTraceFile, SampleEntry, TRACE_EXTENSION};
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Locates a sample file. It is open only during a write, since a job may have more processes than
/// the launcher may have open files.
pub struct SampleFile {
    path: PathBuf,
    length: u64,
}

impl SampleFile {
    /// Creates a file with its header, under a name that no other has.
    pub fn create(directory: &Path, metadata: &Metadata) -> io::Result<Self> {
        let mut number = 1 + metadata.sampling.map_or(0, |sampling| sampling.earlier_files);
        let path = loop {
            let path = NewTraceFile::path_of(directory, metadata, number);
            let path = path.with_extension(format!("samples.{TRACE_EXTENSION}"));
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                result => break result.map(|_| path)?,
            }
        };
        let mut file = Self { path, length: 0 };
        file.write(&metadata.encode()).inspect_err(|_| file.remove())?;
        Ok(file)
    }

    /// Appends a chunk of entries, after one with the definitions that they need. After a failure,
    /// the file is as it was.
    pub fn append(&mut self, definitions: &[u64], entries: &[SampleEntry]) -> io::Result<()> {
        let mut bytes = Vec::new();
        Chunk::verbatim(definitions).append_to(&mut bytes, 0);
        if !entries.is_empty() {
            let packed = SampleEntry::pack(entries);
            let header = ChunkHeader {
                r#type: ChunkHeader::SAMPLES,
                ring: ChunkHeader::NO_RING,
                event_bytes: packed.len() as u32,
                event_checksum: checksum(&packed),
                definition_checksum: checksum(&[]),
                ..ChunkHeader::default()
            };
            bytes.extend(header.encode().iter().chain(&packed));
        }
        self.write(&bytes)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file =
            OpenOptions::new().write(true).custom_flags(libc::O_NOFOLLOW).open(&self.path)?;
        file.write_all_at(bytes, self.length).inspect_err(|_| drop(file.set_len(self.length)))?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Returns the file's length.
    pub fn bytes(&self) -> u64 {
        self.length
    }

    pub fn remove(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
