//! Folds the live file of a process that has ended into its trace file, and removes it.
//!
//! The trace file gets the backlog, then what the rings and the slots held, then an `Ended`
//! definition. The result reads as the two files did together. Folding can be interrupted at any
//! point and done again, since it always writes the same bytes at the same places.

use crate::directory::{as_path, for_each_name};
use crate::format::{LIVE_EXTENSION, SUCCESSOR_EXTENSION, TRACE_EXTENSION, live};
use crate::last_seen::boottime;
use crate::read::{Chunks, LiveContents, ProcessSegment, TraceBytes};
use crate::write::{can_hold_live_files, shared_memory};
use crate::{Chunk, ChunkEncoder, Ending, Metadata, NewTraceFile, retain_records};
use rocprof_record::{Definition, Loss, Nanos, Records};
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

/// A live file of another run is left to that run's own processes until it is this old.
const OTHER_RUNS_AGE: Duration = Duration::from_secs(10 * 60);
/// A live file whose trace file is gone is removed at this age. Until then, a trace that was only
/// moved can still be read with it.
const ORPHANS_AGE: Duration = Duration::from_secs(24 * 60 * 60);
/// A process that is starting waits while room is made for it, so it folds no more than this many.
const FOLDED_FOR_ROOM: usize = 8;

/// Folds the live files of the processes that have ended, for the traces in `directory` and for any
/// that earlier runs of this user have left in shared memory. `child` is the pid and the status of
/// a process that the caller has just waited for.
///
/// A live file that cannot be folded stays, and is read with its trace as before.
pub fn fold_dead(directory: &Path, child: Option<(u32, ExitStatus)>) {
    Folding { directory, child, lists_directory: true }.run(|| {});
}

/// Holds the arguments of [`fold_dead`], for a caller that needs more control.
pub struct Folding<'a> {
    pub directory: &'a Path,
    pub child: Option<(u32, ExitStatus)>,
    /// If false, only live files in shared memory are folded. A trace's directory may be large.
    pub lists_directory: bool,
}

impl Folding<'_> {
    /// Folds the live files, and calls `progress` after each.
    pub fn run(self, progress: impl Fn()) {
        let child = self.child.map(|(pid, status)| Child { pid, status, reaped: boottime() });
        if self.lists_directory && can_hold_live_files(self.directory) {
            for_each_dead(self.directory, |dead| {
                let _ = dead.fold_into(&dead.path.with_extension(TRACE_EXTENSION), child);
                progress();
            });
        }
        let directory = std::path::absolute(self.directory).unwrap_or_default();
        for_each_dead(shared_memory::DIRECTORY.as_ref(), |dead| {
            let here = dead.own_trace_in(&directory);
            let is_folded = here.is_some_and(|trace| dead.fold_into(&trace, child).is_ok());
            let is_of_this_run = dead.directory.starts_with(&directory);
            if !is_folded && (is_of_this_run || dead.age > OTHER_RUNS_AGE) {
                let _ = dead.fold_from_shared_memory(child.filter(|_| is_of_this_run));
            }
            progress();
        });
    }
}

/// Describes a process that the caller has waited for.
#[derive(Clone, Copy)]
struct Child {
    pid: u32,
    status: ExitStatus,
    reaped: Nanos,
}

/// Folds some live files in shared memory, of any run, if a quarter of their share is in use.
pub fn make_room_in_shared_memory() {
    if !shared_memory::is_crowded() {
        return;
    }
    let mut folded = 0;
    for_each_dead(shared_memory::DIRECTORY.as_ref(), |dead| {
        if folded < FOLDED_FOR_ROOM && dead.fold_from_shared_memory(None).is_ok() {
            folded += 1;
        }
    });
}

fn for_each_dead(directory: &Path, mut visit: impl FnMut(DeadProcess)) {
    let _ = for_each_name(directory, LIVE_EXTENSION, |_, name| {
        if let Some(dead) = DeadProcess::open(directory.join(as_path(name))) {
            visit(dead);
        }
    });
}

/// Opens a regular file of this user's, and never through a link.
fn open_own(path: &Path) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = OpenOptions::new().read(true).write(true).custom_flags(flags).open(path)?;
    let status = file.metadata()?;
    // SAFETY: the call has no arguments and cannot fail.
    let is_own = status.is_file() && status.uid() == unsafe { libc::geteuid() };
    if is_own { Ok(file) } else { Err(ErrorKind::PermissionDenied.into()) }
}

