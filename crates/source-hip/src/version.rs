//! Reads HIP's version from its files, since asking HIP would initialize it.

use std::path::Path;

/// Returns the version of the library at that path, as `major * 10000 + minor * 100`.
pub fn of_library(path: &Path) -> Option<u64> {
    let path = std::fs::canonicalize(path).ok()?;
    let (_, numbers) = path.file_name()?.to_str()?.split_once(".so.")?;
    let mut numbers = numbers.split('.').map(|number| number.parse::<u64>().ok());
    let major = numbers.next()??;
    let minor = numbers.next().flatten().or_else(|| installed_minor(&path, major));
    Some(major * 10_000 + minor.unwrap_or(0) * 100)
}

/// Returns the minor version from the file in which compilers look it up. A Python wheel has that
/// file, but keeps the library only under its SONAME, which has no minor version.
fn installed_minor(library: &Path, major: u64) -> Option<u64> {
    let text =
        std::fs::read_to_string(library.parent()?.with_file_name("share/hip/version")).ok()?;
    let number = |name| text.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok());
    number("HIP_VERSION_MINOR=").filter(|_| number("HIP_VERSION_MAJOR=") == Some(major))
}
