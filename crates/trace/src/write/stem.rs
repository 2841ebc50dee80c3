//! Names a process's files so that it never touches another's.

use super::own_file::OwnFile;
use crate::TRACE_EXTENSION;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A new, empty trace file. The process's other files differ from it only in their extension.
pub struct Stem(pub(super) OwnFile);

/// Linux's own rule, which `fs.protected_symlinks` may have turned off.
fn is_planted_link(directory: &Path) -> bool {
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

impl Stem {
    /// Makes the directory too. `exec` keeps the pid, so a name may need a number after it.
    pub fn claim(directory: &Path, program: &str, host: &str, pid: u32) -> io::Result<Self> {
        let plain = |text: &str| -> String {
            text.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
        };
        let name = format!("{}-{}-{pid}", plain(program), plain(host));
        std::fs::create_dir_all(directory)?;
        if is_planted_link(directory) {
            return Err(io::Error::other("it is another user's link, in a directory open to all"));
        }
        let mut attempt = 1;
        loop {
            let suffix = if attempt == 1 { String::new() } else { format!("-{attempt}") };
            let path = directory.join(format!("{name}{suffix}.{TRACE_EXTENSION}"));
            match OwnFile::create(path, OwnFile::SHARED) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
                result => return result.map(Self),
            }
        }
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().to_owned()
    }
}
