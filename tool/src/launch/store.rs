//! The directory for the traces of one launch.

use super::results::Results;
use rocprof_settings::Job;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct Store {
    /// Absolute, and made by this launch alone.
    pub directory: PathBuf,
    /// The directory that has the other ranks' too.
    pub of_job: Option<PathBuf>,
    /// When the job's first rank began, by the file system's clock, which may not be this host's.
    pub began: SystemTime,
}

impl Store {
    pub fn create(results: &Results) -> Result<Self, String> {
        let parent = results.shared_directory();
        Self::create_in(&parent, results.names.job()).map_err(|error| {
            let parent = parent.display();
            format!(
                "cannot make a directory for the trace in {parent}: {error}; choose another with -d"
            )
        })
    }

    /// Each rank takes the first of the job's directories that it is not in yet. So ranks that
    /// launch several programs in turn meet again in one directory for each.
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
                        if rank.is_some() { first_sign_in(&run) } else { directory.clone() };
                    let began = began.metadata()?.modified()?;
                    return Ok(Self { directory, of_job: rank.map(|_| run), began });
                }
            }
        }
    }

    /// For one of several passes.
    pub fn create_part(&self, name: &str) -> Result<Self, String> {
        let directory = self.directory.join(name);
        std::fs::create_dir(&directory)
            .map_err(|error| format!("cannot make {}: {error}", directory.display()))?;
        Ok(Self { directory, of_job: self.of_job.clone(), began: self.began })
    }

    /// A rank's directory stays, to keep its place.
    pub fn remove_if_empty(&self) {
        if self.of_job.is_none() {
            let _ = std::fs::remove_dir(&self.directory);
        }
    }
}

/// A file that the first rank to come makes. The directory's own time changes with each rank.
fn first_sign_in(run: &Path) -> PathBuf {
    let sign = run.join(".began");
    let _ = std::fs::File::create_new(&sign);
    sign
}
