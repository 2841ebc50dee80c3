//! Finds the runs whose traces are under a directory. It reads only the start of each file.

mod grouping;
mod ranks;
mod search;
mod world_rank;

use crate::read::{find_files, leave_out_snapshots, read_header};
use crate::{Error, Metadata, Threads, Trace};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::{Path, PathBuf};

/// A thread takes this many headers at once, since handing it one costs as much as reading it.
const HEADERS_AT_ONCE: usize = 32;

/// Holds a trace file's path and metadata.
pub struct TraceHeader {
    pub path: PathBuf,
    /// The metadata, without the descriptions of the operations.
    pub metadata: Metadata,
}

/// Holds the traces of one command: of its ranks, their children, and its counter passes.
pub struct Run {
    /// The traces, of which there is at least one, in the order in which they began.
    pub traces: Vec<TraceHeader>,
}

/// Holds the runs that were found in one place.
pub struct Runs {
    /// The runs, oldest first. There is at least one.
    pub all: Vec<Run>,
    /// Whether the search stopped at one of its limits, so that there may be more.
    pub is_partial: bool,
    /// The files whose headers cannot be read, and whose runs are therefore not known.
    unreadable: Vec<PathBuf>,
}

/// Says which of the runs in a directory a trace is.
#[derive(Clone, Copy)]
pub struct RunChoice {
    /// The run's number, from 1 for the oldest, or `None` if the trace has all the runs.
    pub number: Option<usize>,
    pub of: usize,
}

impl Run {
    /// Returns when the run began, in nanoseconds of `CLOCK_REALTIME`.
    pub fn began(&self) -> u64 {
        self.traces[0].metadata.began()
    }

    /// Returns the number of processes. One may have sample files as well as a trace, or only those.
    pub fn process_count(&self) -> usize {
        let (sampled, traced): (Vec<_>, Vec<_>) =
            self.traces.iter().map(|it| &it.metadata).partition(|it| it.sampling.is_some());
        let mut untraced = BTreeSet::from_iter(sampled.iter().map(|it| (&it.host, it.pid)));
        traced.iter().for_each(|it| _ = untraced.remove(&(&it.host, it.pid)));
        traced.len() + untraced.len()
    }

    /// Returns the names of the run's programs.
    pub fn programs(&self) -> BTreeSet<&str> {
        self.traces.iter().map(|trace| &*trace.metadata.program).collect()
    }

    /// Returns the innermost directory that has all of the run's traces.
    pub fn directory(&self) -> &Path {
        let has_all = |above: &&Path| self.traces.iter().all(|it| it.path.starts_with(above));
        let directory = self.traces[0].path.ancestors().skip(1).find(has_all);
        directory.filter(|path| !path.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

/// Collects trace files, and reads their headers.
#[derive(Default)]
struct Headers {
    readable: Vec<TraceHeader>,
    unreadable: Vec<(PathBuf, Error)>,
}

impl Headers {
    fn add(&mut self, path: PathBuf) {
        match read_header(&path) {
            Ok(mut metadata) => {
                metadata.look_for_world_rank(&path);
                self.readable.push(TraceHeader { path, metadata });
            }
            Err(error) => self.unreadable.push((path, error)),
        }
    }

    /// Sorts the traces into runs. `fallback` is as for [`grouping::into_runs`].
    fn into_runs(mut self, root: &Path, fallback: fn(&Path) -> PathBuf) -> Result<Runs, Error> {
        leave_out_snapshots(&mut self.readable, |trace| &trace.metadata);
        let (unreadable, errors): (Vec<_>, Vec<_>) = self.unreadable.into_iter().unzip();
        if self.readable.is_empty() {
            return Err(errors.into_iter().next().unwrap_or(Error::NoTrace(root.to_owned())));
        }
        let all = grouping::into_runs(self.readable, fallback);
        Ok(Runs { all, is_partial: false, unreadable })
    }
}

impl Runs {
    /// Finds all the runs under a directory. A single trace file is taken as a run.
    pub fn under(threads: impl Threads, path: &Path) -> Result<Self, Error> {
        let (files, mut headers) = (find_files(path)?, Headers::default());
        let read = |_, files: &&[PathBuf]| {
            let mut some = Headers::default();
            files.iter().for_each(|file| some.add(file.clone()));
            some
        };
        let Ok(()) =
            threads.in_order(&Vec::from_iter(files.chunks(HEADERS_AT_ONCE)), read, |some| {
                headers.readable.extend(some.readable);
                headers.unreadable.extend(some.unreadable);
                Ok::<(), Infallible>(())
            });
        headers.into_runs(path, |_| PathBuf::new())
    }

    /// Opens the run with that number, from 1, or with `None`, all the runs as one trace.
    pub fn open(&self, threads: impl Threads, number: Option<usize>) -> Result<Trace, Error> {
        let runs = number.map_or(&self.all[..], |number| &self.all[number - 1..number]);
        let traces = runs.iter().flat_map(|run| &run.traces).map(|trace| &trace.path);
        let mut files: Vec<PathBuf> = traces.chain(&self.unreadable).cloned().collect();
        files.sort();
        let no_trace = || Error::NoTrace(runs[0].directory().to_owned());
        let mut trace =
            Trace::open_files(threads, files).map_err(|error| error.unwrap_or_else(no_trace))?;
        trace.choice = Some(RunChoice { number, of: self.all.len() });
        Ok(trace)
    }
}
