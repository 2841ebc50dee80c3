//! Makes the live file, which keeps a process's rings, open records and backlog in memory that
//! survives it.

use super::NewTraceFile;
use super::own_file::OwnFile;
use super::shared_memory::{self, Priority};
use crate::format::{LIVE_EXTENSION, Progress, as_bytes_mut, live};
use crate::{Ending, Metadata};
use rocprof_record::layout::SLOT_WORDS;
use rocprof_record::{Anchor, LossCounters, WaitCounters};
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Mutex, PoisonError};

/// A capture's directory and header are at most this much longer than those of its process.
const CAPTURE_EXTRA_WORDS: usize = 128;

/// Holds the live file of this process. Its mappings are never undone.
pub struct LiveFile {
    path: PathBuf,
    segments: Mutex<Segments>,
    is_beside_trace: bool,
    /// The body of its first segment.
    process: &'static [AtomicU64],
}

struct Segments {
    file: OwnFile,
    /// The bytes that the segments take.
    used: u64,
    /// In shared memory, the file's length, which counts towards the share.
    claimed: Option<u64>,
}

/// Returns whether live files can be in the directory. Elsewhere, a store to a mapped page may need
/// the network or a new block, and raise `SIGBUS`. A tmpfs is safe too, but the share of shared
/// memory is counted in one place.
pub(crate) fn can_hold_live_files(directory: &Path) -> bool {
    let Ok(directory) = CString::new(directory.as_os_str().as_bytes()) else { return false };
    // SAFETY: the path is a C string, and the structure is plain data.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        libc::statfs(directory.as_ptr(), &mut system) == 0
            && matches!(system.f_type, libc::EXT4_SUPER_MAGIC | libc::XFS_SUPER_MAGIC)
    }
}

/// Allocates all blocks of a part of the file, so that no store to it can fail, and maps it.
fn map(file: &File, offset: u64, bytes: u64) -> io::Result<&'static [AtomicU64]> {
    let (descriptor, offset) = (file.as_raw_fd(), offset as libc::off_t);
    let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED);
    // SAFETY: the mapping is new and never undone, and the file's new part is zeros.
    unsafe {
        if let error @ 1.. = libc::posix_fallocate(descriptor, offset, bytes as libc::off_t) {
            return Err(io::Error::from_raw_os_error(error));
        }
        match libc::mmap(std::ptr::null_mut(), bytes as usize, access, sharing, descriptor, offset)
        {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            pages => Ok(std::slice::from_raw_parts(pages.cast(), bytes as usize / 8)),
        }
    }
}

impl Segments {
    /// Adds a segment with a body of `words`, and returns it with its header.
    fn append(
        &mut self,
        [segment_type, key]: [u64; 2],
        words: usize,
        priority: Priority,
    ) -> io::Result<&'static [AtomicU64]> {
        let bytes = live::segment_bytes(words as u64).ok_or(io::ErrorKind::InvalidInput)?;
        let (offset, claimed) = (self.used, self.claimed);
        let extend = |file: &File| {
            let claimed = match claimed {
                Some(claimed) if claimed < offset + bytes => {
                    Some(shared_memory::claim(file, offset + bytes, priority)?)
                }
                enough => enough,
            };
            Ok((map(file, offset, bytes)?, claimed))
        };
        // A part may have been allocated, and others need it more.
        let give_back = |file: &File| drop(file.set_len(claimed.unwrap_or(offset)));
        let segment;
        (segment, self.claimed) =
            self.file.with(|file| extend(file).inspect_err(|_| give_back(file)))?;
        segment[live::KEY].store(key, Release);
        segment[live::LENGTH].store(words as u64, Release);
        segment[live::TYPE].store(segment_type, Release);
        self.used += bytes;
        Ok(&segment[..live::HEADER_WORDS + words])
    }
}

impl LiveFile {
    /// Creates the live file beside the trace file, and names it in `metadata`. Returns `None` if
    /// the file system is not one that can hold it, or if that fails.
    pub fn beside(new_file: &NewTraceFile, metadata: &mut Metadata) -> Option<Self> {
        let path = new_file.path().with_extension(LIVE_EXTENSION);
        let directory = path.parent().filter(|directory| can_hold_live_files(directory))?;
        let name = path.file_name()?.to_string_lossy().into_owned();
        Self::create(&path, name, metadata, |metadata| first_segment(metadata, directory)).ok()
    }

