//! Decides which of a GPU's kernels may run: a counted one alone, the others together.
//!
//! A kernel asks for its turn only when it is at the head of its queue, with all that it depends
//! on behind it. Turns in the order of submission would deadlock a program that submits a kernel
//! before the one that it waits for. The host opens a gate for each, and has the samples copied
//! before it opens the next, so one set of packets serves every dispatch.
//!
//! A thread of its own does this, so that the GPU never waits for the drain.

use super::{CountRequest, CounterClient, Gpu, VendorPacket, counters};
use crate::signal::{Signal, Wakes};
use hsa_sys::hsa_signal_t;
use rocprof_core::{Thread, lose};
use rocprof_os::{Timeout, lock, warn};
use rocprof_record::Loss;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

const OPEN: i64 = 0;
const SHUT: i64 = 1;
/// With nothing to do for so long the thread leaves, and so never keeps a process alive.
const LINGER: Duration = Duration::from_secs(1);

const START_TIMEOUT: Duration = Duration::from_secs(5);

static TIMEOUT: OnceLock<Duration> = OnceLock::new();

/// After so long, a kernel lets others run beside it: they may be what it is waiting for.
pub fn set_timeout(timeout: Duration) {
    let _ = TIMEOUT.set(timeout);
}

/// A kernel that is to be counted.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub(super) counter: &'static dyn CounterClient,
    pub(super) dispatch_id: u64,
    pub(super) order: CountRequest,
}

/// The signals for one kernel's barriers.
pub(super) struct Turn {
    pub(super) progress: hsa_signal_t,
    pub(super) gate: hsa_signal_t,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Head {
    /// There is no kernel, or the GPU has yet to reach it.
    Absent,
    /// The times are those of [`State::clock`].
    Ready(Duration),
    Running {
        since: Duration,
        is_alone: bool,
    },
    /// It runs, and keeps nobody waiting any more.
    Overdue,
}

/// One queue's kernels.
struct QueueState {
    /// The GPU takes one from it when a kernel is ready, and one when it is done.
    progress: Signal,
    /// Kernels take them in turn, so one can be shut while the other is open.
    gates: [Signal; 2],
    prologue: Option<VendorPacket>,
    head: Head,
    finished: usize,
    kernels: VecDeque<Option<Job>>,
    /// By rising dispatch ID, each with the number of its values.
    results: VecDeque<(Job, Option<usize>)>,
    /// Those of each result in turn.
    values: VecDeque<u64>,
}

#[derive(Default)]
struct State {
    lines: Vec<Option<QueueState>>,
    /// Of the kernels in all lines.
    jobs: usize,
    /// Kept for its room.
    spare_values: Vec<u64>,
    has_thread: bool,
    is_parked: bool,
    has_warned: bool,
    /// Counts the time during which the process has not been stopped.
    clock: Option<Timeout>,
}

#[derive(Default)]
pub(super) struct Serializer {
    state: Mutex<State>,
    work: Condvar,
}

/// A queue's place among a GPU's.
#[derive(Clone, Copy)]
pub(crate) struct QueueHandle {
    pub(super) gpu: &'static Gpu,
    index: usize,
}

/// The longer nothing has moved, the longer the pause.
pub(super) fn pause(since_progress: Duration) {
    let nap = (since_progress / 8).clamp(Duration::from_micros(10), Duration::from_millis(1));
    std::thread::sleep(nap);
}

impl QueueState {
    fn is_counting(&self) -> bool {
        matches!(self.head, Head::Running { .. }) && matches!(self.kernels.front(), Some(Some(_)))
    }

    fn find_result(&self, dispatch_id: u64) -> Option<usize> {
        self.results.binary_search_by_key(&dispatch_id, |result| result.0.dispatch_id).ok()
    }

    /// Removes a result, and says whether it had values for `values`.
    fn take(&mut self, dispatch_id: u64, values: &mut Vec<u64>) -> Option<(Job, bool)> {
        let index = self.find_result(dispatch_id)?;
        let start: usize = self.results.range(..index).filter_map(|result| result.1).sum();
        let (job, count) = self.results.remove(index)?;
        values.clear();
        values.extend(self.values.drain(start..start + count.unwrap_or(0)));
        Some((job, count.is_some()))
    }
}

impl State {
    fn lines(&mut self) -> impl Iterator<Item = &mut QueueState> {
        self.lines.iter_mut().flatten()
    }

    fn now(&mut self) -> Duration {
        self.clock.get_or_insert_with(|| Timeout::new(Duration::MAX)).elapsed()
    }

