//! A file of ours in a process that may close any descriptor, and reuse its number.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Programs and shells count on the low numbers being theirs.
const FIRST_DESCRIPTOR: i32 = 700;

pub(super) struct OwnFile {
    path: PathBuf,
    identity: (u64, u64),
    file: Option<File>,
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn open(path: &Path, create: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    let file = options
        .read(true)
        .write(true)
        .create_new(create)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)?;
    // SAFETY: the descriptor is open, and the duplicate is ours alone.
    unsafe {
        let moved = [FIRST_DESCRIPTOR, libc::STDERR_FILENO + 1]
            .into_iter()
            .map(|first| libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, first))
            .find(|&descriptor| descriptor >= 0);
        Ok(moved.map_or(file, |descriptor| File::from_raw_fd(descriptor)))
    }
}

impl OwnFile {
    /// Fails if anything, even a symbolic link, has the name.
    pub(super) fn create(path: PathBuf) -> io::Result<Self> {
        let file = open(&path, true)?;
        Ok(Self { identity: identity(&file)?, file: Some(file), path })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Opens it again if the descriptor is no longer ours.
    pub(super) fn get(&mut self) -> io::Result<&File> {
        let file = self.take_if_ours().map_or_else(|| self.reopen(), Ok)?;
        Ok(self.file.insert(file))
    }

    fn reopen(&self) -> io::Result<File> {
        let file = open(&self.path, false)?;
        if identity(&file)? == self.identity {
            Ok(file)
        } else {
            Err(io::Error::other("the file was replaced"))
        }
    }

    fn take_if_ours(&mut self) -> Option<File> {
        let file = self.file.take()?;
        if identity(&file).is_ok_and(|identity| identity == self.identity) {
            return Some(file);
        }
        // Closing it would close the program's file.
        let _ = file.into_raw_fd();
        None
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        self.take_if_ours();
    }
}
