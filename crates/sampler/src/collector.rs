//! Runs the sampler's thread: it merges the rings by time, and hands each record to its process.

use crate::address_space::CodeFiles;
use crate::events::Events;
use crate::process::Process;
use crate::ring::Ring;
use crate::unwind::Registers;
use crate::{Faults, Settings, clock};
use linux_perf_event_reader::{ContextSwitchRecord, EventRecord, ForkOrExitRecord, Mmap2FileId};
use linux_perf_event_reader::{RawEventRecord, SampleRecord, TaskWasPreempted};
use rocprof_trace::{Sampling, ThreadState};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::sync::mpsc::{Receiver, TryRecvError};

/// A job that is killed loses the samples of at most this long.
const FLUSH_NANOS: u64 = 500_000_000;
/// We look for blocked threads at a quarter of the rate of the samples, within these limits. Reading
/// a stack through the kernel costs more than unwinding a sample.
const INSPECTION_NANOS: [u64; 2] = [2_000_000, 100_000_000];
/// We read at most this many of their stacks at a time, for each of the program's CPUs.
const INSPECTIONS_PER_CPU: usize = 2;

pub(crate) struct Collector {
    settings: Settings,
    has_kernel_time: bool,
    clock_offset: i64,
    processes: FxHashMap<u32, Process>,
    files: CodeFiles,
    /// The processes that the launcher started, and that ended too soon to get a file.
    unstored_roots: Vec<(Process, u64)>,
    has_stored: bool,
    /// Context switches may be missing up to this moment.
    incomplete_until: u64,
    /// How many of the lost records some process has counted.
    assigned_losses: u64,
    faults: Faults,
}

impl Collector {
    pub(crate) fn new(settings: Settings, has_kernel_time: bool) -> Self {
        Self {
            settings,
            has_kernel_time,
            clock_offset: clock::namespace_offset(),
            processes: FxHashMap::default(),
            files: CodeFiles::default(),
            unstored_roots: Vec::new(),
            has_stored: false,
            incomplete_until: 0,
            assigned_losses: 0,
            faults: Faults::default(),
        }
    }

    /// Collects until `ended` gives the program's pid.
    pub(crate) fn run(mut self, mut events: Events, ended: &Receiver<Option<u32>>) -> Faults {
        let interval = (4 * self.settings.period()).clamp(INSPECTION_NANOS[0], INSPECTION_NANOS[1]);
        let (mut next_inspection, mut next_flush) = (0, clock::now() + FLUSH_NANOS);
        let program = loop {
            match ended.try_recv() {
                Err(TryRecvError::Empty) => {}
                message => break message.ok().flatten(),
            }
            let now = self.drain(&mut events.rings);
            let is_due = now >= next_flush;
            self.flush(now, is_due);
            if is_due {
                next_flush = now + FLUSH_NANOS;
            }
            if now >= next_inspection {
                self.inspect(INSPECTIONS_PER_CPU * events.own_cpus, interval);
                next_inspection = now + interval;
            }
            events.wait(next_inspection.saturating_sub(clock::now()));
        };
        let now = self.drain(&mut events.rings);
        drop(events);
        self.finish(program, now)
    }

    /// Handles all records up to the present, and returns that moment. A record is in its ring
    /// before anything that follows from it happens, so none that we handle lacks its cause.
    fn drain(&mut self, rings: &mut [Ring]) -> u64 {
        let (now, offset) = (clock::now(), self.clock_offset);
        let next = |ring: &Ring| {
            let time = ring.peek()?.0.timestamp().unwrap_or(0).saturating_add_signed(offset);
            (time <= now).then_some(Reverse(time))
        };
        let start = |(index, ring): (usize, &mut Ring)| {
            ring.refresh();
            Some((next(ring)?, index))
        };
        let mut earliest: BinaryHeap<_> = rings.iter_mut().enumerate().filter_map(start).collect();
        while let Some((Reverse(time), index)) = earliest.pop() {
            let ring = &mut rings[index];
            if let Some((record, _)) = ring.peek() {
                self.handle(&record, time);
            }
            if let Some(until) = ring.release() {
                self.distrust(time, until);
            }
            self.faults.lost += ring.take_lost();
            earliest.extend(next(ring).map(|time| (time, index)));
        }
        now
    }