    /// Returns whether anything moved.
    fn advance(&mut self) -> bool {
        let now = self.now();
        let mut has_moved = self.follow_gpu(now);
        while self.open_next_gate(now) {
            has_moved = true;
        }
        has_moved
    }

    fn follow_gpu(&mut self, now: Duration) -> bool {
        let mut has_moved = false;
        for line in self.lines.iter_mut().flatten() {
            let steps = line.progress.get().unsigned_abs() as usize;
            if steps >= 2 * line.finished + 2 {
                if let Some(Some(job)) = line.kernels.pop_front() {
                    let is_alone = matches!(line.head, Head::Running { is_alone: true, .. });
                    let samples = is_alone.then(|| job.order.program.read_samples());
                    line.results.push_back((job, samples.as_ref().map(ExactSizeIterator::len)));
                    line.values.extend(samples.into_iter().flatten());
                    self.jobs -= 1;
                }
                (line.finished, line.head, has_moved) = (line.finished + 1, Head::Absent, true);
            }
            if line.head == Head::Absent && steps > 2 * line.finished {
                (line.head, has_moved) = (Head::Ready(now), true);
            }
        }
        has_moved
    }

    /// For the kernel that has been ready the longest, if it may go.
    fn open_next_gate(&mut self, now: Duration) -> bool {
        let ready = |(index, line): (usize, &mut QueueState)| match line.head {
            Head::Ready(since) => {
                Some((since, index, matches!(line.kernels.front(), Some(Some(_)))))
            }
            _ => None,
        };
        let Some((ready_since, next, is_counted)) =
            self.lines().enumerate().filter_map(ready).min()
        else {
            return false;
        };
        let in_the_way = |line: &QueueState| match line.head {
            Head::Running { since, .. } if is_counted || line.is_counting() => Some(since),
            _ => None,
        };
        if let Some(since) = self.lines().filter_map(|line| in_the_way(line)).max() {
            if TIMEOUT.get().is_none_or(|&timeout| now - since.max(ready_since) < timeout) {
                return false;
            }
            self.lines()
                .filter(|line| in_the_way(line).is_some())
                .for_each(|line| line.head = Head::Overdue);
            if !std::mem::replace(&mut self.has_warned, true) {
                warn(format_args!(
                    "a kernel has kept another waiting for {} seconds, and may \
                     be waiting for it; such kernels run together, and their counters are dropped",
                    rocprof_settings::vars::COUNTER_TIMEOUT
                ));
            }
        }
        let is_alone = self.lines().all(|line| line.head != Head::Overdue);
        if let Some(line) = self.lines().nth(next) {
            line.gates[(line.finished + 1) % 2].set(SHUT);
            line.gates[line.finished % 2].set(OPEN);
            line.head = Head::Running { since: now, is_alone };
        }
        true
    }
}

impl Serializer {
    fn arbitrate(&self) {
        let (mut state, mut progress) = (lock(&self.state), Instant::now());
        if std::mem::replace(&mut state.has_thread, true) {
            return;
        }
        loop {
            if state.advance() {
                progress = Instant::now();
            }
            if state.lines().any(|line| !line.kernels.is_empty()) {
                drop(state);
                pause(progress.elapsed());
                state = lock(&self.state);
                continue;
            }
            state.is_parked = true;
            let waited = self.work.wait_timeout_while(state, LINGER, |state| state.is_parked);
            (state, progress) = (waited.unwrap_or_else(PoisonError::into_inner).0, Instant::now());
            if std::mem::take(&mut state.is_parked) {
                state.has_thread = false;
                return;
            }
        }
    }
}

impl QueueHandle {
    /// `None` if nobody counts.
    pub(in super::super) fn open(gpu: impl FnOnce() -> Option<&'static Gpu>) -> Option<Self> {
        let gpu = counters().next().and_then(|_| gpu())?;
        let line = QueueState {
            prologue: counters().fold(None, |found, counter| counter.prepare(gpu).or(found)),
            progress: Signal::create(0, Wakes::Nobody)?,
            gates: [Signal::create(SHUT, Wakes::Nobody)?, Signal::create(SHUT, Wakes::Nobody)?],
            head: Head::Absent,
            finished: 0,
            kernels: VecDeque::new(),
            results: VecDeque::new(),
            values: VecDeque::new(),
        };
        let lines = &mut lock(&gpu.turns.state).lines;
        let index = lines.iter().position(Option::is_none).unwrap_or(lines.len());
        lines.resize_with(lines.len().max(index + 1), || None);
        lines[index] = Some(line);
        Some(Self { gpu, index })
    }

    /// After [`QueueHandle::give_up`], once its kernels are recorded.
    pub(in super::super) fn close(self, is_destroyed: bool) {
        let mut state = lock(&self.gpu.turns.state);
        let Some(line) = state.lines[self.index].take() else { return };
        let signals = line.gates.into_iter().chain([line.progress]);
        signals.filter(|_| is_destroyed).for_each(Signal::destroy);
    }

