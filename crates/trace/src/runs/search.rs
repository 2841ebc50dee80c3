//! Searches the working directory for runs. It may be a home directory or hold a data set, so the
//! search has limits, and looks first where a new run is most likely to be.

use super::grouping::named_directory;
use super::{Headers, Runs};
use crate::Error;
use crate::read::{find_files, is_trace_file};
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

const TIME_LIMIT: Duration = Duration::from_secs(3);
/// The search leaves a subdirectory after this many entries in a row that are not ours.
const MAX_OTHER_ENTRIES: usize = 10_000;
/// How far down it enters directories that we have not named.
const MAX_DEPTH: usize = 4;

/// Describes a directory that is yet to be listed. The greatest is listed first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pending {
    is_ours: bool,
    /// The number of directories down to this one that are not ours.
    depth: Reverse<usize>,
    modified: Option<SystemTime>,
    path: PathBuf,
}

struct Search {
    deadline: Instant,
    pending: BinaryHeap<Pending>,
    headers: Headers,
    is_partial: bool,
}

impl Search {
    fn list(&mut self, directory: Pending) {
        let (mut others, is_root) = (0, directory.depth.0 == 0);
        for entry in Path::new(".").join(&directory.path).read_dir().into_iter().flatten().flatten()
        {
            if others > MAX_OTHER_ENTRIES && !is_root || Instant::now() > self.deadline {
                self.is_partial = true;
                return;
            }
            let (name, is_directory) =
                (entry.file_name(), entry.file_type().is_ok_and(|it| it.is_dir()));
            let path = directory.path.join(&name);
            let is_ours =
                if is_directory { named_directory(&path).is_some() } else { is_trace_file(&path) };
            others = if is_ours { 0 } else { others + 1 };
            let depth = directory.depth.0 + usize::from(!is_ours);
            if is_directory && depth <= MAX_DEPTH && !name.as_encoded_bytes().starts_with(b".") {
                let modified = entry.metadata().and_then(|it| it.modified()).ok();
                self.pending.push(Pending { is_ours, depth: Reverse(depth), modified, path });
            } else if is_ours && !is_directory {
                self.headers.add(path);
            }
        }
    }
}

/// Returns the directory just under the working directory in which a file lies.
fn top_directory(file: &Path) -> PathBuf {
    file.parent().into_iter().flatten().take(1).collect()
}

impl Runs {
    /// Finds the runs under the working directory, in bounded time.
    pub fn nearby() -> Result<Self, Error> {
        let root = Pending { is_ours: false, depth: Reverse(0), modified: None, path: "".into() };
        let (pending, headers) = ([root].into(), Headers::default());
        let mut search =
            Search { deadline: Instant::now() + TIME_LIMIT, pending, headers, is_partial: false };
        while let Some(directory) = search.pending.pop() {
            search.list(directory);
            if Instant::now() > search.deadline {
                search.is_partial |= !search.pending.is_empty();
                break;
            }
        }
        let Search { mut headers, is_partial, .. } = search;
        if is_partial {
            headers.complete_latest();
        }
        let mut runs = headers.into_runs(Path::new("."), top_directory)?;
        // A file that cannot be read is worth a warning only if it may be of the latest run.
        let latest = runs.all[runs.all.len() - 1].directory().to_owned();
        runs.unreadable
            .retain(|file| file.starts_with(&latest) || file.parent() == Some("".as_ref()));
        Ok(Self { is_partial, ..runs })
    }
}

impl Headers {
    /// Adds the rest of the latest run's own directory, so that a limit does not cut that run.
    fn complete_latest(&mut self) {
        let latest = self.readable.iter().max_by_key(|trace| trace.metadata.began());
        let directory = latest.and_then(|it| named_directory(&it.path));
        let Some(Ok(files)) = directory.map(find_files) else { return };
        let readable = self.readable.iter().map(|trace| &trace.path);
        let known: BTreeSet<PathBuf> =
            readable.chain(self.unreadable.iter().map(|(path, _)| path)).cloned().collect();
        files.into_iter().filter(|file| !known.contains(file)).for_each(|file| self.add(file));
    }
}
