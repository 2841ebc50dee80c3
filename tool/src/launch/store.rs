//! Makes the directory for the traces of one launch.

use super::results::Results;
use rocprof_settings::Job;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Locates the traces of one launch.
pub struct Store {
    /// The absolute path of the directory, which no other launch uses.
    pub directory: PathBuf,
    /// The directory above it, which has the other ranks' traces too.
    pub of_job: Option<PathBuf>,
    /// When the job's first rank began, by the file system's clock, which may not be this host's.
    pub began: SystemTime,
}

impl Store {
    /// Makes a new directory under the output directory.
    pub fn create(results: &Results) -> Result<Self, String> {
        let parent = results.shared_directory();
        Self::create_in(&parent, results.names.job()).map_err(|error| {
            let parent = parent.display();
            format!(
                "cannot make a directory for the trace in {parent}: {error}; choose another with -d"
            )
        })
    }

    /// Makes a new directory under `parent`. Each rank takes the first of the job's directories
    /// that it is not in yet, so ranks that launch several programs one after another share one
    /// directory for each.
    fn create_in(parent: &Path, job: &Job) -> io::Result<Self> {
        let parent = std::path::absolute(parent)?;
        let rank = job.rank_among_others();
        let name = match rank {
            Some(_) => job.shared_directory().unwrap_or_else(|| "rocprof-ranks".to_owned()),
            None => Job::own_directory(),
        };
        let mut attempt = 1;
        loop {
            let run =
                parent.join(if attempt == 1 { name.clone() } else { format!("{name}-{attempt}") });
            let directory = rank.map_or(run.clone(), |rank| run.join(format!("rank-{rank}")));
            std::fs::create_dir_all(if rank.is_some() { &run } else { &parent })?;
            match std::fs::create_dir(&directory) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
                result => {
                    result?;
                    let began =
                        if rank.is_some() { start_marker_in(&run) } else { directory.clone() };
                    let began = began.metadata()?.modified()?;
                    return Ok(Self { directory, of_job: rank.map(|_| run), began });
                }
            }
        }
    }

    /// Makes a subdirectory for one of several passes.
    pub fn create_part(&self, name: &str) -> Result<Self, String> {
        let directory = self.directory.join(name);
        std::fs::create_dir(&directory)
            .map_err(|error| format!("cannot make {}: {error}", directory.display()))?;
        Ok(Self { directory, of_job: self.of_job.clone(), began: self.began })
    }

    /// Removes the directory if nothing was stored. A rank's directory stays, since it marks the
    /// job's directory as used by that rank.
    pub fn remove_if_empty(&self) {
        if self.of_job.is_none() {
            let _ = std::fs::remove_dir(&self.directory);
        }
    }
}

/// Returns a file whose time is that of the first rank's start. The directory's own time changes
/// with each rank.
fn start_marker_in(run: &Path) -> PathBuf {
    let marker = run.join(".began");
    let _ = std::fs::File::create_new(&marker);
    marker
}
