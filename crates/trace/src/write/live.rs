//! The live file: the rings and open records of a process, in memory that survives it.

use super::own_file::OwnFile;
use crate::format::{LIVE_EXTENSION, live};
use rocprof_record::LossCounters;
use std::ffi::CString;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Release};
use std::sync::{Mutex, PoisonError};

const SHARED_MEMORY: &str = "/dev/shm";

pub struct LiveFile {
    path: PathBuf,
    /// With its length.
    file: Mutex<(OwnFile, u64)>,
    losses: &'static LossCounters,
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
    let descriptor = file.get()?.as_raw_fd();
    let offset = *length as libc::off_t;
    // SAFETY: the mapping is new and never undone, and the file's new part is zeros.
    let segment: &[AtomicU64] = unsafe {
        if let error @ 1.. = libc::posix_fallocate(descriptor, offset, bytes as libc::off_t) {
            return Err(io::Error::from_raw_os_error(error));
        }
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let pages = libc::mmap(
            std::ptr::null_mut(),
            bytes as usize,
            access,
            libc::MAP_SHARED,
            descriptor,
            offset,
        );
        if pages == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        std::slice::from_raw_parts(pages.cast(), live::HEADER_WORDS + words)
    };
    segment[1].store(words as u64, Release);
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
            )
        };
        if !trace_file.parent().is_some_and(is_safe_to_map) {
            return in_shared_memory();
        }
        Self::create_at(trace_file.to_owned(), nonce).or_else(|_| in_shared_memory())
    }

    fn create_at(stem: PathBuf, nonce: u64) -> io::Result<Self> {
        let path = stem.with_extension(LIVE_EXTENSION);
        let mut file = (OwnFile::create(path.clone())?, 0);
        let words = live::LOSSES_WORD + size_of::<LossCounters>() / 8;
        let (_, process) = append(&mut file, live::PROCESS, words)
            .inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        process[0].store(nonce, Release);
        // SAFETY: the counters are just that many atomic words.
        let losses = unsafe { &*process[live::LOSSES_WORD..].as_ptr().cast() };
        Ok(Self { path, file: Mutex::new(file), losses })
    }

    /// How the trace file refers to it.
    pub fn name_from(&self, trace_file: &Path) -> String {
        let beside =
            trace_file.parent().and_then(|directory| self.path.strip_prefix(directory).ok());
        beside.unwrap_or(&self.path).to_string_lossy().into_owned()
    }

    pub fn losses(&self) -> &'static LossCounters {
        self.losses
    }

    /// With the number by which chunks refer to it.
    pub fn add_ring(&self, words: usize) -> io::Result<(u32, &'static [AtomicU64])> {
        append(&mut self.file.lock().unwrap_or_else(PoisonError::into_inner), live::RING, words)
    }

    pub fn add_slots(&self, words: usize) -> io::Result<&'static [AtomicU64]> {
        Ok(append(
            &mut self.file.lock().unwrap_or_else(PoisonError::into_inner),
            live::SLOTS,
            words,
        )?
        .1)
    }

    /// The memory stays, for threads that are still using it.
    pub fn remove(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
