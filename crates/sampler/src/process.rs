//! Follows one process from its `fork` or `exec` to its exit or its next `exec`.

use crate::address_space::{AddressSpace, CodeFiles};
use crate::blocked::{self, RemoteStack};
use crate::output::{Destination, Output};
use crate::thread::{BlockedStack, Thread};
use crate::unwind::{Frames, ReadWord, Registers};
use crate::{Settings, clock};
use rocprof_record::Tid;
use rocprof_settings::{Job, Numbers, host_name};
use rocprof_trace::{Instance, Metadata, RunFacts, Sample, SampleEntry, SampledStack};
use rocprof_trace::{Sampling, ThreadState};
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;

/// The library's threads have names that begin so, and it starts them only in a process with a trace.
const OUR_THREADS: &[u8] = b"rocprof-";
/// A process with no trace gets a file once it has run for this long. Most commands of a script
/// never do.
const LEAST_RUNNING_NANOS: u64 = 100_000_000;

/// Says whether a process's samples are stored.
enum Storage {
    /// They wait in memory, until the process has shown that it matters.
    Undecided,
    Stored(Box<Metadata>),
    /// The process is a rank that is not to be traced.
    Discarded,
}

pub(crate) struct Process {
    pid: u32,
    /// The kernel's name for the program.
    name: Vec<u8>,
    sampling: Sampling,
    threads: FxHashMap<u32, Thread>,
    pub(crate) space: AddressSpace,
    /// Whether records of its mappings may have been lost.
    pub(crate) is_stale: bool,
    /// Whether the launcher itself started it.
    pub(crate) is_root: bool,
    /// Whether it has a trace or a count of losses, either of which earns it a file.
    needs_file: bool,
    may_be_inspected: bool,
    running_nanos: u64,
    /// The time that its samples stand for. Unlike `running_nanos`, it grows with no context switch.
    sampled_nanos: u64,
    storage: Storage,
    output: Output,
}

