//! Names a process's files so that it never touches another's.

use super::own_file::OwnFile;
use crate::{Metadata, TRACE_EXTENSION};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Holds a new, empty trace file. The process's other files differ from it only in their extension.
pub struct NewTraceFile {
    pub(crate) file: OwnFile,
    /// Which of the possible names it has, from 1.
    pub(crate) number: u64,
}

/// Returns whether the directory is another user's link in a directory that is open to all. Linux
/// has the same rule, but `fs.protected_symlinks` may have turned it off.
fn is_untrusted_link(directory: &Path) -> bool {
    const OPEN_TO_ALL: u32 = libc::S_ISVTX | libc::S_IWOTH;
    let Some(parent) = directory.parent().and_then(|parent| parent.metadata().ok()) else {
        return false;
    };
    // SAFETY: the call has no arguments and cannot fail.
    let trusted = [unsafe { libc::geteuid() }, parent.uid()];
    // A slash at the end would follow the link.
    let link = directory.components().as_path().symlink_metadata();
    parent.mode() & OPEN_TO_ALL == OPEN_TO_ALL
        && link.is_ok_and(|link| link.is_symlink() && !trusted.contains(&link.uid()))
}

fn create_directory(directory: &Path, mode: u32) -> io::Result<()> {
    // The end of the process interrupts every thread once, and a call to a file server then fails
    // with `EINTR`.
    while let Err(error) = std::fs::DirBuilder::new().recursive(true).mode(mode).create(directory) {
        if error.kind() != ErrorKind::Interrupted {
            return Err(error);
        }
    }
    if is_untrusted_link(directory) {
        return Err(io::Error::other("it is another user's link, in a directory open to all"));
    }
    Ok(())
}

impl NewTraceFile {
    /// Creates the directory and a trace file in it. `exec` keeps the pid, so the name may need a
    /// number after it. A new directory for a capture or a snapshot is its owner's alone.
    pub fn claim(directory: &Path, metadata: &Metadata) -> io::Result<Self> {
        let is_private = metadata.capture_since.is_some() || metadata.snapshot_since.is_some();
        if let Some(parent) = directory.parent().filter(|_| is_private) {
            create_directory(parent, 0o777)?;
        }
        create_directory(directory, if is_private { 0o700 } else { 0o777 })?;
        let mut number = 1;
        loop {
            match OwnFile::create(Self::path_of(directory, metadata, number), OwnFile::SHARED) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                result => return result.map(|file| Self { file, number }),
            }
        }
    }

    pub(crate) fn path_of(directory: &Path, metadata: &Metadata, number: u64) -> PathBuf {
        let [program, host] = [&metadata.program, &metadata.host].map(|text| -> String {
            text.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
        });
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        directory.join(format!("{program}-{host}-{}{suffix}.{TRACE_EXTENSION}", metadata.pid))
    }

    pub fn path(&self) -> PathBuf {
        self.file.path().to_owned()
    }
}
