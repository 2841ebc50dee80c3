//! A file of ours in a process that may close any descriptor, and reuse its number.

use std::ffi::CString;
use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Programs and shells count on the low numbers being theirs.
const FIRST_DESCRIPTOR: i32 = 700;
/// Another thread may close the descriptor just after we have checked it.
const ATTEMPTS: usize = 100;

pub(super) struct OwnFile {
    path: PathBuf,
    identity: (u64, u64),
    file: Option<File>,
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
    // SAFETY: the descriptor is open, and the duplicate is ours alone.
    unsafe {
        let moved = [FIRST_DESCRIPTOR, libc::STDERR_FILENO + 1]
            .into_iter()
            .map(|first| libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, first))
            .find(|&descriptor| descriptor >= 0);
        Ok(moved.map_or(file, |descriptor| File::from_raw_fd(descriptor)))
    }
}

fn deleted() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "the file was deleted")
}

impl OwnFile {
    /// Modes, of which the umask takes its part.
    pub(super) const SHARED: u32 = 0o666;
    pub(super) const PRIVATE: u32 = 0o600;

    /// Fails if anything, even a symbolic link, has the name.
    pub(super) fn create(path: PathBuf, mode: u32) -> io::Result<Self> {
        let file = open(&path, OpenOptions::new().create_new(true).mode(mode))?;
        Ok(Self { identity: identity(&file.metadata()?), file: Some(file), path })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Opens it again if the descriptor is no longer ours. `NotFound` says that it was deleted.
    pub(super) fn with<T>(&mut self, work: impl Fn(&File) -> io::Result<T>) -> io::Result<T> {
        let is_closed = |error: &io::Error| error.raw_os_error() == Some(libc::EBADF);
        let mut attempt = || self.get().and_then(&work);
        let mut attempts = (1..ATTEMPTS).map(|_| attempt());
        attempts.find(|result| !result.as_ref().is_err_and(is_closed)).unwrap_or_else(attempt)
    }

    fn get(&mut self) -> io::Result<&File> {
        let (file, metadata) = self.take_if_ours().map_or_else(|| self.reopen(), Ok)?;
        // Some file systems count no links at all.
        if metadata.nlink() == 0 && !self.has_its_name() {
            return Err(deleted());
        }
        Ok(self.file.insert(file))
    }

    fn reopen(&self) -> io::Result<(File, Metadata)> {
        let file = open(&self.path, &mut OpenOptions::new())?;
        let metadata = file.metadata()?;
        if identity(&metadata) == self.identity { Ok((file, metadata)) } else { Err(deleted()) }
    }

    fn take_if_ours(&mut self) -> Option<(File, Metadata)> {
        let file = self.file.take()?;
        if let Some(metadata) = file.metadata().ok().filter(|it| identity(it) == self.identity) {
            return Some((file, metadata));
        }
        // Closing it would close the program's file.
        let _ = file.into_raw_fd();
        None
    }

    fn has_its_name(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|metadata| identity(&metadata) == self.identity)
    }

    pub(super) fn remove(&self) {
        if self.has_its_name() {
            let _ = std::fs::remove_file(&self.path);
        }
    }

    /// Takes another file's name, in one step.
    pub(super) fn replace(&mut self, other: &Path) -> io::Result<()> {
        let [from, to] = [&self.path, other].map(|path| CString::new(path.as_os_str().as_bytes()));
        let (from, to, here) = (from?, to?, libc::AT_FDCWD);
        // Before a plain rename over a file, ext4 starts to write the new one out, and we would wait.
        // SAFETY: both paths are C strings.
        let exchange = unsafe {
            let flags = libc::RENAME_EXCHANGE;
            libc::syscall(libc::SYS_renameat2, here, from.as_ptr(), here, to.as_ptr(), flags)
        };
        match exchange {
            0 => _ = std::fs::remove_file(&self.path),
            _ => std::fs::rename(&self.path, other)?,
        }
        self.path = other.to_owned();
        Ok(())
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        self.take_if_ours();
    }
}
