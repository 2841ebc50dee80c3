//! Writes the backlog to the trace file. Everything here may wait for storage.

use super::backlog::{Batch, Step};
use super::own_file::OwnFile;
use super::{Backlog, NewTraceFile};
use crate::Metadata;
use crate::format::{SUCCESSOR_EXTENSION, StreamPosition};
use crate::step_totals::STEP_EXTENSIONS;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;

/// Holds the trace file, and the file that will replace it if only a part of the run is kept.
#[derive(Default)]
pub struct TraceFiles {
    /// The trace file, or `None` if it could not be made or has been deleted.
    output: Option<Output>,
    successor: Option<Output>,
    /// The file with the latest totals by step, once there are any.
    step_totals: Option<Output>,
}

struct Output {
    file: OwnFile,
    bytes: u64,
    earlier_events: u64,
}

fn write_all_at(file: &File, mut pieces: &mut [IoSlice], mut offset: u64) -> io::Result<()> {
    while !pieces.is_empty() {
        let count = pieces.len().min(libc::UIO_MAXIOV as usize) as i32;
        // SAFETY: an `IoSlice` has the layout of an `iovec`, and there are that many.
        let written =
            unsafe { libc::pwritev(file.as_raw_fd(), pieces.as_ptr().cast(), count, offset as _) };
        let written = match written {
            1.. => written as usize,
            0 => return Err(io::ErrorKind::WriteZero.into()),
            _ => match io::Error::last_os_error() {
                error if error.kind() == io::ErrorKind::Interrupted => 0,
                error => return Err(error),
            },
        };
        IoSlice::advance_slices(&mut pieces, written);
        offset += written as u64;
    }
    Ok(())
}

impl Output {
    /// Writes the file's first bytes. If that fails, it removes the file, which nobody could read.
    fn begin(file: OwnFile, head: &[u8], earlier_events: u64) -> io::Result<Self> {
        let mut output = Self { file, bytes: 0, earlier_events };
        output.append(&[IoSlice::new(head)]).inspect_err(|_| output.file.remove())?;
        Ok(output)
    }

    /// Appends all of the pieces, or none.
    fn append(&mut self, pieces: &[IoSlice]) -> io::Result<()> {
        let end = self.bytes;
        self.file.with(|file| {
            write_all_at(file, &mut pieces.to_vec(), end).inspect_err(|_| drop(file.set_len(end)))
        })?;
        self.bytes += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        Ok(())
    }
}

impl TraceFiles {
    /// Writes the header of a new trace file. The default value has no file, and only counts.
    pub fn create(new_file: NewTraceFile, metadata: &Metadata) -> io::Result<Self> {
        Ok(Self {
            output: Some(Output::begin(new_file.file, &metadata.encode(), 0)?),
            ..Self::default()
        })
    }

    pub fn has_file(&self) -> bool {
        self.output.is_some()
    }

    /// Returns how many of the written events the file no longer has.
    pub fn earlier_events(&self) -> u64 {
        self.output.as_ref().map_or(0, |output| output.earlier_events)
    }

    /// Writes the oldest part of the backlog, in one call if the kernel allows it. After a failure
    /// the file keeps its whole chunks, and all other events are counted as dropped.
    ///
    /// A backlog must be written by only one value of this type.
    pub fn write_next(&mut self, backlog: &Backlog) -> io::Result<()> {
        let result = self.write(backlog);
        if let Err(error) = &result {
            if error.kind() == io::ErrorKind::NotFound
                && let Some(output) = self.output.take()
            {
                output.file.remove();
            }
            self.discard_successor();
            let kept = if self.has_file() { backlog.written() } else { StreamPosition::default() };
            backlog.discard_after(kept);
        }
        result
    }

    fn write(&mut self, backlog: &Backlog) -> io::Result<()> {
        let output = self.output.as_mut().ok_or(io::ErrorKind::NotFound)?;
        let Batch { pieces, end, step } = backlog.next_batch();
        // SAFETY: the bytes were accepted, so they stay as they are until they are released below.
        let pieces: Vec<_> = pieces.into_iter().map(|it| IoSlice::new(unsafe { &*it })).collect();
        output.append(&pieces)?;
        let copied = self.successor.as_mut().map_or(Ok(()), |next| next.append(&pieces));
        drop(pieces);
        backlog.release(end);
        // The trace file is there, whatever has become of its successor.
        copied.and_then(|()| self.take_step(step, end)).map_err(io::Error::other)
    }

    fn take_step(&mut self, step: Step, position: StreamPosition) -> io::Result<()> {
        let Some(output) = &self.output else { return Ok(()) };
        match (step, &mut self.successor) {
            (Step::BeginSuccessor(head), _) => {
                let path = output.file.path().with_extension(SUCCESSOR_EXTENSION);
                let file = OwnFile::create(path, OwnFile::SHARED)?;
                self.successor = Some(Output::begin(file, &head, position.events)?);
            }
            (Step::PromoteSuccessor, Some(successor)) => {
                successor.file.replace(output.file.path())?;
                self.output = self.successor.take();
            }
            (Step::DiscardSuccessor, _) => self.discard_successor(),
            (Step::AddStepTotals { chunk, max_bytes }, _) => {
                let [older, path] = STEP_EXTENSIONS.map(|it| output.file.path().with_extension(it));
                let is_full = |file: &mut Output| file.bytes + chunk.len() as u64 > max_bytes;
                if let Some(mut full) = self.step_totals.take_if(is_full) {
                    full.file.replace(&older)?;
                }
                match &mut self.step_totals {
                    Some(file) => file.append(&[IoSlice::new(&chunk)])?,
                    None => {
                        let file = OwnFile::create(path, OwnFile::SHARED)?;
                        self.step_totals = Some(Output::begin(file, &chunk, 0)?);
                    }
                }
            }
            (Step::Continue | Step::PromoteSuccessor, _) => {}
        }
        Ok(())
    }

    fn discard_successor(&mut self) {
        if let Some(successor) = self.successor.take() {
            successor.file.remove();
        }
    }
}