    /// Leaves the threads' states unknown for a time in which a ring had no room.
    fn distrust(&mut self, time: u64, until: u64) {
        self.incomplete_until = self.incomplete_until.max(until);
        for process in self.processes.values_mut() {
            process.forget_states(time);
            process.is_stale = true;
        }
    }

    fn new_process(&self, pid: u32, name: &[u8], since_ns: u64) -> Process {
        let (period_ns, has_kernel_time) = (self.settings.period(), self.has_kernel_time);
        let sampling = Sampling { period_ns, has_kernel_time, since_ns, earlier_files: 0 };
        let mut process = Process::new(pid, name.to_vec(), sampling);
        process.is_stale = since_ns < self.incomplete_until;
        process
    }

    /// Returns the process of a thread. If the record of its start may be lost, it adds the thread.
    fn process_of(&mut self, pid: u32, tid: u32, time: u64) -> Option<&mut Process> {
        let is_known = self.processes.get(&pid).is_some_and(|it| it.thread(tid).is_some());
        if !is_known && self.incomplete_until > 0 {
            let name = std::fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
            let mut new = self.new_process(pid, name.trim_ascii_end(), time);
            new.is_stale = true;
            self.processes.entry(pid).or_insert(new).name_thread(tid, name.trim_ascii_end());
        }
        self.processes.get_mut(&pid)
    }

    fn set_state(&mut self, pid: u32, tid: u32, state: ThreadState, time: u64) {
        let state = Some(state).filter(|_| time >= self.incomplete_until);
        if let Some(process) = self.process_of(pid, tid, time)
            && process.thread(tid).is_some_and(|thread| thread.state() != state)
        {
            process.set_state(tid, state, time);
        }
    }

