//! Runs `rocprof-rs finish`, which writes the summary and the exports.
//!
//! The command answers on one pipe, with two texts that each end in a zero byte: the summary, and
//! then its messages. Its exit status would tell nothing, since a thread of the program may take it.

use super::child::Child;
use rocprof_os::Timeout;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) const NAME: &str = "rocprof-rs";

/// Finds the command in the library's directory, as in a build tree, or in the prefix's `bin`.
pub(super) fn find(library: &Path) -> Option<PathBuf> {
    let library = CString::new(library.as_os_str().as_bytes()).ok()?;
    // `Path::canonicalize` would allocate from the program's allocator, which may be gone by now.
    let mut buffer = vec![0u8; libc::PATH_MAX as usize];
    // SAFETY: the path is a C string, and the buffer has the size that the call requires.
    if unsafe { libc::realpath(library.as_ptr(), buffer.as_mut_ptr().cast()) }.is_null() {
        return None;
    }
    let library = OsStr::from_bytes(CStr::from_bytes_until_nul(&buffer).ok()?.to_bytes());
    let directory = Path::new(library).parent()?;
    [directory.join(NAME), directory.with_file_name("bin").join(NAME)]
        .into_iter()
        .find(|path| path.is_file())
}

/// Holds the running command. Dropping it ends the command.
pub(super) struct Finish {
    child: Child,
    received: Vec<u8>,
}

impl Finish {
    pub(super) fn start(program: &Path, trace: &Path, flags: &[&str]) -> io::Result<Self> {
        let mut words: Vec<OsString> = vec![program.into(), "finish".into(), trace.into()];
        words.extend(flags.iter().chain(&["--"]).map(OsString::from));
        // A file's name may have any argument or variable in it. The loader's variables are meant
        // for the program alone.
        words.extend(std::env::args_os());
        let variables =
            std::env::vars_os().filter(|(name, _)| !name.as_bytes().starts_with(b"LD_"));
        let variables = variables.map(|(name, value)| [name, value].join(OsStr::new("=")));
        let c_string = |text: OsString| CString::new(text.into_vec());
        let words: Vec<CString> = words.into_iter().map(c_string).collect::<Result<_, _>>()?;
        let variables: Vec<CString> = variables.map(c_string).collect::<Result<_, _>>()?;
        Ok(Self { child: Child::start(&words, &variables)?, received: Vec::new() })
    }

    /// Waits for the summary. Returns `None` unless it came whole and in time.
    pub(super) fn summary(&mut self, limit: Duration) -> Option<String> {
        self.text(0, limit).ok().filter(|summary| !summary.is_empty())
    }

    /// Waits for the end of the work, and returns the command's messages.
    pub(super) fn messages(&mut self, limit: Duration) -> io::Result<String> {
        self.text(1, limit)
    }

    fn text(&mut self, index: usize, limit: Duration) -> io::Result<String> {
        let mut timeout = Timeout::new(limit);
        loop {
            let mut texts = self.received.split_inclusive(|&byte| byte == 0);
            if let Some([text @ .., 0]) = texts.nth(index) {
                return Ok(String::from_utf8_lossy(text).into_owned());
            }
            self.child.read(&mut self.received, &mut timeout)?;
        }
    }
}
