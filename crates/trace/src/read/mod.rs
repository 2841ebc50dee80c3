//! Reading, after the run or during it.
//!
//! Opening a trace reads its definitions. The events are then streamed, a chunk at a time.

mod chunks;
mod live;
mod open_records;
mod process;

pub use process::{Event, Outcome, Process};

use crate::{TRACE_EXTENSION, Texts, VERSION};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{}: no trace here (no *.{TRACE_EXTENSION} file)", .0.display())]
    NoTrace(PathBuf),
    #[error("{}: not a rocprof-rs trace", .0.display())]
    NotATrace(PathBuf),
    #[error("{}: format version {version} is newer than this release, which reads up to {VERSION}", path.display())]
    TooNew { path: PathBuf, version: u32 },
    #[error("{}: the header is damaged or incomplete", .0.display())]
    DamagedHeader(PathBuf),
}

impl Error {
    fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}

/// The processes of a run.
pub struct Trace {
    pub processes: Vec<Process>,
    pub texts: Texts,
    /// Files that could not be read. The others are still good.
    pub skipped: Vec<Error>,
}

impl Trace {
    /// Opens one trace file, or all that are under a directory.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut files = Vec::new();
        if path.metadata().map_err(Error::io(path))?.is_dir() {
            find_files(path, &mut files)?;
            files.sort();
        } else {
            files.push(path.to_owned());
        }

        let mut trace =
            Self { processes: Vec::new(), texts: Texts::default(), skipped: Vec::new() };
        for file in &files {
            match Process::open(file, &mut trace.texts) {
                Ok(process) => trace.processes.push(process),
                Err(error) => trace.skipped.push(error),
            }
        }
        if trace.processes.is_empty() {
            return Err(trace
                .skipped
                .into_iter()
                .next()
                .unwrap_or_else(|| Error::NoTrace(path.to_owned())));
        }
        trace.add_inherited_texts(files);
        Ok(trace)
    }

    /// A forked child's open ranges are named in its parent's file, which may not be among ours.
    fn add_inherited_texts(&mut self, mut known: Vec<PathBuf>) {
        let mut parents: Vec<PathBuf> =
            self.processes.iter().filter_map(Process::parent_file).collect();
        while let Some(parent) = parents.pop() {
            if !known.contains(&parent) {
                parents.extend(
                    Process::open(&parent, &mut self.texts)
                        .ok()
                        .and_then(|process| process.parent_file()),
                );
                known.push(parent);
            }
        }
    }
}

fn find_files(directory: &Path, files: &mut Vec<PathBuf>) -> Result<(), Error> {
    for entry in directory.read_dir().map_err(Error::io(directory))? {
        let entry = entry.map_err(Error::io(directory))?;
        let path = entry.path();
        // Not through a link, which could lead in a circle.
        if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
            find_files(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == TRACE_EXTENSION) {
            files.push(path);
        }
    }
    Ok(())
}