    /// Creates the live file in shared memory, and names it in `metadata`. It does not touch the
    /// trace's `directory`. [`io::ErrorKind::QuotaExceeded`] says that the share of shared memory
    /// is used up.
    pub fn in_shared_memory(directory: &Path, metadata: &mut Metadata) -> io::Result<Self> {
        Self::create_in_shared_memory(metadata, |metadata| first_segment(metadata, directory))
    }

    /// Does the same as [`LiveFile::in_shared_memory`] for a process on standby. Its captures use
    /// the file one after another. `metadata` must have all the kinds that any of them may have.
    pub fn on_standby(directory: &Path, metadata: &mut Metadata) -> io::Result<Self> {
        Self::create_in_shared_memory(metadata, |metadata| {
            let mut body = first_segment(metadata, directory);
            let length = body.len();
            (body[live::STANDBY], body[live::CAPTURE_TEXTS]) = (live::NO_CAPTURE, length as u64);
            body.resize(2 * length - live::FIXED_WORDS + CAPTURE_EXTRA_WORDS, 0);
            body
        })
    }

    fn create_in_shared_memory(
        metadata: &mut Metadata,
        body: impl FnOnce(&Metadata) -> Vec<u64>,
    ) -> io::Result<Self> {
        let path = shared_memory::path_for(metadata.nonce);
        Self::create(&path, path.to_string_lossy().into_owned(), metadata, body)
    }

    fn create(
        path: &Path,
        name: String,
        metadata: &mut Metadata,
        body: impl FnOnce(&Metadata) -> Vec<u64>,
    ) -> io::Result<Self> {
        let is_beside_trace = Path::new(&name).is_relative();
        // The trace's directory may be private, and shared memory is not.
        let mode = if is_beside_trace { OwnFile::SHARED } else { OwnFile::PRIVATE };
        let file = OwnFile::create(path.to_owned(), mode)?;
        let mut segments = Segments { file, used: 0, claimed: (!is_beside_trace).then_some(0) };

        metadata.live_file = Some(name);
        let body = body(metadata);
        let segment = segments.append([live::PROCESS, 0], body.len(), Priority::High);
        let segment = segment.inspect_err(|_| {
            segments.file.remove();
            metadata.live_file = None;
        })?;
        let process = &segment[live::HEADER_WORDS..];
        // The words are stored from last to first, so that a reader that finds the nonce finds the
        // rest too.
        for (word, value) in process.iter().zip(body).rev() {
            word.store(value, Release);
        }
        Ok(Self { path: path.to_owned(), segments: segments.into(), is_beside_trace, process })
    }

    /// Makes the file that of a capture, whose trace will be in `directory`.
    pub fn begin_capture(&self, directory: &Path, metadata: &Metadata) {
        let (body, words) = (first_segment(metadata, directory), self.process);
        let start = words[live::CAPTURE_TEXTS].load(Relaxed) as usize;
        for (word, &value) in words.iter().skip(start).zip(&body[live::FIXED_WORDS..]) {
            word.store(value, Release);
        }
        words[live::CAPTURE_TEXTS + 1].store(body[live::DIRECTORY_BYTES], Release);
        words[live::CAPTURE_TEXTS + 2].store(body[live::HEADER_BYTES], Release);
        words[live::NAME_NUMBER].store(0, Release);
        words[live::NONCE].store(metadata.nonce, Release);
        words[live::STANDBY].store(live::IN_CAPTURE, Release);
    }

    /// Parts the file from the trace of a capture that has been stored.
    pub fn end_capture(&self) {
        self.process[live::STANDBY].store(live::NO_CAPTURE, Release);
        self.process[live::NONCE].store(0, Release);
    }

