//! Keeps the command's last request for a job in `/dev/shm`, so that the job's later processes obey
//! it too. A process reads the file once and never maps it. It ignores one that is damaged, or that
//! another user owns or could have written.

use crate::request::Request;
use rocprof_trace::{Instance, files_in_shared_memory, path_in_shared_memory};
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

const EXTENSION: &str = "rprequest";
const MAX_BYTES: u64 = 1 << 20;
/// A file that is damaged at this age is not merely being written.
const DAMAGED_AGE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(crate) struct StandingRequest {
    /// The jobs that it is for. Each has its key, and a directory that its traces are under.
    pub(crate) jobs: Vec<(u64, Vec<u8>)>,
    /// Some processes of those jobs. The request holds for as long as any of them lives.
    pub(crate) processes: Vec<(u32, Instance)>,
    pub(crate) request: Request,
}

/// Returns this user's files, each with its request unless it is damaged.
fn own_files() -> impl Iterator<Item = (PathBuf, Option<StandingRequest>)> {
    files_in_shared_memory(EXTENSION).into_iter().filter_map(|path| {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(&path).ok()?;
        let (status, mut bytes) = (file.metadata().ok()?, Vec::new());
        // SAFETY: the call has no arguments and cannot fail.
        let is_own = status.is_file() && status.uid() == unsafe { libc::geteuid() };
        is_own.then(|| file.take(MAX_BYTES).read_to_end(&mut bytes))?.ok()?;
        let is_private = status.mode() & 0o022 == 0;
        Some((path, serde_json::from_slice(&bytes).ok().filter(|_| is_private)))
    })
}

impl StandingRequest {
    /// Returns whether any of its processes may live, other than the one that is `leaving`.
    fn holds(&self, leaving: Option<u32>) -> bool {
        let may_live = |(pid, instance): &(u32, Instance)| match instance.is_running(*pid, None) {
            Some(is_running) => is_running && Some(*pid) != leaving,
            None => true,
        };
        self.processes.iter().any(may_live)
    }

    /// Returns the request for a process of that job, with its traces in that directory.
    pub(crate) fn find(job: u64, directory: &Path) -> Option<Request> {
        let is_own = |(key, above): &(u64, Vec<u8>)| {
            *key == job && directory.starts_with(OsStr::from_bytes(above))
        };
        let is_here = |it: &Self| {
            it.processes.iter().any(|(pid, instance)| instance.is_running(*pid, None) == Some(true))
        };
        let mut requests = own_files().filter_map(|file| file.1);
        requests.find(|it| it.jobs.iter().any(is_own) && is_here(it)).map(|it| it.request)
    }

    /// Removes the earlier requests for any of its processes.
    pub(crate) fn remove_earlier(&self) {
        let overlaps = |it: &Self| it.processes.iter().any(|one| self.processes.contains(one));
        for (path, _) in own_files().filter(|file| file.1.as_ref().is_some_and(overlaps)) {
            let _ = std::fs::remove_file(path);
        }
    }

    pub(crate) fn write(&self) -> io::Result<()> {
        let nonce = rocprof_trace::boottime().0 ^ u64::from(std::process::id()) << 42;
        let path = path_in_shared_memory(nonce, EXTENSION);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        file.write_all(&serde_json::to_vec(self)?).inspect_err(|_| drop(std::fs::remove_file(path)))
    }
}

/// Removes this user's requests for jobs that have ended. `is_exiting` says that the calling process
/// is about to end too.
pub fn remove_stale_requests(is_exiting: bool) {
    for (path, request) in own_files() {
        let age = || path.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_stale = match request {
            Some(request) => !request.holds(is_exiting.then(std::process::id)),
            None => age().is_some_and(|age| age > DAMAGED_AGE),
        };
        if is_stale {
            let _ = std::fs::remove_file(path);
        }
    }
}
