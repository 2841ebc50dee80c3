//! Writes one file's content, either to a file that appears when it is whole, or to a stream.

use super::file_set::{Existing, FileSet};
use rocprof_export::Error;
use rocprof_trace::TRACE_EXTENSION;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Where the one file of a format goes.
pub enum Target {
    /// Standard output, a pipe or a device, none of which can be replaced.
    Stream(Box<dyn Write + Send>),
    File(FileSet),
}

impl Target {
    pub fn open(path: &Path, usual_suffix: &str, existing: Existing) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stream(Box::new(io::stdout())));
        }
        let resolved = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if resolved.extension().is_some_and(|extension| extension == TRACE_EXTENSION) {
            return Err(io::Error::other("that is the name of a trace file"));
        }
        // A link is not ours to replace.
        let is_special = path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file());
        if is_special && existing == Existing::Replace {
            return Ok(Self::Stream(Box::new(File::create(path)?)));
        }
        Ok(Self::File(FileSet::single(path, usual_suffix)))
    }

    /// Has `fill` write the content. Returns the file's name, or nothing for a stream.
    pub fn write(
        self,
        existing: Existing,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<(), Error>,
    ) -> Result<Vec<PathBuf>, Error> {
        match self {
            Self::Stream(mut stream) => {
                fill(&mut stream)?;
                stream.flush()?;
                Ok(Vec::new())
            }
            file => file.write_by_name(existing, |mut file, _| fill(&mut file)),
        }
    }

    /// Does the same as [`Target::write`], for a writer that needs a real file, as SQLite does.
    pub fn write_by_name(
        self,
        existing: Existing,
        fill: impl FnOnce(File, &Path) -> Result<(), Error>,
    ) -> Result<Vec<PathBuf>, Error> {
        match self {
            Self::Stream(mut stream) => {
                let (file, path) = tempfile::NamedTempFile::new()?.into_parts();
                fill(file, &path)?;
                io::copy(&mut File::open(&path)?, &mut stream)?;
                stream.flush()?;
                Ok(Vec::new())
            }
            Self::File(mut set) => {
                let (file, path) = set.create_first()?;
                fill(file, &path)?;
                Ok(set.publish(existing)?)
            }
        }
    }
}

/// Adds the name of the output to a write error.
pub fn explain(path: &Path, error: Error) -> io::Error {
    match error {
        Error::Write(error) => {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
        }
        other => io::Error::other(other),
    }
}

/// Replaces one file.
pub fn write(
    path: &Path,
    fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<(), Error>,
) -> io::Result<()> {
    let target = Target::open(path, "", Existing::Replace).map_err(Error::from);
    let written = target.and_then(|target| target.write(Existing::Replace, fill));
    written.map(drop).map_err(|error| explain(path, error))
}