    pub fn losses(&self) -> &'static LossCounters {
        // SAFETY: the counters are atomic words, which end where the waits begin.
        unsafe { &*self.process[live::LOSSES..].as_ptr().cast() }
    }

    pub fn waits(&self) -> &'static WaitCounters {
        // SAFETY: the counters are atomic words, which end before the progress begins.
        unsafe { &*self.process[live::WAITS..].as_ptr().cast() }
    }

    pub fn is_beside_trace(&self) -> bool {
        self.is_beside_trace
    }

    /// Notes which of its possible names the trace file has got.
    pub fn note_trace_file(&self, new_file: &NewTraceFile) {
        self.process[live::NAME_NUMBER].store(new_file.number, Release);
    }

    /// Notes how the process is ending, so that a reader knows that it did not die if the trace is
    /// never closed. It is safe in a signal handler.
    pub fn note_ending(&self, ending: Ending) {
        self.process[live::ENDING].store(ending.to_word(), Release);
    }

    /// Replaces the heartbeat in one step, by writing to the copy that is not in use.
    pub fn note_heartbeat(&self, now: Anchor) {
        let count = self.process[live::HEARTBEAT_COUNT].load(Relaxed) + 1;
        self.process[live::heartbeat_index(count)].store(now.ticks.0, Release);
        self.process[live::heartbeat_index(count) + 1].store(now.nanos.0, Release);
        self.process[live::HEARTBEAT_COUNT].store(count, Release);
    }

    /// Replaces the progress in one step, by writing to the copy that is not in use.
    pub(super) fn note_progress(&self, progress: Progress) {
        let count = self.process[live::PROGRESS_COUNT].load(Relaxed) + 1;
        let words = self.process[live::progress_index(count)..].iter();
        for (word, value) in words.zip(progress.to_words()) {
            word.store(value, Release);
        }
        self.process[live::PROGRESS_COUNT].store(count, Release);
    }

    /// Adds memory for the ring with that number. `is_first` is false if the ring is growing.
    pub fn add_ring(
        &self,
        ring: u32,
        words: usize,
        is_first: bool,
    ) -> io::Result<&'static [AtomicU64]> {
        let priority = if is_first { Priority::High } else { Priority::Normal };
        self.add_for_thread([live::RING, ring.into()], words, priority)
    }

    pub fn add_slots(&self, words: usize) -> io::Result<&'static [AtomicU64]> {
        self.add_for_thread([live::SLOTS, 0], words, Priority::High)
    }

    /// Adds a free block for the backlog, and returns it with its header.
    pub(super) fn add_block(
        &self,
        words: usize,
        priority: Priority,
    ) -> io::Result<&'static [AtomicU64]> {
        self.add([live::BLOCK, live::FREE_BLOCK], words, priority)
    }

    /// Adds a segment for a thread. A failure is noted, since the thread then uses memory that will
    /// not survive the process.
    fn add_for_thread(
        &self,
        header: [u64; 2],
        words: usize,
        priority: Priority,
    ) -> io::Result<&'static [AtomicU64]> {
        let segment = self.add(header, words, priority);
        let segment = segment.inspect_err(|_| self.process[live::IS_PARTIAL].store(1, Release))?;
        Ok(&segment[live::HEADER_WORDS..])
    }

    fn add(
        &self,
        header: [u64; 2],
        words: usize,
        priority: Priority,
    ) -> io::Result<&'static [AtomicU64]> {
        self.segments.lock().unwrap_or_else(PoisonError::into_inner).append(header, words, priority)
    }

    /// Removes the file. Its memory stays mapped, for threads that are still using it.
    pub fn remove(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Returns the body of the first segment. With the directory and the trace file's header in it,
/// the trace file can be made later if the process dies before storage has answered.
fn first_segment(metadata: &Metadata, directory: &Path) -> Vec<u64> {
    let (directory, header) = (directory.as_os_str().as_bytes(), metadata.encode());
    let texts = [directory, &header].concat();
    let mut body = vec![0; live::FIXED_WORDS + texts.len().div_ceil(8)];
    body[live::NONCE] = metadata.nonce;
    body[live::SLOT_SIZE] = SLOT_WORDS as u64;
    body[live::TEXTS_START] = live::FIXED_WORDS as u64;
    body[live::DIRECTORY_BYTES] = directory.len() as u64;
    body[live::HEADER_BYTES] = header.len() as u64;
    as_bytes_mut(&mut body[live::FIXED_WORDS..])[..texts.len()].copy_from_slice(&texts);
    body
}

const _: () = assert!(live::LOSSES + size_of::<LossCounters>() / 8 <= live::WAITS);
const _: () = assert!(live::WAITS + size_of::<WaitCounters>() / 8 <= live::PROGRESS_COUNT);
