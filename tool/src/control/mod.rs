//! The subcommands that start and stop the recording of a running job.

mod moment;
pub mod start;
pub mod stop;

use crate::warn;
use clap::Args;
use rocprof_control::{RunningJob, Scope};
use rocprof_trace::text::grouped;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{SystemTime, UNIX_EPOCH};

/// The arguments that say which processes are meant.
#[derive(Args)]
pub struct Addressee {
    /// The directory under which the job's traces go [default: the working directory]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Reach only this process
    #[arg(long, value_name = "PID")]
    pid: Option<u32>,
}

impl Addressee {
    fn scope(&self) -> Scope {
        match (self.pid, self.directory.clone()) {
            (Some(pid), directory) => Scope::Process(pid, directory),
            (None, directory) => Scope::Directory(directory.unwrap_or(".".into())),
        }
    }
}

/// Returns the nanoseconds of `CLOCK_REALTIME`.
pub fn realtime() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// Returns a number of processes, in words.
pub fn processes(count: usize) -> String {
    format!("{} {}", grouped(count as u64), if count == 1 { "process" } else { "processes" })
}

/// Warns of the processes that a request has not reached. The command fails if there are any, or
/// if none has answered.
pub fn conclude(job: &RunningJob, answered: usize, silent: &[u32]) -> ExitCode {
    if let Some(error) = &job.later_processes_error {
        warn(format_args!("warning: later processes of the job will not obey: /dev/shm: {error}"));
    }
    if let Some(first) = silent.first() {
        warn(format_args!(
            "{} did not answer, such as {first}, which may be stopped or wait for storage; the request stands",
            processes(silent.len())
        ));
    } else if answered == 0 {
        warn("no process answered: the job has just ended");
    }
    if answered > 0 && silent.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
