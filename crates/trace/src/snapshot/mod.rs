//! Saves the recent past of a running, hung or dead process as a trace of its own.
//!
//! It only reads the process's files, and its memory does not grow with theirs. So the command
//! uses it for any job, and the library for its own process.

mod copy;

use crate::format::ChunkHeader;
use crate::read::{Chunks, ProcessFiles};
use crate::{Ending, Error, Metadata};
use rocprof_record::definition::Clocks;
use rocprof_record::{Definition, Nanos, Records, Ticks};
use rustc_hash::FxHashMap;
use std::io;
use std::path::{Path, PathBuf};

/// Beyond this many clock readings, the older half loses every other one.
const MAX_READINGS: usize = 1 << 14;

/// Holds one process's files as they were at one moment.
pub struct SnapshotSource {
    path: PathBuf,
    files: ProcessFiles<()>,
    /// The clock readings, each with the offset of its chunk. Every record that ended after a
    /// reading is in a later chunk, or in the live file.
    readings: Vec<(u64, Clocks)>,
    /// How far the chunks reach in each ring.
    ring_positions: FxHashMap<u32, u64>,
    /// The offset after the last chunk.
    end: u64,
    /// Whether the trace file has its last definition.
    is_closed: bool,
    /// Whether the process still runs, or `None` if that cannot be seen from here.
    is_running: Option<bool>,
}

/// Says what goes into a snapshot, and where.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub directory: &'a Path,
    /// The snapshots of a job's processes that have the same number are one run.
    pub number: u64,
    /// The `CLOCK_REALTIME` before which a record must have ended to be left out.
    pub since: u64,
    /// If the records since then take more than about this many bytes, it begins later.
    pub max_bytes: u64,
    /// The definitions of how far the process has come in its communicators.
    pub progress: &'a [u64],
}

fn decode(header: &[u8]) -> Result<(Metadata, ()), crate::format::BadHeader> {
    let mut metadata = Metadata::decode(header)?;
    if let Some(packed) = Metadata::packed_operations(header) {
        metadata.operations = Metadata::unpack_operations(packed)?.into();
    }
    Ok((metadata, ()))
}

impl SnapshotSource {
    /// Opens a trace file, with its live file if it has one.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let files = ProcessFiles::open(path, decode)?;
        let Metadata { version, instance, pid, live_file, .. } = &files.metadata;
        if *version < 3 {
            return Err(Error::TooOldForSnapshot { path: path.to_owned(), version: *version });
        }
        let live_file = live_file.as_ref().and_then(|path| Path::new(path).file_name());
        let is_running = instance.as_ref().and_then(|it| it.is_running(*pid, live_file));
        let (readings, ring_positions, end, is_closed) = Default::default();
        let path = path.to_owned();
        let mut source = Self { path, files, readings, ring_positions, end, is_closed, is_running };
        source.index().map_err(Error::io(&source.path))?;
        if let Some(live) = source.files.live.as_mut().filter(|_| is_running == Some(true)) {
            (live.ending, live.last_seen.reaped) = (Some(Ending::NotYet), live.read_at);
        }
        Ok(source)
    }

    fn chunks(&self) -> io::Result<Chunks> {
        Ok(Chunks::new(self.files.file.try_clone()?, self.files.chunks.clone()))
    }

    fn index(&mut self) -> io::Result<()> {
        let (mut chunks, mut of_head) = (self.chunks()?, None);
        while let Some(chunk) = chunks.next()?.filter(|chunk| chunk.is_whole) {
            // The first chunk of a file that has replaced another has readings of the earlier file.
            // Only the last is of use, and only until the file has one of its own.
            let is_head = self.end == 0 && self.files.metadata.earlier_events > 0;
            self.end = chunk.offset + chunk.header.length();
            if chunk.header.ring != ChunkHeader::NO_RING {
                self.ring_positions.insert(chunk.header.ring, chunk.header.position);
            } else if chunk.header.is_known() {
                for record in Records(chunks.definitions(&chunk)?) {
                    match Definition::decode(&record) {
                        Some(Definition::Clocks(clocks)) => self.add_reading(chunk.offset, clocks),
                        Some(Definition::End(_) | Definition::Ended(_)) => self.is_closed = true,
                        _ => {}
                    }
                }
            }
            if is_head {
                of_head = std::mem::take(&mut self.readings).pop();
            }
        }
        self.readings.extend(of_head.filter(|_| self.readings.is_empty()));
        Ok(())
    }

    fn add_reading(&mut self, offset: u64, clocks: Clocks) {
        self.readings.push((offset, clocks));
        if self.readings.len() > MAX_READINGS {
            let mut index = 0usize..;
            let is_kept = |index: usize| index.is_multiple_of(2) || index >= MAX_READINGS / 2;
            self.readings.retain(|_| index.next().is_some_and(is_kept));
        }
    }

    pub fn metadata(&self) -> &Metadata {
        &self.files.metadata
    }

    /// Returns whether the process is known to be writing this trace still.
    pub fn is_running(&self) -> bool {
        !self.is_closed && self.is_running == Some(true)
    }

    /// Returns whether the process is on another host, and has not closed this trace.
    pub fn is_remote(&self) -> bool {
        !self.is_closed && self.is_running.is_none()
    }

    /// Returns the `CLOCK_REALTIME` of the process's last finished record, to about 100 ms.
    pub fn last_record(&self) -> u64 {
        self.readings.last().map_or(self.files.metadata.began(), |(_, last)| last.realtime)
    }

    /// Returns the first moment of the snapshot, and the offset before which no chunk has a record
    /// of it. It is `None` if the snapshot is to have the whole trace.
    fn cut(&self, Snapshot { since, max_bytes, .. }: Snapshot) -> Option<(Clocks, u64)> {
        let by_time = self.readings.partition_point(|(_, clocks)| clocks.realtime <= since);
        let by_size = self.readings.partition_point(|(offset, _)| self.end - offset > max_bytes);
        let is_whole = self.files.metadata.earlier_events == 0;
        let index = by_time.max(by_size).checked_sub(1).or((!is_whole).then_some(0))?;
        let &(offset, before) = self.readings.get(index)?;
        // Past the last reading there is no rate to go by, and at most 100 ms of records.
        let after = self.readings.get(index + 1).map_or(before, |reading| reading.1);
        let length = after.boottime.0.saturating_sub(before.boottime.0);
        let elapsed = since.saturating_sub(before.realtime).min(length);
        let ticks = u128::from(after.ticks.0.saturating_sub(before.ticks.0)) * u128::from(elapsed)
            / u128::from(length.max(1));
        let clocks = Clocks {
            ticks: Ticks(before.ticks.0.saturating_add(ticks as u64)),
            boottime: Nanos(before.boottime.0.saturating_add(elapsed)),
            realtime: before.realtime.saturating_add(elapsed),
        };
        Some((clocks, offset))
    }

    /// Writes the snapshot, and returns its file. A failure leaves no file.
    pub fn save(&self, snapshot: Snapshot) -> Result<PathBuf, Error> {
        copy::save(self, snapshot).map_err(Error::io(snapshot.directory))
    }
}