/// Returns whether the file has long been without its first segment. Its process was then killed while
/// it made the file.
fn was_never_filled(file: &File) -> io::Result<bool> {
    let mut segment_type = [0; 8];
    let length = file.read_at(&mut segment_type, 8 * live::TYPE as u64)?;
    let age = file.metadata()?.modified()?.elapsed().unwrap_or_default();
    Ok(segment_type[..length].iter().all(|&byte| byte == 0) && age > OTHER_RUNS_AGE)
}

/// Holds the live file of a process that has ended, locked against others that would fold it.
struct DeadProcess {
    path: PathBuf,
    file: File,
    age: Duration,
    directory: PathBuf,
    name_number: Option<u64>,
    header: Vec<u8>,
    metadata: Metadata,
}

impl DeadProcess {
    /// Returns `None` unless the process is known to be gone, and nobody else is folding its file.
    /// The file of a process that died on standby, or as it made the file, has nothing to fold and is
    /// removed here.
    fn open(path: PathBuf) -> Option<Self> {
        let file = open_own(&path).ok()?;
        let Some(first_segment) = ProcessSegment::read(&file) else {
            if was_never_filled(&file).ok()? {
                let _ = std::fs::remove_file(path);
            }
            return None;
        };
        let metadata = Metadata::decode(first_segment.texts()?.1).ok()?;
        metadata.instance.as_ref().filter(|instance| instance.is_surely_gone(metadata.pid))?;
        file.try_lock().ok()?;
        let status = file.metadata().ok().filter(|status| status.nlink() > 0)?;
        let age = status.modified().ok()?.elapsed().unwrap_or_default();
        // The first segment is read again, since only the lock keeps it from changing.
        let process = ProcessSegment::read(&file)?;
        if !process.has_trace() {
            let _ = std::fs::remove_file(path);
            return None;
        }
        let ((directory, header), name_number) = (process.texts()?, process.name_number());
        Some(Self { path, file, age, directory, name_number, header: header.to_vec(), metadata })
    }

    fn set_word(&self, index: usize, value: u64) -> io::Result<()> {
        self.file.write_all_at(&value.to_le_bytes(), 8 * (live::HEADER_WORDS + index) as u64)
    }

    /// Returns its trace file if that is in `directory`, which may have been moved or be named in
    /// another way. A copy does not count: the original would be left without the last records.
    fn own_trace_in(&self, directory: &Path) -> Option<PathBuf> {
        let path_in =
            |directory| Some(NewTraceFile::path_of(directory, &self.metadata, self.name_number?));
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let here = path_in(directory)?;
        let found = identity(&here)?;
        identity(&path_in(&self.directory)?).is_none_or(|first| first == found).then_some(here)
    }

    fn fold_from_shared_memory(&self, child: Option<Child>) -> io::Result<()> {
        let trace = match self.name_number {
            Some(number) => NewTraceFile::path_of(&self.directory, &self.metadata, number),
            // The process ended before storage had answered.
            None => {
                let new_file = NewTraceFile::claim(&self.directory, &self.metadata)?;
                self.set_word(live::NAME_NUMBER, new_file.number)?;
                new_file.path()
            }
        };
        match self.fold_into(&trace, child) {
            Err(error) if error.kind() == ErrorKind::NotFound && self.age > ORPHANS_AGE => {
                std::fs::remove_file(&self.path)
            }
            result => result,
        }
    }

