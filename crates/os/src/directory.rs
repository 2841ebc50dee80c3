//! Lists a directory without `opendir`, which calls the program's `malloc`.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// The offsets of the length and of the name in a `linux_dirent64`.
const LENGTH_OFFSET: usize = 16;
const NAME_OFFSET: usize = 19;

/// Returns the names in a directory, without `.` and `..`.
fn entries_of(directory: &Path) -> io::Result<Vec<OsString>> {
    let file = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(directory)?;
    let (mut names, mut buffer) = (Vec::new(), vec![0u8; 16 << 10]);
    loop {
        // SAFETY: the buffer has that much space.
        let filled = unsafe {
            libc::syscall(libc::SYS_getdents64, file.as_raw_fd(), buffer.as_mut_ptr(), buffer.len())
        };
        let mut rest = match usize::try_from(filled) {
            Ok(0) => return Ok(names),
            Ok(filled) => &buffer[..filled],
            Err(_) => return Err(io::Error::last_os_error()),
        };
        while !rest.is_empty() {
            let length = u16::from_ne_bytes([rest[LENGTH_OFFSET], rest[LENGTH_OFFSET + 1]]);
            let name = CStr::from_bytes_until_nul(&rest[NAME_OFFSET..]).unwrap_or_default();
            if ![c".", c".."].contains(&name) {
                names.push(OsStr::from_bytes(name.to_bytes()).to_owned());
            }
            rest = &rest[length.into()..];
        }
    }
}

/// Returns the IDs of this process's threads, or none if `/proc` is not mounted.
pub fn thread_ids() -> Vec<libc::pid_t> {
    let names = entries_of(Path::new("/proc/self/task")).unwrap_or_default();
    names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_of_several_reads_is_listed_as_the_standard_library_lists_it() {
        let directory = Path::new("/usr/bin");
        let entries = directory.read_dir().unwrap();
        let expected: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(entries_of(directory).unwrap(), expected);
        assert!(entries_of(&directory.join("env")).is_err());
    }
}
