//! Examines a program's file, to see whether the library can be preloaded into it.

use object::Endianness;
use object::elf::{FileHeader64, PT_INTERP};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Linkage {
    Dynamic,
    Static,
    /// A script, or a file that we may not read.
    Unknown,
}

/// Finds a program's file in the way that a shell does.
pub fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        return Path::new(program).is_file().then(|| program.into());
    }
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
    };
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|place| place.join(program))
        .find(is_executable)
}

/// Returns how a program is linked.
pub fn linkage(program: &Path) -> Linkage {
    let has_loader = || {
        let file = &ReadCache::new(File::open(program).ok()?);
        let header = FileHeader64::<Endianness>::parse(file).ok()?;
        let order = header.endian().ok()?;
        Some(
            header
                .program_headers(order, file)
                .ok()?
                .iter()
                .any(|segment| segment.p_type(order) == PT_INTERP),
        )
    };
    has_loader()
        .map_or(Linkage::Unknown, |has| if has { Linkage::Dynamic } else { Linkage::Static })
}

/// Returns what keeps the library out of the program, if anything does, and the way around it.
pub fn obstacle(program: &Path) -> Option<(&'static str, &'static str)> {
    let file = program.metadata().ok()?;
    // SAFETY: the calls cannot fail.
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    let changes_identity = file.mode() & libc::S_ISUID != 0 && file.uid() != user
        || file.mode() & libc::S_ISGID != 0 && file.gid() != group;
    if changes_identity {
        Some((
            "is setuid or setgid, so the loader ignores LD_PRELOAD",
            "run a copy without that bit",
        ))
    } else if linkage(program) == Linkage::Static {
        Some(("is linked statically, so no library can be preloaded", "link it dynamically"))
    } else {
        None
    }
}
