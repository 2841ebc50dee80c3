//! The live file: the rings and open records of a process, in memory that survives it.

use super::own_file::OwnFile;
use crate::format::{LIVE_EXTENSION, live};
use libc::MAP_SHARED;
use rocprof_record::LossCounters;
use std::ffi::CString;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Release};
use std::sync::{Mutex, PoisonError};

const SHARED_MEMORY: &str = "/dev/shm";

pub struct LiveFile {
    path: PathBuf,
    /// With its length.
    file: Mutex<(OwnFile, u64)>,
    is_beside_trace: bool,
    /// Its first segment.
    process: &'static [AtomicU64],
}

/// Elsewhere, a store to a mapped page may need the network or a new block, and raise `SIGBUS`.
fn is_safe_to_map(directory: &Path) -> bool {
    const XFS: libc::c_long = 0x5846_5342;
    let Ok(directory) = CString::new(directory.as_os_str().as_bytes()) else { return false };
    // SAFETY: the path is a C string, and the structure is plain data.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        libc::statfs(directory.as_ptr(), &mut system) == 0
            && matches!(system.f_type, libc::EXT4_SUPER_MAGIC | libc::TMPFS_MAGIC | XFS)
    }
}

/// Adds a segment, with all its blocks allocated. Returns its first page and what follows its header.
fn append(
    (file, length): &mut (OwnFile, u64),
    segment_type: u64,
    words: usize,
) -> io::Result<(u32, &'static [AtomicU64])> {
    let bytes = live::segment_bytes(words as u64).ok_or(io::ErrorKind::InvalidInput)?;
    let offset = *length as libc::off_t;
    let words = live::HEADER_WORDS + words;
    // SAFETY: the mapping is new and never undone, and the file's new part is zeros.
    let segment: &[AtomicU64] = file.with(|file| unsafe {
        let (descriptor, access) = (file.as_raw_fd(), libc::PROT_READ | libc::PROT_WRITE);
        let error = match libc::posix_fallocate(descriptor, offset, bytes as libc::off_t) {
            0 => {
                match libc::mmap(null_mut(), bytes as usize, access, MAP_SHARED, descriptor, offset)
                {
                    libc::MAP_FAILED => io::Error::last_os_error(),
                    pages => return Ok(std::slice::from_raw_parts(pages.cast(), words)),
                }
            }
            error => io::Error::from_raw_os_error(error),
        };
        // A part may have been allocated, and the trace file needs it more.
        let _ = file.set_len(offset as u64);
        Err(error)
    })?;
    segment[1].store((words - live::HEADER_WORDS) as u64, Release);
    segment[0].store(segment_type, Release);
    *length += bytes;
    Ok(((offset as u64 / live::PAGE_BYTES) as u32, &segment[live::HEADER_WORDS..]))
}

impl LiveFile {
    /// Beside the trace file if that is safe, else in shared memory.
    pub fn create(trace_file: &Path, nonce: u64) -> io::Result<Self> {
        let in_shared_memory = || {
            Self::create_at(
                Path::new(SHARED_MEMORY).join(format!("rocprof-rs-{nonce:016x}")),
                nonce,
                false,
            )
        };
        if !trace_file.parent().is_some_and(is_safe_to_map) {
            return in_shared_memory();
        }
        Self::create_at(trace_file.to_owned(), nonce, true).or_else(|_| in_shared_memory())
    }

    fn create_at(stem: PathBuf, nonce: u64, is_beside_trace: bool) -> io::Result<Self> {
        // The trace's directory may be private, and shared memory is not.
        let mode = if is_beside_trace { OwnFile::SHARED } else { OwnFile::PRIVATE };
        let path = stem.with_extension(LIVE_EXTENSION);
        let mut file = (OwnFile::create(path.clone(), mode)?, 0);
        let words = live::LOSSES_WORD + size_of::<LossCounters>() / 8;
        let (_, process) = append(&mut file, live::PROCESS, words)
            .inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        process[0].store(nonce, Release);
        Ok(Self { path, file: Mutex::new(file), is_beside_trace, process })
    }

    /// How the trace file refers to it.
    pub fn name_from(&self, trace_file: &Path) -> String {
        let beside =
            trace_file.parent().and_then(|directory| self.path.strip_prefix(directory).ok());
        beside.unwrap_or(&self.path).to_string_lossy().into_owned()
    }

    pub fn losses(&self) -> &'static LossCounters {
        // SAFETY: the counters are just that many atomic words.
        unsafe { &*self.process[live::LOSSES_WORD..].as_ptr().cast() }
    }

    pub fn is_beside_trace(&self) -> bool {
        self.is_beside_trace
    }

    /// Should the trace not get closed, a reader then knows that the process did not die.
    pub fn note_exit(&self) {
        self.process[live::EXITING_WORD].store(1, Release);
    }

    /// With the number by which chunks refer to it.
    pub fn add_ring(&self, words: usize) -> io::Result<(u32, &'static [AtomicU64])> {
        self.add(live::RING, words)
    }

    pub fn add_slots(&self, words: usize) -> io::Result<&'static [AtomicU64]> {
        Ok(self.add(live::SLOTS, words)?.1)
    }

    fn add(&self, segment_type: u64, words: usize) -> io::Result<(u32, &'static [AtomicU64])> {
        append(&mut self.file.lock().unwrap_or_else(PoisonError::into_inner), segment_type, words)
            .inspect_err(|_| self.process[live::PARTIAL_WORD].store(1, Release))
    }

    /// The memory stays, for threads that are still using it.
    pub fn remove(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
