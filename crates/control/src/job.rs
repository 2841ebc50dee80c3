//! The command's side for a job: it finds the processes on this host, and starts or stops them all.

use crate::memory::{Mailbox, State};
use crate::request::{Capture, Filters, Request};
use crate::standing::{StandingRequest, remove_stale_requests};
use crate::target::{Found, Target, all_pids, is_own};
use rocprof_record::Kind;
use rocprof_settings::{Lineage, quoted};
use rocprof_trace::Instance;
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long to wait for another command, and for a process to store the end of a capture.
const TIMEOUT: Duration = Duration::from_secs(15);
/// How long to wait for a process that answers only at its next call.
const IDLE_TIMEOUT: Duration = Duration::from_millis(100);

const CURE: &str = "start the program with: rocprof-rs --standby -- PROGRAM";

/// Says which processes are meant.
#[derive(Clone)]
pub enum Scope {
    /// Those whose traces go under this directory, and those that the job starts later.
    Directory(PathBuf),
    /// One process. If there is a directory, its traces must go under that.
    Process(u32, Option<PathBuf>),
    /// One process, and those that descend from it.
    Descendants(u32),
}

/// Says why no request was made.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "no process answered: none of yours on this host has its traces under {}{}\n\
         the job may have ended, be on another host or in another container, or have made no traced call yet",
        quoted(.0), if .0.exists() { "" } else { ", which does not exist" }
    )]
    NobodyThere(PathBuf),
    #[error("there is no process {0} on this host")]
    NoSuchProcess(u32),
    #[error("process {0} is another user's, and only that user can control it")]
    OtherUser(u32),
    #[error("process {0} does not have the library, or has made no traced call yet; {CURE}")]
    Unprepared(u32),
    #[error("process {0} has another release of the library, or its control memory is damaged")]
    OtherRelease(u32),
    #[error("process {0} is of another job: its traces go to {dir}", dir = quoted(.1))]
    OtherJob(u32, PathBuf),
    #[error("process {0} is not on standby, so it can only be paused and resumed as it is; {CURE}")]
    NotOnStandby(u32),
    #[error("process {0} was not prepared for the kind {name}; name it with --trace beside --standby", name = .1.name())]
    UnpreparedKind(u32, Kind),
    #[error("process {0} has a capture already; end that with rocprof-rs stop")]
    Capturing(u32),
    #[error("process {0} is still storing its last capture, or has been stopped by a signal")]
    Busy(u32),
    #[error("another command has been controlling process {0} for {TIMEOUT:?}")]
    Locked(u32),
    #[error("the filters are too long: they may have about {} bytes in all", Mailbox::MAX_REQUEST_BYTES - 1024)]
    TooLong,
}

/// Says how the processes answered a start.
#[derive(Default)]
pub struct Started {
    /// The number of processes that record now.
    pub recording: usize,
    /// The number of those that are idle, and will record from their next traced call.
    pub idle: usize,
    /// The processes that should have answered and have not.
    pub silent: Vec<u32>,
}

/// Says how the processes answered a stop.
#[derive(Default)]
pub struct Stopped {
    /// The number of processes that record no more.
    pub answered: usize,
    /// How many of those are not on standby, and are paused.
    pub paused: usize,
    /// The processes that should have answered and have not.
    pub silent: Vec<u32>,
    /// The directories of the captures that have ended.
    pub captures: BTreeSet<PathBuf>,
    /// The number of records in those captures.
    pub records: u64,
    /// The number of their records that were dropped.
    pub dropped: u64,
}

/// Holds the processes of a job that run on this host.
pub struct RunningJob {
    scope: Scope,
    /// The processes, by rising ID.
    pub targets: Vec<Target>,
    /// Why the job's later processes will not obey the last request, if they will not.
    pub later_processes_error: Option<std::io::Error>,
    /// The ID of the capture that this value has started, which may have ended by itself since.
    started: Option<u64>,
}

/// Resolves the links in the part of a path that exists.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_default();
    let through =
        |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(through).unwrap_or_default()
}

/// Returns the process's own name for a directory, if its traces go under that.
fn name_for<'a>(target: &'a Target, directory: &Path) -> Option<&'a Path> {
    let directory = resolved(directory);
    let own = resolved(&target.directory).starts_with(&directory).then_some(&*target.directory);
    target.directory.ancestors().find(|above| resolved(above) == directory).or(own)
}

fn descends_from(pid: u32, ancestor: u32) -> bool {
    let parent = |pid: &u32| {
        let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(pid), parent).any(|above| above == ancestor)
}