    fn with_line<R>(self, work: impl FnOnce(&mut QueueState) -> R) -> Option<R> {
        lock(&self.gpu.turns.state).lines[self.index].as_mut().map(work)
    }

    /// Whether packets need more than tracing, even if no counter is at work any longer.
    pub(super) fn is_in_use(self) -> bool {
        let state = lock(&self.gpu.turns.state);
        state.jobs > 0
            || state.lines[self.index].as_ref().is_some_and(|line| line.prologue.is_some())
    }

    pub(super) fn take_prologue(self) -> Option<VendorPacket> {
        self.with_line(|line| line.prologue.take())?
    }

    /// `None` if there is no thread to open its gate. Then it is not counted.
    pub(super) fn join_line(self, job: Option<Job>) -> Option<Turn> {
        let turns = &self.gpu.turns;
        let mut state = lock(&turns.state);
        // Starting a thread runs plugins' hooks, so the lock is not held meanwhile. If another
        // queue starts one too, the second to run leaves at once.
        while !state.has_thread {
            drop(state);
            let is_started = rocprof_os::spawn(c"rocprof-turns", || turns.arbitrate()).is_ok();
            let is_running = is_started
                && rocprof_os::wait_until(START_TIMEOUT, || lock(&turns.state).has_thread);
            state = lock(&turns.state);
            if !is_running {
                break;
            }
        }
        let state = &mut *state;
        let line = state.lines[self.index].as_mut()?;
        if !state.has_thread {
            line.results.extend(job.map(|job| (job, None)));
            return None;
        }
        let gate = line.gates[(line.finished + line.kernels.len()) % 2].handle();
        line.kernels.push_back(job);
        state.jobs += usize::from(job.is_some());
        if std::mem::take(&mut state.is_parked) {
            turns.work.notify_one();
        }
        Some(Turn { progress: line.progress.handle(), gate })
    }

    /// The words that delivering a finished kernel's values will take in a ring, or `None` while
    /// they are being read.
    pub(crate) fn words_to_deliver(self, dispatch_id: u64) -> Option<usize> {
        let mut state = lock(&self.gpu.turns.state);
        state.advance();
        let Some(line) = &state.lines[self.index] else { return Some(0) };
        if matches!(line.kernels.front(), Some(Some(job)) if job.dispatch_id == dispatch_id) {
            return None;
        }
        let words = |index: usize| {
            let (job, count) = line.results[index];
            count.map(|count| job.counter.words_for(count))
        };
        Some(line.find_result(dispatch_id).and_then(words).unwrap_or(0))
    }

    /// Gives a kernel's values to its counter, if it has one. If the queue has gone first, they
    /// are lost.
    pub(crate) fn deliver(self, thread: &mut Thread, dispatch_id: u64) {
        let mut state = lock(&self.gpu.turns.state);
        let State { lines, spare_values, .. } = &mut *state;
        let taken =
            lines[self.index].as_mut().and_then(|line| line.take(dispatch_id, spare_values));
        let Some((job, has_values)) = taken else { return };
        let values = std::mem::take(spare_values);
        drop(state);
        if !has_values {
            lose(job.counter.context().as_set(), Loss::NotCounted);
        }
        job.counter.deliver(thread, dispatch_id, job.order.group, has_values.then_some(&values));
        lock(&self.gpu.turns.state).spare_values = values;
    }

    /// Gives up on the values of a kernel that has not been read, and counts them as lost.
    pub(crate) fn abandon(self, thread: &mut Thread, dispatch_id: u64) {
        let mut state = lock(&self.gpu.turns.state);
        let Some(line) = &mut state.lines[self.index] else { return };
        let is_it = |job: &mut Job| job.dispatch_id == dispatch_id;
        let Some(job) = line.kernels.iter_mut().find_map(|job| job.take_if(is_it)) else { return };
        state.jobs -= 1;
        drop(state);
        lose(job.counter.context().as_set(), Loss::NotCounted);
        job.counter.deliver(thread, dispatch_id, job.order.group, None);
    }

    /// The queue runs no more. Its kernels that are not done get no values.
    pub(in super::super) fn give_up(self) {
        let state = &mut *lock(&self.gpu.turns.state);
        let now = state.now();
        state.follow_gpu(now);
        if let Some(line) = &mut state.lines[self.index] {
            state.jobs -= line.kernels.iter().flatten().count();
            line.results.extend(line.kernels.drain(..).flatten().map(|job| (job, None)));
        }
    }
}
