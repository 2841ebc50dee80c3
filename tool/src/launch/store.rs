//! Makes the directory for the traces of one launch, and makes them a run that stands alone.

use super::program::{Program, inspect};
use super::results::Results;
use rocprof_settings::{Job, Lineage, vars};
use rocprof_trace::Trace;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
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
    pub lineage: Lineage,
    /// The program's file. It is held open, since the user may rebuild the program while it runs.
    executable: Option<File>,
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
        let name = match rank.and(job.membership()) {
            Some(member) => {
                job.shared_directory().unwrap_or(format!("rocprof-ranks-{:08x}", member.job as u32))
            }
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
                    let (of_job, lineage) = (rank.map(|_| run), Lineage::of_launch(job));
                    return Ok(Self { directory, of_job, began, lineage, executable: None });
                }
            }
        }
    }

    /// Stands for the directory of a capture that began at that time.
    pub fn of_capture(directory: &Path, began: SystemTime) -> Self {
        let (of_job, lineage, executable) = Default::default();
        Self { directory: directory.to_owned(), of_job, began, lineage, executable }
    }

    /// Stands for one of the captures in this store.
    pub fn with_capture(&self, directory: &Path) -> Self {
        let executable = self.executable.as_ref().and_then(|file| file.try_clone().ok());
        let (of_job, lineage) = (self.of_job.clone(), self.lineage.clone());
        Self { of_job, lineage, executable, ..Self::of_capture(directory, self.began) }
    }

    /// Makes a subdirectory for one of several passes.
    pub fn create_part(&self, name: &str) -> Result<Self, String> {
        let directory = self.directory.join(name);
        std::fs::create_dir(&directory)
            .map_err(|error| format!("cannot make {}: {error}", directory.display()))?;
        let (of_job, lineage) = (self.of_job.clone(), self.lineage.clone());
        Ok(Self { directory, of_job, began: self.began, lineage, executable: None })
    }

    /// Makes a program, and all that it starts, store their traces here as one run. `name` is the
    /// first word of its command.
    pub fn attach(&mut self, program: &mut Program, name: &OsStr) {
        program.set(vars::LAUNCH_DIRECTORY.name, &self.directory);
        program.set(vars::LINEAGE.name, self.lineage.to_string());
        let open = |path| File::options().read(true).custom_flags(libc::O_PATH).open(path).ok();
        self.executable = inspect::locate(name).and_then(open);
    }

    /// Stores the source lines in the trace of a program that has ended, and finds its missing
    /// ranks.
    pub fn complete(&self, mut trace: Trace) -> Result<Trace, rocprof_trace::Error> {
        let link = |file: &File| PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        if rocprof_symbols::store_source_lines(
            &trace,
            self.executable.as_ref().map(link).as_slice(),
        ) {
            trace = Trace::open(&self.directory)?;
        }
        rocprof_symbols::keep_to_stored_frames();
        // The launcher of one rank has no trace of the others.
        if self.lineage.0.iter().all(|origin| origin.membership.is_none()) {
            trace.find_missing_ranks();
        }
        Ok(trace)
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
