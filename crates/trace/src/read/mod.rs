//! Reads a trace, after the run or during it.
//!
//! Opening a trace reads its definitions. The events are then streamed, a chunk at a time.

mod chunks;
mod clock;
mod counts;
mod event;
mod fate;
mod files;
mod filter;
mod kernels;
mod live;
mod open_records;
mod pass;
mod process;
mod progress;
mod recent;
mod samples;
mod schemas;
mod shared_names;
mod source_lines;
mod text_index;
mod threads;

pub(crate) use chunks::{Chunk as StoredChunk, Chunks, TraceBytes, read_header, read_with};
pub use counts::RawCounts;
pub use event::Event;
pub use fate::Fate;
pub(crate) use files::ProcessFiles;
pub use filter::{Filter, NameTest, SelectedSteps};
pub use kernels::{Kernel, Registers};
pub(crate) use live::{LiveContents, ProcessSegment};
pub use pass::Outcome;
pub use process::Process;
pub(crate) use shared_names::Sharing;
pub use shared_names::{SharedName, SharedNames};
pub use source_lines::SourceLineWriter;
pub use threads::{OneThread, Threads};

use crate::{Metadata, RunChoice, TRACE_EXTENSION, Texts, VERSION};
use rocprof_record::Nanos;
use rocprof_settings::Numbers;
use schemas::Schemas;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use text_index::{FileTexts, TextCollector, TextSink};

/// The most clock readings that are kept, for all processes together. Each makes up to ten a
/// second.
const MAX_ANCHORS: usize = 1 << 21;

/// Says why a trace cannot be read.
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
    #[error("no process of the trace has one of those ranks")]
    NoSuchRank,
    #[error("{}: it has only totals, which cannot be filtered by time", .0.display())]
    OnlyTotals(PathBuf),
    #[error("{}: it is of format version {version}, and a snapshot needs version 3 or later", path.display())]
    TooOldForSnapshot { path: PathBuf, version: u32 },
    #[error("reading this trace needs a temporary file in TMPDIR: {0}")]
    NoScratchSpace(io::Error),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}

/// Holds the processes of a run.
pub struct Trace {
    /// The processes, sorted by rank and then by path.
    pub processes: Vec<Process>,
    pub texts: Arc<Texts>,
    /// When the first process began, on the clock that all share: the `CLOCK_BOOTTIME` of the host
    /// that has been up longest.
    pub start: Nanos,
    /// The errors of the files that could not be read. The other files are still good.
    pub skipped: Vec<Error>,
    /// Which of a directory's runs this is, if [`crate::Runs`] has opened it.
    pub choice: Option<RunChoice>,
    /// The ranks that should have left a trace and have not.
    pub missing_ranks: Option<Numbers>,
}

impl Trace {
    /// Opens one trace file, or all that are under a directory, whichever runs they are of.
    /// Snapshots are left out if there is any other trace.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::open_on(OneThread, path)
    }

    /// Works as [`Trace::open`], on those threads.
    pub fn open_on(threads: impl Threads, path: &Path) -> Result<Self, Error> {
        let opened = Self::open_files(threads, find_files(path)?);
        opened.map_err(|error| error.unwrap_or(Error::NoTrace(path.to_owned())))
    }

    /// Opens those trace files. It fails, with the first file's error, only if none can be read.
    pub fn open_files(threads: impl Threads, files: Vec<PathBuf>) -> Result<Self, Option<Error>> {
        let (mut processes, mut skipped) = (Vec::with_capacity(files.len()), Vec::new());
        let (schemas, mut collector) = (Schemas::default(), TextCollector::new());
        let open = |file: &Path, texts: &mut dyn TextSink| {
            let mut process = Process::open(file, &schemas, texts)?;
            process.catalog.timeline.sample(MAX_ANCHORS / files.len());
            Ok(process)
        };
        // A file with too many messages to hold, or the only file, is opened when its turn comes.
        let open_apart = |index, file: &PathBuf| {
            let mut texts = FileTexts::new();
            let opened = (files.len() > 1).then(|| open(file, &mut texts));
            (index, opened.filter(|_| !texts.is_incomplete()).map(|opened| (opened, texts)))
        };
        let Ok(()) = threads.in_order(&files, open_apart, |(index, opened): (usize, _)| {
            collector.begin_file(&files[index]);
            let opened = match opened {
                Some((opened, texts)) => opened.inspect(|_| collector.merge(texts)),
                None => open(&files[index], &mut collector),
            };
            match opened {
                Ok(process) => processes.push(process),
                Err(error) => skipped.push(error),
            }
            Ok::<(), Infallible>(())
        });
        if processes.is_empty() {
            return Err(skipped.into_iter().next());
        }
        leave_out_snapshots(&mut processes, |process| &process.metadata);
        add_inherited_texts(&processes, files.into_iter().collect(), &schemas, &mut collector);
        let texts = Arc::new(collector.finish()?);
        for process in &mut processes {
            process.texts = texts.clone();
        }
        processes.sort_by_key(|process| process.metadata.rank);
        let start = clock::share_clock(&mut processes);
        samples::attach(&mut processes);
        Ok(Self { processes, texts, start, skipped, choice: None, missing_ranks: None })
    }
}

/// Leaves the snapshots out, unless there is nothing else. They repeat the records of other traces.
pub(crate) fn leave_out_snapshots<T>(traces: &mut Vec<T>, metadata: fn(&T) -> &Metadata) {
    let is_original = |trace: &T| metadata(trace).snapshot_since.is_none();
    if traces.iter().any(is_original) {
        traces.retain(is_original);
    }
}

/// Adds the texts of the processes' parents. A forked child's open ranges are named in its parent's
/// file, which may not be among those that were opened.
fn add_inherited_texts(
    processes: &[Process],
    mut known: BTreeSet<PathBuf>,
    schemas: &Schemas,
    collector: &mut TextCollector,
) {
    let mut parents: Vec<PathBuf> = processes.iter().filter_map(Process::parent_file).collect();
    while let Some(parent) = parents.pop() {
        if !known.contains(&parent) {
            collector.begin_file(&parent);
            let process = Process::open(&parent, schemas, collector).ok();
            parents.extend(process.and_then(|process| process.parent_file()));
            known.insert(parent);
        }
    }
}

pub(crate) fn is_trace_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == TRACE_EXTENSION)
}

/// Returns the trace files under a directory, in order. For any other path it returns that path.
pub fn find_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    files_under(path, is_trace_file)
}

/// Returns the wanted files under a directory, in order. For any other path it returns that path.
pub fn files_under(path: &Path, is_wanted: fn(&Path) -> bool) -> Result<Vec<PathBuf>, Error> {
    if !path.metadata().map_err(Error::io(path))?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir().map_err(Error::io(path))? {
        let entry = entry.map_err(Error::io(path))?;
        let path = entry.path();
        // A symbolic link is not followed, since it could lead in a circle.
        if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
            files.extend(files_under(&path, is_wanted)?);
        } else if is_wanted(&path) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
