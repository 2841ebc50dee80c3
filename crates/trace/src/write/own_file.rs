//! Keeps a file of ours usable in a program that may close any descriptor and reuse its number.

use std::ffi::CString;
use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Programs and shells count on the low numbers being theirs.
const FIRST_DESCRIPTOR: i32 = 700;
/// Another thread may close the descriptor just after we have checked it.
const ATTEMPTS: usize = 100;

pub(crate) struct OwnFile {
    path: PathBuf,
    identity: (u64, u64),
    file: Option<File>,
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(path)
}

/// Returns the file with its status, or `None` if the program has closed the descriptor and perhaps
/// used its number again.
fn checked(file: File, expected: (u64, u64)) -> Option<(File, Metadata)> {
    if let Some(metadata) = file.metadata().ok().filter(|found| identity(found) == expected) {
        return Some((file, metadata));
    }
    // Closing it would close the program's file.
    let _ = file.into_raw_fd();
    None
}

/// Moves a file to a high descriptor. Each call takes another number, since a thread of ours may be
/// about to use the last one, unaware that it was closed.
fn moved_up(file: File, expected: (u64, u64)) -> File {
    static MOVES: AtomicU8 = AtomicU8::new(0);
    let first = FIRST_DESCRIPTOR + i32::from(MOVES.fetch_add(1, Relaxed));
    // SAFETY: the calls take plain numbers.
    let copy_from =
        |first: i32| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, first) };
    let copy = [first, libc::STDERR_FILENO + 1].into_iter().map(copy_from).find(|&copy| copy >= 0);
    let Some(copy) = copy else { return file };
    drop(checked(file, expected));
    // SAFETY: the copy is ours alone.
    unsafe { File::from_raw_fd(copy) }
}

/// Moves a file to one of the descriptors that the library uses.
pub fn out_of_the_programs_way(file: File) -> io::Result<File> {
    let identity = identity(&file.metadata()?);
    Ok(moved_up(file, identity))
}

/// Makes the process's table of descriptors large enough for ours. Call it only while the process
/// has one thread. With two, Linux waits for an RCU grace period, 10 ms or more, to enlarge the table.
pub fn reserve_descriptors() {
    // SAFETY: the calls take plain numbers, and only the descriptors that they return are closed.
    unsafe {
        let low = libc::eventfd(0, libc::EFD_CLOEXEC);
        if low >= 0 {
            let high = libc::fcntl(low, libc::F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR);
            libc::close(low);
            if high >= 0 {
                libc::close(high);
            }
        }
    }
}

fn deleted() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "the file was deleted")
}

impl OwnFile {
    /// The mode of a file that others may read, as far as the umask allows.
    pub(super) const SHARED: u32 = 0o666;
    pub(super) const PRIVATE: u32 = 0o600;

    /// Creates the file. It fails if anything, even a symbolic link, has the name.
    pub(super) fn create(path: PathBuf, mode: u32) -> io::Result<Self> {
        let file = open(&path, OpenOptions::new().create_new(true).mode(mode))?;
        let identity = identity(&file.metadata()?);
        Ok(Self { identity, file: Some(moved_up(file, identity)), path })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Runs `work` on the file, which is opened again if the descriptor is no longer ours.
    /// `NotFound` says that the file was deleted.
    pub(crate) fn with<T>(&mut self, work: impl Fn(&File) -> io::Result<T>) -> io::Result<T> {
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
        if !self.has_its_name() {
            return Err(deleted());
        }
        let low = checked(open(&self.path, &mut OpenOptions::new())?, self.identity);
        low.and_then(|(low, _)| checked(moved_up(low, self.identity), self.identity))
            .ok_or_else(|| io::Error::from_raw_os_error(libc::EBADF))
    }

    fn take_if_ours(&mut self) -> Option<(File, Metadata)> {
        checked(self.file.take()?, self.identity)
    }

    fn has_its_name(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|metadata| identity(&metadata) == self.identity)
    }

    pub(crate) fn remove(&self) {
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
