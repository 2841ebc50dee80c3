//! Reads the kernel's list of the process's mappings, which takes none of the loader's locks.

use std::ops::Range;

/// Holds a line of the list.
pub(crate) struct Mapping<'a> {
    pub(crate) addresses: Range<usize>,
    pub(crate) file_offset: usize,
    /// The file's path, which is empty if there is no file.
    pub(crate) path: &'a [u8],
}

/// Holds the list as it was at one moment.
pub(crate) struct Maps(Vec<u8>);

impl Maps {
    /// Reads the calling thread's list. That of the process is empty once its first thread has ended.
    pub(crate) fn read() -> Self {
        Self(std::fs::read("/proc/thread-self/maps").unwrap_or_default())
    }

    /// Returns the mappings, lowest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Mapping<'_>> {
        self.0.split(|&byte| byte == b'\n').filter_map(parse)
    }
}

/// Parses a line of the form `start-end permissions offset device inode path`.
fn parse(line: &[u8]) -> Option<Mapping<'_>> {
    let slash = line.iter().position(|&byte| byte == b'/');
    let (fields, path) = line.split_at(slash.unwrap_or(line.len()));
    let hex = |digits| usize::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let mut fields = fields.split(|byte| b"- ".contains(byte));
    let addresses = hex(fields.next()?)?..hex(fields.next()?)?;
    let file_offset = hex(line.split(|&byte| byte == b' ').nth(2)?)?;
    Some(Mapping { addresses, file_offset, path: path.strip_suffix(b" (deleted)").unwrap_or(path) })
}