impl Process {
    pub(crate) fn new(pid: u32, name: Vec<u8>, sampling: Sampling) -> Self {
        let mut output = Output::default();
        output.note_time(sampling.since_ns);
        Self {
            pid,
            name,
            sampling,
            threads: FxHashMap::default(),
            space: AddressSpace::default(),
            is_stale: false,
            is_root: false,
            needs_file: false,
            may_be_inspected: true,
            running_nanos: 0,
            sampled_nanos: 0,
            storage: Storage::Undecided,
            output,
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.pid
    }

    pub(crate) fn name(&self) -> &[u8] {
        &self.name
    }

    pub(crate) fn has_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    pub(crate) fn thread(&self, tid: u32) -> Option<&Thread> {
        self.threads.get(&tid)
    }

    /// Adds a thread, or renames it.
    pub(crate) fn name_thread(&mut self, tid: u32, name: &[u8]) {
        let new = || Thread::new(tid, Vec::new(), self.sampling.period_ns);
        self.threads.entry(tid).or_insert_with(new).name = name.to_vec();
        self.needs_file |= tid != self.pid && name.starts_with(OUR_THREADS);
        self.output.name_thread(tid, name);
    }

    pub(crate) fn set_state(&mut self, tid: u32, state: Option<ThreadState>, now: u64) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            self.running_nanos += thread.enter(state, now, &mut self.output.entries);
        }
    }

    /// Accounts for all threads up to `now`, and for none from then on until it is heard of again.
    pub(crate) fn forget_states(&mut self, now: u64) {
        for thread in self.threads.values_mut() {
            self.running_nanos += thread.enter(None, now, &mut self.output.entries);
        }
    }

    pub(crate) fn end_thread(&mut self, tid: u32, now: u64) {
        self.set_state(tid, None, now);
        self.threads.remove(&tid);
    }

    pub(crate) fn count_lost(&mut self, count: u64) {
        self.output.entries.push(SampleEntry::Lost(count));
        self.needs_file = true;
    }

    fn unwind(&mut self, at: Registers, read: ReadWord, files: &mut CodeFiles) -> SampledStack {
        if std::mem::take(&mut self.is_stale) {
            self.space.reload(self.pid, files);
        }
        self.output.define_stack(self.pid, &Frames::unwind(self.pid, &self.space, at, read))
    }

    /// Adds the sample of a running thread.
    pub(crate) fn add_sample(
        &mut self,
        (tid, now): (u32, u64),
        at: Registers,
        read: ReadWord,
        files: &mut CodeFiles,
    ) {
        if !matches!(self.storage, Storage::Discarded) {
            let (tid, stack) = (Tid(tid), self.unwind(at, read, files));
            let (state, weight) = (ThreadState::Running, self.sampling.period_ns);
            let sample = Sample { tid, state, start: now, end: now, weight, stack };
            self.output.entries.push(SampleEntry::Sample(sample));
            self.sampled_nanos += weight;
        }
    }

    /// Returns each thread that may be blocked at a stack that we lack, with when it was last
    /// inspected. The library's threads wake all the time, and are of no interest.
    pub(crate) fn threads_to_inspect(&self) -> impl Iterator<Item = (u64, u32)> {
        let is_wanted = self.may_be_inspected && !matches!(self.storage, Storage::Discarded);
        self.threads.iter().filter_map(move |(&tid, thread)| {
            let is_ours = tid != self.pid && thread.name.starts_with(OUR_THREADS);
            let may_be_blocked = matches!(thread.state(), None | Some(ThreadState::Blocked));
            (is_wanted && may_be_blocked && !thread.is_inspected && !is_ours)
                .then_some((thread.inspected_at, tid))
        })
    }

    /// Reads the stack of a thread, if it is blocked. `interval` is how often we look for those.
    pub(crate) fn inspect(&mut self, tid: u32, interval: u64, files: &mut CodeFiles) {
        let is_unknown = self.thread(tid).is_some_and(|thread| thread.state().is_none());
        let registers = match blocked::registers(self.pid, tid) {
            Ok(registers) => registers,
            Err(error) if error.kind() == ErrorKind::NotFound && is_unknown => {
                return self.end_thread(tid, clock::now());
            }
            Err(error) => {
                self.may_be_inspected = error.kind() != ErrorKind::PermissionDenied;
                None
            }
        };
        if registers.is_some() && is_unknown {
            self.set_state(tid, Some(ThreadState::Blocked), clock::now());
        }
        let mut memory = RemoteStack::of(tid);
        let stack = registers.map(|at| self.unwind(at, &mut |address| memory.word(address), files));
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.blocked_stack =
                stack.map(|stack| BlockedStack { stack, least_weight: interval });
            (thread.inspected_at, thread.is_inspected) = (clock::now(), stack.is_some());
        }
    }

    /// Reads one of the process's lists in `/proc`, which is empty once it has ended.
    fn strings(&self, name: &str) -> Vec<Vec<u8>> {
        let bytes = std::fs::read(format!("/proc/{}/{name}", self.pid)).unwrap_or_default();
        bytes.split(|&byte| byte == 0).filter(|it| !it.is_empty()).map(Vec::from).collect()
    }

    /// Decides to store the samples, unless the process is a rank that is not to be traced.
    pub(crate) fn keep(&mut self, settings: &Settings) {
        let environment = self.strings("environ");
        let variable = |name: &str| {
            let mut values = environment.iter().filter_map(|it| it.strip_prefix(name.as_bytes()));
            values.find_map(|rest| Some(OsStr::from_bytes(rest.strip_prefix(b"=")?).to_owned()))
        };
        let job = if environment.is_empty() { settings.job.clone() } else { Job::find(&variable) };
        // The kernel cuts the name to 15 bytes, which the first argument usually begins with.
        let command = self.strings("cmdline").into_iter().next().unwrap_or_default();
        let file = command.rsplit(|&byte| byte == b'/').next();
        let program = file.filter(|file| file.starts_with(&self.name)).unwrap_or(&self.name);
        let metadata = Metadata {
            producer: concat!("rocprof-rs ", env!("CARGO_PKG_VERSION")).to_owned(),
            program: String::from_utf8_lossy(program).into_owned(),
            host: host_name(),
            pid: self.pid,
            rank: job.rank,
            run: RunFacts {
                lineage: settings.lineage.to_string(),
                began: Some(clock::realtime_at(self.sampling.since_ns)),
                ranks: job.rank.and(job.size),
                traced_ranks: job.traced_ranks().map(Numbers::to_string),
                ..RunFacts::default()
            },
            clock: "boottime".to_owned(),
            instance: Instance::of(self.pid),
            reports_exit: true,
            sampling: Some(self.sampling),
            ..Metadata::default()
        };
        // A child that has ended with no trace may have been a rank that was left out.
        let may_be_any_rank = environment.is_empty() && job.rank.is_none() && !self.is_root;
        let is_in_doubt = may_be_any_rank && job.traced_ranks().is_some();
        let is_wanted = job.is_traced() && (self.needs_file || !is_in_doubt);
        self.storage =
            if is_wanted { Storage::Stored(metadata.into()) } else { Storage::Discarded };
    }

    pub(crate) fn is_stored(&self) -> bool {
        matches!(self.storage, Storage::Stored(_))
    }

    /// Writes what has been collected up to `now`, if `is_due` or if it cannot wait. A process with
    /// no threads has its file closed.
    pub(crate) fn flush(&mut self, settings: &Settings, now: u64, is_due: bool) -> io::Result<()> {
        let is_full = self.output.is_full(settings.max_bytes);
        let is_busy = self.running_nanos.max(self.sampled_nanos) >= LEAST_RUNNING_NANOS;
        let is_new =
            matches!(self.storage, Storage::Undecided) && (self.needs_file || is_busy || is_full);
        if is_new {
            self.keep(settings);
        } else if !is_due && !is_full {
            return Ok(());
        }
        // While the samples only wait, a thread that sleeps need not add to them.
        let is_waiting = matches!(self.storage, Storage::Undecided);
        for thread in self.threads.values_mut() {
            if !is_waiting || thread.state() == Some(ThreadState::Running) {
                self.running_nanos += thread.flush(now, &mut self.output.entries);
            }
        }
        let metadata = match &mut self.storage {
            Storage::Stored(metadata) => metadata,
            Storage::Undecided => return Ok(()),
            Storage::Discarded => {
                self.output.discard();
                return Ok(());
            }
        };
        let Settings { directory, max_bytes, .. } = settings;
        let destination = Destination { directory, metadata, max_bytes: *max_bytes };
        let result = self.output.write(destination, now, self.threads.is_empty());
        if !matches!(result, Ok(true)) {
            self.output.note_time(now);
            for (&tid, thread) in &mut self.threads {
                self.output.name_thread(tid, &thread.name);
                (thread.blocked_stack, thread.is_inspected) = (None, false);
            }
        }
        result.map(drop)
    }

    /// Ends all threads, and closes the file if there is to be one.
    pub(crate) fn end(&mut self, settings: &Settings, now: u64) -> io::Result<()> {
        self.forget_states(now);
        self.threads.clear();
        self.flush(settings, now, true)
    }
}
