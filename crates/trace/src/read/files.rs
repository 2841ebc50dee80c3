//! Opens a process's trace file and copies its live file, so that the two fit together even while
//! the process writes them.

use super::Error;
use super::chunks::{TraceBytes, read_with};
use super::live::LiveContents;
use crate::format::{BadHeader, Metadata};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A process that keeps only a part of its run may replace its file while we open it.
const MAX_ATTEMPTS: usize = 10;

pub(crate) struct ProcessFiles<Operations> {
    pub(crate) file: File,
    pub(crate) metadata: Metadata,
    /// What the decoder of the header has made of the descriptions of the operations.
    pub(crate) operations: Operations,
    pub(crate) chunks: TraceBytes,
    pub(crate) live: Option<LiveContents>,
}

impl<Operations> ProcessFiles<Operations> {
    pub(crate) fn open(
        path: &Path,
        decode: impl Fn(&[u8]) -> Result<(Metadata, Operations), BadHeader>,
    ) -> Result<Self, Error> {
        let mut attempts = 0;
        loop {
            let (file, (metadata, operations), first_chunk) = read_with(path, &decode)?;
            // The live file is read before the chunks, so that what a running process writes
            // meanwhile is in one or the other.
            let live = metadata.live_file.as_ref().map(|name| path.with_file_name("").join(name));
            let live = live.and_then(|live| LiveContents::open(&live, metadata.nonce));
            let opened = file.metadata().map_err(Error::io(path))?;
            attempts += 1;
            // That does not hold if another file has replaced this one meanwhile, so then we start
            // again.
            if attempts == MAX_ATTEMPTS
                || path.metadata().is_ok_and(|now| now.ino() == opened.ino())
            {
                let mut chunks = TraceBytes::in_file(first_chunk..opened.len());
                if let Some(live) = &live {
                    let end = live.own_length(opened.len()).max(first_chunk);
                    let offset = metadata.offset_in_stream(end - first_chunk);
                    (chunks.in_file.end, chunks.backlog) = (end, live.backlog_from(offset).into());
                }
                return Ok(Self { file, metadata, operations, chunks, live });
            }
        }
    }
}
