//! Names a process's files so that it never touches another's.

use super::own_file::OwnFile;
use crate::TRACE_EXTENSION;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// A new, empty trace file. The process's other files differ from it only in their extension.
pub struct Stem(pub(super) OwnFile);

impl Stem {
    /// Makes the directory too. `exec` keeps the pid, so a name may need a number after it.
    pub fn claim(directory: &Path, program: &str, host: &str, pid: u32) -> io::Result<Self> {
        let plain = |text: &str| -> String {
            text.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
        };
        let name = format!("{}-{}-{pid}", plain(program), plain(host));
        std::fs::create_dir_all(directory)?;
        let mut attempt = 1;
        loop {
            let suffix = if attempt == 1 { String::new() } else { format!("-{attempt}") };
            match OwnFile::create(directory.join(format!("{name}{suffix}.{TRACE_EXTENSION}"))) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
                result => return result.map(Self),
            }
        }
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().to_owned()
    }
}
