//! Writes an output file so that a failure leaves what was there before.

use rocprof_export::Error;
use rocprof_trace::TRACE_EXTENSION;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub fn write<T>(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<T, Error>,
) -> io::Result<T> {
    write_or_fail(path, fill).map_err(|error| match error {
        Error::Write(error) => {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
        }
        Error::Read(error) => io::Error::other(error),
    })
}

fn write_or_fail<T>(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<T, Error>,
) -> Result<T, Error> {
    if path == Path::new("-") {
        return fill(&mut io::stdout().lock());
    }
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    if target.extension().is_some_and(|extension| extension == TRACE_EXTENSION) {
        return Err(io::Error::other("that is the name of a trace file").into());
    }
    // A pipe or a device cannot be replaced, and a link is not ours to replace.
    if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return fill(&mut File::create(path)?);
    }
    let directory =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(directory)?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)?;
    let result = fill(file.as_file_mut())?;
    file.persist(path).map_err(|error| error.error)?;
    Ok(result)
}
