//! Decides which of a GPU's kernels may run: a counted one alone, the others together.
//!
//! Each kernel waits at a barrier packet for a signal, its *gate*, which the host opens. A kernel
//! competes only once it is first in its queue, and all that it depends on has finished. Going in
//! the order of submission would deadlock a program that submits a kernel before the one that it
//! waits for. The host copies the samples before it opens the next gate, so one set of packets
//! serves every dispatch.
//!
//! A thread of its own does this, so that the GPU never waits for the drain.

use super::{CountRequest, CounterClient, Gpu, VendorPacket, clients};
use crate::signal::{Signal, Wakes};
use hsa_sys::hsa_signal_t;
use rocprof_core::{Thread, lose};
use rocprof_os::{Timeout, lock, warn};
use rocprof_record::Loss;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

const OPEN: i64 = 0;
const CLOSED: i64 = 1;
/// The thread ends when it has been idle for this long, so that it never keeps a process alive.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

const START_TIMEOUT: Duration = Duration::from_secs(5);

static TIMEOUT: OnceLock<Duration> = OnceLock::new();

/// Sets the time after which a kernel lets others run beside it, since it may be waiting for them.
pub fn set_timeout(timeout: Duration) {
    let _ = TIMEOUT.set(timeout);
}

/// A kernel that is to be counted.
#[derive(Clone, Copy)]
pub(crate) struct CountedKernel {
    pub(crate) client: &'static dyn CounterClient,
    pub(crate) dispatch_id: u64,
    pub(crate) request: CountRequest,
}

/// The signals for one kernel's barriers.
pub(crate) struct BarrierSignals {
    pub(crate) progress: hsa_signal_t,
    pub(crate) gate: hsa_signal_t,
}

/// The state of the first kernel in a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FirstKernel {
    /// There is no kernel, or the GPU has yet to reach it.
    Absent,
    /// The kernel has been at its gate since then. The times are those of [`State::clock`].
    Ready(Duration),
    Running {
        since: Duration,
        is_alone: bool,
    },
    /// The kernel has run past the timeout, and no longer keeps others waiting.
    Overdue,
}

/// One queue's kernels.
struct QueueState {
    /// The GPU lowers this signal by one when a kernel is ready, and by one more when it is done.
    progress: Signal,
    /// Kernels alternate between the two gates, so one can be closed while the other is open.
    gates: [Signal; 2],
    prologue: Option<VendorPacket>,
    /// How many of the clients have been asked for a prologue.
    clients_asked: usize,
    first: FirstKernel,
    finished: usize,
    kernels: VecDeque<Option<CountedKernel>>,
    /// The finished kernels by rising dispatch ID, each with the number of its values.
    results: VecDeque<(CountedKernel, Option<usize>)>,
    /// The values of all results, in the same order.
    values: VecDeque<u64>,
}

#[derive(Default)]
struct State {
    queues: Vec<Option<QueueState>>,
    /// How many of the kernels in all queues are to be counted.
    counted_kernels: usize,
    /// A buffer that is kept so that delivering values allocates nothing.
    spare_values: Vec<u64>,
    has_thread: bool,
    is_parked: bool,
    has_warned: bool,
    /// Counts the time during which the process has not been stopped.
    clock: Option<Timeout>,
}

/// Serializes the kernels of one GPU.
#[derive(Default)]
pub(crate) struct Serializer {
    state: Mutex<State>,
    work: Condvar,
}

/// Names one queue in its GPU's [`Serializer`].
#[derive(Clone, Copy)]
pub(crate) struct QueueHandle {
    pub(crate) gpu: &'static Gpu,
    index: usize,
}

/// Sleeps for a time that grows with the time since the last progress.
pub(crate) fn pause(since_progress: Duration) {
    let sleep = (since_progress / 8).clamp(Duration::from_micros(10), Duration::from_millis(1));
    std::thread::sleep(sleep);
}

impl QueueState {
    fn is_counting(&self) -> bool {
        matches!(self.first, FirstKernel::Running { .. })
            && matches!(self.kernels.front(), Some(Some(_)))
    }

    fn find_result(&self, dispatch_id: u64) -> Option<usize> {
        self.results.binary_search_by_key(&dispatch_id, |result| result.0.dispatch_id).ok()
    }

    /// Removes a result, and says whether it had values for `values`.
    fn take(&mut self, dispatch_id: u64, values: &mut Vec<u64>) -> Option<(CountedKernel, bool)> {
        let index = self.find_result(dispatch_id)?;
        let start: usize = self.results.range(..index).filter_map(|result| result.1).sum();
        let (counted, count) = self.results.remove(index)?;
        values.clear();
        values.extend(self.values.drain(start..start + count.unwrap_or(0)));
        Some((counted, count.is_some()))
    }
}

impl State {
    fn queues(&mut self) -> impl Iterator<Item = &mut QueueState> {
        self.queues.iter_mut().flatten()
    }

    fn now(&mut self) -> Duration {
        self.clock.get_or_insert_with(|| Timeout::new(Duration::MAX)).elapsed()
    }

