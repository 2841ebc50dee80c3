//! Lists a directory with no `malloc`, since a ring may grow inside a signal handler.

use std::ffi::{CStr, OsStr};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// The offsets of an entry's length and its name, in the kernel's `linux_dirent64`.
const ENTRY_LENGTH: usize = 16;
const ENTRY_NAME: usize = 19;

/// Calls `visit` with the open directory and each name in it that has the extension.
pub(crate) fn for_each_name(
    directory: &Path,
    extension: &str,
    mut visit: impl FnMut(&File, &CStr),
) -> io::Result<()> {
    let directory =
        OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY).open(directory)?;
    let mut buffer = [0u8; 2048];
    loop {
        // SAFETY: the kernel writes no more than the buffer's length.
        let length = unsafe {
            libc::syscall(
                libc::SYS_getdents64,
                directory.as_raw_fd(),
                buffer.as_mut_ptr(),
                buffer.len(),
            )
        };
        let mut entries = match usize::try_from(length) {
            Ok(0) => return Ok(()),
            Ok(length) => &buffer[..length],
            Err(_) => return Err(io::Error::last_os_error()),
        };
        while !entries.is_empty() {
            let length = u16::from_ne_bytes([entries[ENTRY_LENGTH], entries[ENTRY_LENGTH + 1]]);
            let (entry, rest) = entries.split_at(length.into());
            let name = CStr::from_bytes_until_nul(&entry[ENTRY_NAME..]).unwrap_or_default();
            if as_path(name).extension().is_some_and(|found| found == extension) {
                visit(&directory, name);
            }
            entries = rest;
        }
    }
}

pub(crate) fn as_path(name: &CStr) -> &Path {
    OsStr::from_bytes(name.to_bytes()).as_ref()
}