    fn handle(&mut self, raw: &RawEventRecord, time: u64) -> Option<()> {
        let common = raw.common_data().ok()?;
        let (pid, tid) = (common.pid? as u32, common.tid? as u32);
        // The kernel does not say whose records it has lost, so the next process counts them.
        if self.faults.lost > self.assigned_losses
            && let Some(process) = self.processes.get_mut(&pid)
        {
            process.count_lost(self.faults.lost - self.assigned_losses);
            self.assigned_losses = self.faults.lost;
        }
        match raw.parse().ok()? {
            EventRecord::Sample(sample) => self.add_sample(pid, tid, time, &sample)?,
            EventRecord::ContextSwitch(switch) => {
                let state = match switch {
                    ContextSwitchRecord::In { .. } => ThreadState::Running,
                    ContextSwitchRecord::Out { preempted: TaskWasPreempted::Yes, .. } => {
                        ThreadState::Preempted
                    }
                    ContextSwitchRecord::Out { .. } => ThreadState::Blocked,
                };
                self.set_state(pid, tid, state, time);
            }
            EventRecord::Mmap2(mapping) => {
                let Mmap2FileId::InodeAndVersion(id) = mapping.file_id else { return None };
                let file = self.files.get(&mapping.path.as_slice(), id.inode, time);
                let range = [0, mapping.length].map(|by| mapping.address.saturating_add(by));
                self.process_of(pid, tid, time)?.space.map(range, mapping.page_offset, file);
            }
            EventRecord::Comm(comm) if comm.is_execve => {
                self.exec(pid, &comm.name.as_slice(), time)
            }
            EventRecord::Comm(comm) => {
                let process = self.processes.get_mut(&(comm.pid as u32))?;
                process.name_thread(comm.tid as u32, &comm.name.as_slice());
            }
            EventRecord::Fork(fork) => self.fork(&fork, time)?,
            EventRecord::Exit(_) => {
                let process = self.processes.get_mut(&pid)?;
                process.end_thread(tid, time);
                if !process.has_threads() {
                    self.end_process(pid, time);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn add_sample(&mut self, pid: u32, tid: u32, time: u64, sample: &SampleRecord) -> Option<()> {
        self.set_state(pid, tid, ThreadState::Running, time);
        let registers = Registers::of_sample(sample.user_regs.as_ref()?);
        let (start, (copy, length)) = (registers.stack_pointer()?, sample.user_stack?);
        let mut read = |address: u64| {
            let at =
                address.checked_sub(start).filter(|at| at.saturating_add(8) <= length)? as usize;
            copy.get(at..at + 8)?.read_u64::<byteorder::LittleEndian>().ok()
        };
        self.processes.get_mut(&pid)?.add_sample(
            (tid, time),
            registers,
            &mut read,
            &mut self.files,
        );
        Some(())
    }

    /// Adds a new thread, or a new process.
    fn fork(&mut self, fork: &ForkOrExitRecord, time: u64) -> Option<()> {
        let [pid, tid, parent_pid, parent_tid] =
            [fork.pid, fork.tid, fork.ppid, fork.ptid].map(|number| number as u32);
        let parent = self.processes.get(&parent_pid)?;
        let name = parent.thread(parent_tid).map_or(parent.name(), |thread| &thread.name).to_vec();
        if pid != parent_pid {
            let mut child = self.new_process(pid, parent.name(), time);
            (child.space, child.is_stale) =
                (parent.space.clone(), child.is_stale || parent.is_stale);
            self.end_process(pid, time);
            self.processes.insert(pid, child);
        }
        self.processes.get_mut(&pid)?.name_thread(tid, &name);
        self.set_state(pid, tid, ThreadState::Preempted, time);
        Some(())
    }

    fn exec(&mut self, pid: u32, name: &[u8], time: u64) {
        let mut process = self.new_process(pid, name, time);
        process.is_root =
            self.processes.get_mut(&pid).is_none_or(|old| std::mem::take(&mut old.is_root));
        process.name_thread(pid, name);
        self.end_process(pid, time);
        self.processes.insert(pid, process);
        self.set_state(pid, pid, ThreadState::Running, time);
    }

    fn note(&mut self, result: io::Result<()>) {
        self.faults.error = self.faults.error.take().or(result.err());
    }

    fn end_process(&mut self, pid: u32, time: u64) {
        let Some(mut process) = self.processes.remove(&pid) else { return };
        let result = process.end(&self.settings, time);
        self.note(result);
        self.has_stored |= process.is_stored();
        if process.is_root && !self.has_stored {
            self.unstored_roots.push((process, time));
        }
    }

    fn flush(&mut self, now: u64, is_due: bool) {
        // A process whose exit was lost has been found to have no threads.
        let gone = self.processes.values().filter(|process| !process.has_threads());
        for pid in Vec::from_iter(gone.map(Process::pid)) {
            self.end_process(pid, now);
        }
        let results = self.processes.values_mut().map(|it| it.flush(&self.settings, now, is_due));
        let result = results.fold(Ok(()), Result::and);
        self.note(result);
        if is_due {
            self.files.forget_unused();
        }
    }

    /// Reads the stacks of up to `limit` blocked threads, of which each gets its turn.
    fn inspect(&mut self, limit: usize, interval: u64) {
        let of_process = |(&pid, process): (&u32, &Process)| {
            Vec::from_iter(process.threads_to_inspect().map(|(last, tid)| (last, pid, tid)))
        };
        let mut threads = Vec::from_iter(self.processes.iter().flat_map(of_process));
        threads.sort_unstable();
        for (_, pid, tid) in threads.into_iter().take(limit) {
            if let Some(process) = self.processes.get_mut(&pid) {
                process.inspect(tid, interval, &mut self.files);
            }
        }
    }

    /// Closes all files.
    fn finish(mut self, program: Option<u32>, now: u64) -> Faults {
        for pid in Vec::from_iter(self.processes.keys().copied()) {
            self.end_process(pid, now);
        }
        let roots = std::mem::take(&mut self.unstored_roots);
        let root = roots.into_iter().rfind(|(root, _)| Some(root.pid()) == program);
        if let Some((mut root, end)) = root.filter(|_| !self.has_stored) {
            root.keep(&self.settings);
            let result = root.end(&self.settings, end);
            self.note(result);
        }
        self.faults
    }
}