    /// Notes what the GPU has done, and opens the gates that may open. Returns whether anything
    /// changed.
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
        for queue in self.queues.iter_mut().flatten() {
            let steps = queue.progress.get().unsigned_abs() as usize;
            if steps >= 2 * queue.finished + 2 {
                if let Some(Some(counted)) = queue.kernels.pop_front() {
                    let is_alone =
                        matches!(queue.first, FirstKernel::Running { is_alone: true, .. });
                    let samples = is_alone.then(|| counted.request.program.read_samples());
                    queue
                        .results
                        .push_back((counted, samples.as_ref().map(ExactSizeIterator::len)));
                    queue.values.extend(samples.into_iter().flatten());
                    self.counted_kernels -= 1;
                }
                (queue.finished, queue.first, has_moved) =
                    (queue.finished + 1, FirstKernel::Absent, true);
            }
            if queue.first == FirstKernel::Absent && steps > 2 * queue.finished {
                (queue.first, has_moved) = (FirstKernel::Ready(now), true);
            }
        }
        has_moved
    }

    /// Opens the gate of the kernel that has been ready the longest, if it may run.
    fn open_next_gate(&mut self, now: Duration) -> bool {
        let ready = |(index, queue): (usize, &mut QueueState)| match queue.first {
            FirstKernel::Ready(since) => {
                Some((since, index, matches!(queue.kernels.front(), Some(Some(_)))))
            }
            _ => None,
        };
        let Some((ready_since, next, is_counted)) =
            self.queues().enumerate().filter_map(ready).min()
        else {
            return false;
        };
        let in_the_way = |queue: &QueueState| match queue.first {
            FirstKernel::Running { since, .. } if is_counted || queue.is_counting() => Some(since),
            _ => None,
        };
        if let Some(since) = self.queues().filter_map(|queue| in_the_way(queue)).max() {
            if TIMEOUT.get().is_none_or(|&timeout| now - since.max(ready_since) < timeout) {
                return false;
            }
            self.queues()
                .filter(|queue| in_the_way(queue).is_some())
                .for_each(|queue| queue.first = FirstKernel::Overdue);
            if !std::mem::replace(&mut self.has_warned, true) {
                warn(format_args!(
                    "a kernel has kept another waiting for {} seconds, and may be waiting for it; \
                     such kernels run together, and their counters are dropped",
                    rocprof_settings::vars::COUNTER_TIMEOUT
                ));
            }
        }
        let is_alone = self.queues().all(|queue| queue.first != FirstKernel::Overdue);
        if let Some(queue) = self.queues().nth(next) {
            queue.gates[(queue.finished + 1) % 2].set(CLOSED);
            queue.gates[queue.finished % 2].set(OPEN);
            queue.first = FirstKernel::Running { since: now, is_alone };
        }
        true
    }
}

impl Serializer {
    fn run(&self) {
        let (mut state, mut progress) = (lock(&self.state), Instant::now());
        if std::mem::replace(&mut state.has_thread, true) {
            return;
        }
        loop {
            if state.advance() {
                progress = Instant::now();
            }
            if state.queues().any(|queue| !queue.kernels.is_empty()) {
                drop(state);
                pause(progress.elapsed());
                state = lock(&self.state);
                continue;
            }
            state.is_parked = true;
            let waited = self.work.wait_timeout_while(state, IDLE_TIMEOUT, |state| state.is_parked);
            (state, progress) = (waited.unwrap_or_else(PoisonError::into_inner).0, Instant::now());
            if std::mem::take(&mut state.is_parked) {
                state.has_thread = false;
                return;
            }
        }
    }
}

impl QueueHandle {
    /// Adds a new queue to its GPU's serializer. Returns `None` if no client of the counters is
    /// there or expected.
    pub(crate) fn open(gpu: impl FnOnce() -> Option<&'static Gpu>) -> Option<Self> {
        let gpu = super::may_count().then(gpu)??;
        let queue = QueueState {
            clients_asked: clients().count(),
            prologue: clients().fold(None, |found, client| client.prepare(gpu).or(found)),
            progress: Signal::create(0, Wakes::Nobody)?,
            gates: [Signal::create(CLOSED, Wakes::Nobody)?, Signal::create(CLOSED, Wakes::Nobody)?],
            first: FirstKernel::Absent,
            finished: 0,
            kernels: VecDeque::new(),
            results: VecDeque::new(),
            values: VecDeque::new(),
        };
        let queues = &mut lock(&gpu.serializer.state).queues;
        let index = queues.iter().position(Option::is_none).unwrap_or(queues.len());
        queues.resize_with(queues.len().max(index + 1), || None);
        queues[index] = Some(queue);
        Some(Self { gpu, index })
    }

    /// Removes the queue. Call it after [`QueueHandle::give_up`], once its kernels are recorded.
    pub(crate) fn close(self, is_destroyed: bool) {
        let mut state = lock(&self.gpu.serializer.state);
        let Some(queue) = state.queues[self.index].take() else { return };
        let signals = queue.gates.into_iter().chain([queue.progress]);
        signals.filter(|_| is_destroyed).for_each(Signal::destroy);
    }

