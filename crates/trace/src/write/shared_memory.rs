//! Keeps all live files in `/dev/shm` together within a share of it.
//!
//! MPI, RCCL and data loaders map files there too, and get `SIGBUS` if it is full. Docker gives it
//! 64 MiB. Processes agree with no lock: each first extends its file, which takes no space, then
//! adds up the lengths of all live files, and only allocates if the sum is within the share.

use crate::directory::{as_path, for_each_name};
use crate::format::LIVE_EXTENSION;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

pub(crate) const DIRECTORY: &str = "/dev/shm";
const NAME_PREFIX: &str = "rocprof-rs-";

/// All live files together take at most one part in this many, and leave as much free.
const SHARE: u64 = 8;
/// Stands in for the size of a file system that has no limit.
const UNLIMITED_BYTES: u64 = 8 << 30;
/// A file claims this fraction of the share beyond its need, so that it seldom has to ask.
const CLAIM_AHEAD: u64 = 16384;

/// Says how much of the share may be in use for a request to be granted, in quarters.
#[derive(Clone, Copy)]
pub(super) enum Priority {
    /// A backlog beyond its usual size.
    Low = 2,
    /// A larger ring, or the usual backlog.
    Normal = 3,
    /// What a process or a thread needs to have anything survive it.
    High = 4,
}

pub(super) fn path_for(nonce: u64) -> PathBuf {
    path_in_shared_memory(nonce, LIVE_EXTENSION)
}

/// Returns the path for a file of ours in shared memory.
pub fn path_in_shared_memory(nonce: u64, extension: &str) -> PathBuf {
    Path::new(DIRECTORY).join(format!("{NAME_PREFIX}{nonce:016x}.{extension}"))
}

/// Returns the paths in shared memory that have the extension, whoever owns them.
pub fn files_in_shared_memory(extension: &str) -> Vec<PathBuf> {
    let (directory, mut paths) = (Path::new(DIRECTORY), Vec::new());
    let _ =
        for_each_name(directory, extension, |_, name| paths.push(directory.join(as_path(name))));
    paths
}

/// Extends a live file to at least `needed` bytes, and returns its length. Fails with
/// [`ErrorKind::QuotaExceeded`] if the share does not allow it. The caller then restores the length.
pub(super) fn claim(file: &File, needed: u64, priority: Priority) -> io::Result<u64> {
    let (share, free) = share_and_free_bytes(file)?;
    let length = needed + share / CLAIM_AHEAD;
    let added = length.saturating_sub(file.metadata()?.len());
    file.set_len(length)?;
    if free < share + added || claimed_by_all()? > share / 4 * priority as u64 {
        return Err(ErrorKind::QuotaExceeded.into());
    }
    Ok(length)
}

/// Returns whether live files take more than a quarter of their share.
pub(crate) fn is_crowded() -> bool {
    let is_crowded = |(share, _)| Ok(claimed_by_all()? > share / 4);
    let space = File::open(DIRECTORY).and_then(|directory| share_and_free_bytes(&directory));
    space.and_then(is_crowded).unwrap_or(false)
}

fn share_and_free_bytes(file: &File) -> io::Result<(u64, u64)> {
    // SAFETY: the structure is plain data, valid for the call.
    let system = unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        if libc::fstatfs(file.as_raw_fd(), &mut system) != 0 {
            return Err(io::Error::last_os_error());
        }
        system
    };
    let [size, free] = match system.f_blocks {
        0 => [UNLIMITED_BYTES; 2],
        blocks => [blocks, system.f_bavail].map(|blocks| blocks * system.f_bsize as u64),
    };
    Ok((size / SHARE, free))
}

fn claimed_by_all() -> io::Result<u64> {
    let mut sum = 0u64;
    for_each_name(DIRECTORY.as_ref(), LIVE_EXTENSION, |directory, name| {
        // SAFETY: the name is a C string, and the structure is plain data. It stays zero if the
        // file has just been removed.
        let bytes = unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            let flags = libc::AT_SYMLINK_NOFOLLOW;
            libc::fstatat(directory.as_raw_fd(), name.as_ptr(), &mut status, flags);
            status.st_size
        };
        sum = sum.saturating_add(bytes as u64);
    })?;
    Ok(sum)
}