    fn fold_into(&self, path: &Path, child: Option<Child>) -> io::Result<()> {
        let trace = open_own(path)?;
        self.complete_header(&trace)?;
        let (metadata, first_chunk) = self.own_metadata(&trace).ok_or(ErrorKind::InvalidData)?;
        let mut contents =
            LiveContents::read(&self.file, metadata.nonce).ok_or(ErrorKind::InvalidData)?;
        if let Some(Child { status, reaped, .. }) = child.filter(|it| it.pid == metadata.pid) {
            contents.ending =
                Some(contents.ending.unwrap_or(Ending::Unobserved).with_status(status));
            // The live file keeps the ending for a reader, even if the trace file cannot be
            // written.
            self.set_word(live::ENDING, contents.ending.map_or(0, Ending::to_word))?;
            if status.signal().is_some() && contents.last_seen.reaped == Nanos(0) {
                contents.last_seen.reaped = reaped;
                self.set_word(live::REAPED, reaped.0)?;
            }
        }
        // Removing the live file would lose what is in them. The release that wrote it can fold it.
        if contents.has_unknown_segments {
            return Err(ErrorKind::Unsupported.into());
        }

        let (end, events) = write_backlog(&trace, &metadata, first_chunk, &contents)?;
        self.set_word(live::FOLD_START, end)?;
        let last_chunks = last_chunks(&metadata, &contents, events);
        trace.write_all_at(&last_chunks, end).inspect_err(|_| drop(trace.set_len(end)))?;
        // A chunk that the process left incomplete may reach further.
        let end = end + last_chunks.len() as u64;
        if trace.metadata()?.len() > end {
            trace.set_len(end)?;
        }

        let successor = path.with_extension(SUCCESSOR_EXTENSION);
        if open_own(&successor).is_ok_and(|file| self.own_metadata(&file).is_some()) {
            let _ = std::fs::remove_file(successor);
        }
        std::fs::remove_file(&self.path)
    }

    /// Completes the trace file's header, if the process ended before it had written all of it.
    fn complete_header(&self, trace: &File) -> io::Result<()> {
        let length = trace.metadata()?.len() as usize;
        if length >= self.header.len() {
            return Ok(());
        }
        let mut start = vec![0; length];
        trace.read_exact_at(&mut start, 0)?;
        if self.header.starts_with(&start) { trace.write_all_at(&self.header, 0) } else { Ok(()) }
    }

    /// Returns the file's metadata and where its first chunk is, if this process wrote it.
    fn own_metadata(&self, file: &File) -> Option<(Metadata, u64)> {
        let header = Metadata::read_header(file).ok()?;
        let metadata = Metadata::decode(&header).ok()?;
        (metadata.nonce == self.metadata.nonce).then_some((metadata, header.len() as u64))
    }
}

/// Writes the chunks that were waiting for storage. Returns where the last whole chunk ends, and
/// how many events come before that.
fn write_backlog(
    trace: &File,
    metadata: &Metadata,
    first_chunk: u64,
    contents: &LiveContents,
) -> io::Result<(u64, u64)> {
    let length = contents.own_length(trace.metadata()?.len()).max(first_chunk);
    let backlog = contents.backlog_from(metadata.offset_in_stream(length - first_chunk));
    trace.write_all_at(&backlog, length)?;
    let length = length + backlog.len() as u64;
    if metadata.offset_in_stream(length - first_chunk) == contents.progress.end.bytes {
        return Ok((length, contents.progress.end.events));
    }
    // A part of the backlog was in private memory, so the file may end inside a chunk.
    let mut chunks = Chunks::new(trace.try_clone()?, TraceBytes::in_file(first_chunk..length));
    let mut whole = (first_chunk, metadata.earlier_events);
    while let Some(chunk) = chunks.next()?.filter(|chunk| chunk.is_whole) {
        whole = (chunk.offset + chunk.header.length(), chunk.header.events_after());
    }
    Ok(whole)
}

/// Returns the chunks that hold the rest of the live file, to follow that many events.
fn last_chunks(metadata: &Metadata, contents: &LiveContents, mut events: u64) -> Vec<u8> {
    let mut losses = contents.losses;
    losses.add(Loss::Unwritten, contents.progress.end.events.saturating_sub(events));

    let (mut bytes, mut encoder) = (Vec::new(), ChunkEncoder::new(metadata.contexts()));
    let mut scratch = Vec::new();
    for (ring, run) in contents.unwritten(|_| 0) {
        let run = retain_records(run, &mut scratch, |record| metadata.owns(record));
        // The position serves only to join a chunk with a live file.
        let (chunk, _) = encoder.encode(ring, run, 0);
        chunk.append_to(&mut bytes, events);
        events = events.saturating_add(chunk.event_count());
    }

    let mut words = Vec::new();
    for record in Records(&contents.open).filter(|record| metadata.owns(record)) {
        record.append_to(&mut words);
    }
    let last = [Definition::Losses(losses), contents.ended().into()];
    for definition in contents.waits.definitions().map(Definition::from).chain(last) {
        definition.append_to(&mut words);
    }
    Chunk::verbatim(&words).append_to(&mut bytes, events);
    bytes
}