    fn with_state<R>(self, work: impl FnOnce(&mut QueueState) -> R) -> Option<R> {
        lock(&self.gpu.serializer.state).queues[self.index].as_mut().map(work)
    }

    /// Returns whether kernels must still be serialized, even if no client is active any longer.
    pub(crate) fn is_in_use(self) -> bool {
        let state = lock(&self.gpu.serializer.state);
        state.counted_kernels > 0
            || state.queues[self.index].as_ref().is_some_and(|queue| {
                queue.prologue.is_some() || queue.clients_asked < clients().count()
            })
    }

    pub(crate) fn take_prologue(self) -> Option<VendorPacket> {
        let (prologue, asked) = self.with_state(|queue| {
            (queue.prologue.take(), std::mem::replace(&mut queue.clients_asked, clients().count()))
        })?;
        clients().skip(asked).fold(prologue, |found, late| late.prepare(self.gpu).or(found))
    }

    /// Adds a kernel, and returns the signals for its barriers. If no thread can be started to open
    /// its gate, it returns `None`, and the kernel is not counted.
    pub(crate) fn enqueue(self, counted: Option<CountedKernel>) -> Option<BarrierSignals> {
        let serializer = &self.gpu.serializer;
        let mut state = lock(&serializer.state);
        // Starting a thread runs plugins' hooks, so the lock is not held meanwhile. If another
        // queue starts one too, the second to run leaves at once.
        while !state.has_thread {
            drop(state);
            let is_started = rocprof_os::spawn(c"rocprof-turns", || serializer.run()).is_ok();
            let is_running = is_started
                && rocprof_os::wait_until(START_TIMEOUT, || lock(&serializer.state).has_thread);
            state = lock(&serializer.state);
            if !is_running {
                break;
            }
        }
        let state = &mut *state;
        let queue = state.queues[self.index].as_mut()?;
        if !state.has_thread {
            queue.results.extend(counted.map(|counted| (counted, None)));
            return None;
        }
        let gate = queue.gates[(queue.finished + queue.kernels.len()) % 2].handle();
        queue.kernels.push_back(counted);
        state.counted_kernels += usize::from(counted.is_some());
        if std::mem::take(&mut state.is_parked) {
            serializer.work.notify_one();
        }
        Some(BarrierSignals { progress: queue.progress.handle(), gate })
    }

    /// Returns the words that a finished kernel's values will take in a ring, or `None` while the
    /// GPU is still reading them.
    pub(crate) fn words_to_deliver(self, dispatch_id: u64) -> Option<usize> {
        let mut state = lock(&self.gpu.serializer.state);
        state.advance();
        let Some(queue) = &state.queues[self.index] else { return Some(0) };
        if matches!(queue.kernels.front(), Some(Some(counted)) if counted.dispatch_id == dispatch_id)
        {
            return None;
        }
        let words = |index: usize| {
            let (counted, count) = queue.results[index];
            count.map(|count| counted.client.words_for(count))
        };
        Some(queue.find_result(dispatch_id).and_then(words).unwrap_or(0))
    }

    /// Gives a kernel's values to its client, if it was counted. They are lost if the queue was
    /// destroyed before they were read.
    pub(crate) fn deliver(self, thread: &mut Thread, dispatch_id: u64) {
        let mut state = lock(&self.gpu.serializer.state);
        let State { queues, spare_values, .. } = &mut *state;
        let taken =
            queues[self.index].as_mut().and_then(|queue| queue.take(dispatch_id, spare_values));
        let Some((counted, has_values)) = taken else { return };
        let values = std::mem::take(spare_values);
        drop(state);
        if !has_values {
            lose(counted.client.context().as_set(), Loss::NotCounted);
        }
        counted.client.deliver(
            thread,
            dispatch_id,
            counted.request.group,
            has_values.then_some(&values),
        );
        lock(&self.gpu.serializer.state).spare_values = values;
    }

    /// Gives up on the values of a kernel that has not been read, and counts them as lost.
    pub(crate) fn abandon(self, thread: &mut Thread, dispatch_id: u64) {
        let mut state = lock(&self.gpu.serializer.state);
        let Some(queue) = &mut state.queues[self.index] else { return };
        let is_it = |counted: &mut CountedKernel| counted.dispatch_id == dispatch_id;
        let Some(counted) = queue.kernels.iter_mut().find_map(|counted| counted.take_if(is_it))
        else {
            return;
        };
        state.counted_kernels -= 1;
        drop(state);
        lose(counted.client.context().as_set(), Loss::NotCounted);
        counted.client.deliver(thread, dispatch_id, counted.request.group, None);
    }

    /// Ends the kernels of a queue that runs no more. Those that have not finished get no values.
    pub(crate) fn give_up(self) {
        let state = &mut *lock(&self.gpu.serializer.state);
        let now = state.now();
        state.follow_gpu(now);
        if let Some(queue) = &mut state.queues[self.index] {
            state.counted_kernels -= queue.kernels.iter().flatten().count();
            queue.results.extend(queue.kernels.drain(..).flatten().map(|counted| (counted, None)));
        }
    }
}