/// Polls until the condition holds. Returns false if the time runs out first.
fn wait_until(timeout: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > timeout {
            return false;
        }
        let pause =
            (start.elapsed() / 8).clamp(Duration::from_micros(50), Duration::from_millis(20));
        std::thread::sleep(pause);
    }
    true
}

/// Raises the limit on open files as far as it goes, since each process takes two for a moment.
fn allow_more_descriptors() {
    // SAFETY: the structure is plain data, valid for the calls.
    unsafe {
        let mut limit: libc::rlimit = std::mem::zeroed();
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = limit.rlim_max;
        libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
    }
}

impl Scope {
    fn find(&self) -> Result<Vec<Target>, Error> {
        let mut pids: Vec<u32> = match *self {
            Self::Directory(_) => all_pids().collect(),
            Self::Process(pid, _) => vec![pid],
            Self::Descendants(root) => all_pids().filter(|&pid| descends_from(pid, root)).collect(),
        };
        pids.retain(|&pid| is_own(pid) == Some(true));
        pids.sort_unstable();
        let (mut targets, mut unknown) = (Vec::new(), None);
        for pid in pids {
            match (Target::find(pid), self) {
                (Found::Nothing, _) => {}
                (Found::Unknown, _) => unknown = Some(pid),
                (Found::Target(it), Self::Directory(above)) if name_for(&it, above).is_none() => {}
                (Found::Target(it), Self::Process(_, Some(above)))
                    if name_for(&it, above).is_none() =>
                {
                    return Err(Error::OtherJob(pid, it.directory));
                }
                (Found::Target(target), _) => targets.push(*target),
            }
        }
        match self {
            _ if !targets.is_empty() => Ok(targets),
            Self::Directory(directory) => Err(Error::NobodyThere(directory.clone())),
            &Self::Process(pid, _) | &Self::Descendants(pid) => Err(match (is_own(pid), unknown) {
                (None, _) => Error::NoSuchProcess(pid),
                (Some(false), _) => Error::OtherUser(pid),
                (_, Some(pid)) => Error::OtherRelease(pid),
                (_, None) => Error::Unprepared(pid),
            }),
        }
    }
}

impl RunningJob {
    /// Finds the processes. It fails if there is none.
    pub fn find(scope: Scope) -> Result<Self, Error> {
        allow_more_descriptors();
        Ok(Self { targets: scope.find()?, scope, later_processes_error: None, started: None })
    }

    /// Fails unless every process can record the capture, with all the kinds that the user has named.
    pub fn check(&self, capture: &Capture, kinds: &BTreeSet<Kind>) -> Result<(), Error> {
        let json = serde_json::to_vec(&Request::Start(capture.clone())).unwrap_or_default();
        if json.len() > Mailbox::MAX_REQUEST_BYTES {
            return Err(Error::TooLong);
        }
        for Target { identity, .. } in &self.targets {
            let prepared = match &identity.standby {
                Some(standby) => standby.prepared.kinds(),
                None if capture.ops.is_none() && capture.filters == Filters::default() => continue,
                None => return Err(Error::NotOnStandby(identity.pid)),
            };
            if let Some(&kind) = kinds.iter().find(|kind| !prepared.contains(kind)) {
                return Err(Error::UnpreparedKind(identity.pid, kind));
            }
        }
        Ok(())
    }

    /// Waits for other commands to be done. All take the locks in one order.
    fn lock(targets: &[Target]) -> Result<(), Error> {
        let is_refused = |target: &&Target| !wait_until(TIMEOUT, || target.try_lock());
        targets.iter().find(is_refused).map_or(Ok(()), |it| Err(Error::Locked(it.identity.pid)))
    }

    /// Posts a request to the processes, and leaves it for the later ones if it `stands`.
    fn post(&mut self, request: &Request, stands: bool) {
        if let Scope::Directory(directory) = &self.scope {
            remove_stale_requests(false);
            let standing = self.standing_request(directory, request);
            standing.remove_earlier();
            self.later_processes_error = stands.then(|| standing.write().err()).flatten();
        }
        self.targets.iter().for_each(|target| target.post(request));
        // A process that has only just appeared may have seen neither the request nor its file.
        let mut newer = self.scope.find().unwrap_or_default();
        newer.retain(|new| self.targets.iter().all(|it| it.identity.pid != new.identity.pid));
        newer.retain(|new| wait_until(IDLE_TIMEOUT, || new.try_lock()));
        let has_it =
            |new: &&Target| matches!(request, Request::Start(_)) && new.capture().is_some();
        newer.iter().filter(|new| !has_it(new)).for_each(|new| new.post(request));
        self.targets.append(&mut newer);
    }

    fn standing_request(&self, directory: &Path, request: &Request) -> StandingRequest {
        let (mut jobs, mut pids) = (BTreeSet::new(), BTreeSet::new());
        for target in &self.targets {
            let lineage: Lineage = target.identity.lineage.parse().unwrap_or_default();
            let above = name_for(target, directory).unwrap_or(&target.directory);
            jobs.insert((lineage.job_key(), above.as_os_str().as_bytes().to_vec()));
            let pid = target.identity.pid;
            pids.extend(lineage.root_pid().filter(|&root| descends_from(pid, root)));
            pids.insert(pid);
        }
        let processes =
            pids.into_iter().filter_map(|pid| Some((pid, Instance::of(pid)?))).collect();
        StandingRequest { jobs: jobs.into_iter().collect(), processes, request: request.clone() }
    }

    /// Waits until each process has answered or died. One with no thread of ours may never answer,
    /// so it is waited for only for `patience`.
    fn wait_for(&self, patience: Duration, has_answered: impl Fn(&Target) -> bool) {
        let start = Instant::now();
        let is_awaited = |it: &Target| it.mailbox().has_drain() || start.elapsed() < patience;
        let is_settled = |it: &Target| has_answered(it) || !is_awaited(it) || !it.is_alive();
        wait_until(TIMEOUT, || self.targets.iter().all(is_settled));
    }

    /// Begins a capture in the processes that are on standby, and resumes the others. The capture
    /// ends by itself after `length`, if there is one. Call [`RunningJob::check`] first.
    pub fn start(
        mut self,
        mut capture: Capture,
        length: Option<Duration>,
    ) -> Result<(Self, Started), Error> {
        Self::lock(&self.targets)?;
        for target in self.targets.iter().filter(|it| it.identity.standby.is_some()) {
            let is_free = || target.mailbox().state() == Some(State::Idle) || !target.is_alive();
            if target.capture().is_some() {
                return Err(Error::Capturing(target.identity.pid));
            } else if !wait_until(TIMEOUT, is_free) {
                return Err(Error::Busy(target.identity.pid));
            }
        }
        let nanos = length.map(|length| u64::try_from(length.as_nanos()).unwrap_or(u64::MAX));
        capture.until = nanos.map(|nanos| rocprof_trace::boottime().0.saturating_add(nanos));
        self.started = Some(capture.id);
        let is_on_standby = self.targets.iter().any(|it| it.identity.standby.is_some());
        self.post(&Request::Start(capture), is_on_standby || length.is_some());

        let has_answered = |it: &Target| {
            !it.mailbox().has_request() && it.mailbox().state() != Some(State::Starting)
        };
        self.wait_for(IDLE_TIMEOUT, has_answered);
        let mut started = Started::default();
        for target in &self.targets {
            match (has_answered(target), target.mailbox().has_drain()) {
                (true, _) => started.recording += 1,
                _ if !target.is_alive() => {}
                (false, false) => started.idle += 1,
                (false, true) => started.silent.push(target.identity.pid),
            }
            target.unlock();
        }
        Ok((self, started))
    }

    /// Ends the capture of the processes that are on standby, and pauses the others.
    pub fn stop(mut self) -> Result<(Self, Stopped), Error> {
        Self::lock(&self.targets)?;
        let is_ending = |it: &Target| it.mailbox().state() == Some(State::Stopping);
        let open = |it: &Target| it.capture().or(is_ending(it).then(|| it.mailbox().outcome().id));
        let captures: BTreeSet<u64> =
            self.targets.iter().filter_map(open).chain(self.started).collect();
        self.post(&Request::Stop, self.targets.iter().any(|it| it.identity.standby.is_none()));

        let has_answered = |it: &Target| match it.identity.standby {
            Some(_) => it.mailbox().state() == Some(State::Idle),
            None => !it.mailbox().has_request() || !it.mailbox().has_drain(),
        };
        self.wait_for(TIMEOUT, has_answered);
        let mut stopped = Stopped::default();
        for target in &self.targets {
            if has_answered(target) {
                stopped.answered += 1;
                stopped.paused += usize::from(target.identity.standby.is_none());
            } else if target.is_alive() {
                stopped.silent.push(target.identity.pid);
            }
            let outcome = target.mailbox().outcome();
            if captures.contains(&outcome.id) {
                stopped.captures.insert(target.directory.join(Capture::directory_name(outcome.id)));
                stopped.records = stopped.records.saturating_add(outcome.records);
                stopped.dropped = stopped.dropped.saturating_add(outcome.dropped);
            }
            target.unlock();
        }
        Ok((self, stopped))
    }
}
