//! Joins a process's records into one row for each collective, send or receive, in bounded memory.
//!
//! A nonblocking MPI call is joined with the wait that completes it. An RCCL operation is joined
//! with its call and its kernel, whose records may come before or after its own.

use super::fields::{Meaning, Meanings};
use crate::{Event, Process};
use rocprof_record::layout::gpu;
use rocprof_record::{CommunicationArgs, CommunicationOp, CorrelationId, Nanos, Op, Tid};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::hash::Hash;

/// The most rows that wait for other records. Beyond that, the oldest is given as it is.
const MAX_WAITING_ROWS: usize = 1 << 15;
/// The most nonblocking MPI calls that wait for their completion. A wait for several requests names
/// only one, so most calls that stay this long have been completed.
const MAX_REQUESTS: usize = 1 << 12;
/// The number of kernels, and of RCCL calls, that are remembered for operations that come later.
const RECENT: usize = 1 << 14;
/// RCCL may split the work of one call among this many kernels.
const MAX_KERNELS_OF_A_CALL: usize = 16;

/// Describes one rank's part in a collective, or one send, receive or other transfer.
#[derive(Clone, Copy, Debug)]
pub struct Communication {
    /// What was asked for. The operation is `None` for a wait whose request is not known.
    pub args: CommunicationArgs,
    pub is_rccl: bool,
    /// The function that asked for it, or else the operation of the only record that tells of it.
    pub function: Op,
    /// The thread of that call.
    pub tid: Tid,
    /// The correlation ID of that call.
    pub id: CorrelationId,
    /// The start and the end of that call.
    pub call: [Nanos; 2],
    /// The times of the blocking call itself, of the polls and the wait for a nonblocking one, or
    /// of RCCL's kernel. It is `None` if the trace does not have them.
    pub wait: Option<[Nanos; 2]>,
    /// The time that it took of its thread or its GPU. A nonblocking call counts with its wait.
    /// Operations that share a kernel share its time, in proportion to their bytes.
    pub time_ns: u64,
    /// Whether all those calls and kernels have ended.
    pub is_finished: bool,
    /// The `dispatch_id` of RCCL's kernel, or zero.
    pub dispatch_id: u64,
    /// The index of that kernel's GPU.
    pub agent: Option<u8>,
}

impl Communication {
    fn of(event: &Event, args: CommunicationArgs, is_rccl: bool) -> Self {
        let (record, call) = (&event.record, event.times());
        Self {
            args,
            is_rccl,
            function: record.op(),
            tid: record.tid(),
            id: record.id(),
            call,
            wait: None,
            time_ns: call[1].0 - call[0].0,
            is_finished: !event.is_unfinished(),
            dispatch_id: 0,
            agent: None,
        }
    }

    /// Returns whether [`Communication::time_ns`] has all the time that it took.
    pub fn is_timed(&self) -> bool {
        self.is_finished && self.wait.is_some()
    }

    /// Returns whether no rank can finish it before all have begun, so that the rank which takes
    /// the shortest time is the one that came last.
    pub fn is_synchronizing(&self) -> bool {
        use CommunicationOp::*;
        matches!(self.args.operation, Barrier | AllReduce | AllGather | AllToAll | ReduceScatter)
            && !self.args.nonblocking
    }

    /// Returns the bytes that give the bus bandwidth when they are divided by the time: those that
    /// the busiest link must carry. It is `None` if the arguments do not tell, or if the transfer
    /// may have gone on outside the time.
    pub fn bus_bytes(&self) -> Option<f64> {
        use CommunicationOp::*;
        let CommunicationArgs { bytes, size, operation, sizes_vary, nonblocking, .. } = self.args;
        let ranks = f64::from(size.max(1));
        let factor = match operation {
            AllReduce => 2.0 * (ranks - 1.0) / ranks,
            AllGather | ReduceScatter | AllToAll => ranks - 1.0,
            // In MPI, a rank may leave these as soon as it has handed its own data over.
            Gather | Scatter if self.is_rccl => ranks - 1.0,
            Broadcast | Reduce if self.is_rccl => 1.0,
            _ => 0.0,
        };
        (factor > 0.0 && bytes > 0 && !sizes_vary && !nonblocking).then_some(bytes as f64 * factor)
    }
}

/// Remembers at least the last [`RECENT`] values that it was given.
struct Recent<Key, Value>([FxHashMap<Key, Value>; 2]);

impl<Key, Value> Default for Recent<Key, Value> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<Key: Hash + Eq, Value> Recent<Key, Value> {
    fn insert(&mut self, key: Key, value: Value) {
        if self.0[0].len() >= RECENT {
            self.0.swap(0, 1);
            self.0[0].clear();
        }
        self.0[0].insert(key, value);
    }

    fn get(&self, key: &Key) -> Option<&Value> {
        self.0.iter().find_map(|generation| generation.get(key))
    }
}

/// Identifies a request by its communicator, operation, peer and sequence number.
type RequestKey = (u64, CommunicationOp, i32, u64);

fn key_of(args: &CommunicationArgs) -> RequestKey {
    (args.communicator, args.operation, args.peer, args.sequence)
}

/// Holds the nonblocking MPI calls whose waits have not come yet.
#[derive(Default)]
struct Requests {
    /// The calls in their order. A completed one leaves `None` until all before it have gone.
    started: VecDeque<Option<Communication>>,
    /// The number of calls that have left `started`.
    gone: usize,
    /// The number of the latest call with each key.
    numbers: FxHashMap<RequestKey, usize>,
}

impl Requests {
    fn start(&mut self, row: Communication, emit: &mut impl FnMut(&Communication)) {
        self.numbers.insert(key_of(&row.args), self.gone + self.started.len());
        self.started.push_back(Some(row));
        self.release(MAX_REQUESTS, emit);
    }

    /// Returns the place of the call that a wait or a poll is for.
    fn find(&mut self, args: &CommunicationArgs) -> Option<&mut Option<Communication>> {
        // A receive from any rank learns its peer only when it completes.
        let from_any = (args.communicator, args.operation, -1, 0);
        let number = [key_of(args), from_any].iter().find_map(|key| self.numbers.get(key))?;
        self.started.get_mut(number.checked_sub(self.gone)?)
    }

    /// Removes and returns the call that a wait completes.
    fn take(&mut self, args: &CommunicationArgs) -> Option<Communication> {
        let request = self.find(args)?.take()?;
        self.numbers.remove(&key_of(&request.args));
        Some(request)
    }

    /// Gives up on the oldest calls, until at most `kept` are left.
    fn release(&mut self, kept: usize, emit: &mut impl FnMut(&Communication)) {
        while self.started.len() > kept || matches!(self.started.front(), Some(None)) {
            if let Some(row) = self.started.pop_front().flatten() {
                let key = key_of(&row.args);
                if self.numbers.get(&key) == Some(&self.gone) {
                    self.numbers.remove(&key);
                }
                emit(&row);
            }
            self.gone += 1;
        }
    }
}

#[derive(Clone, Copy)]
struct KernelRun {
    /// Its start and end, unless it has not finished.
    times: Option<[Nanos; 2]>,
    agent: u8,
}

/// Holds the operations that share a kernel.
#[derive(Default)]
struct Launch {
    rows: Vec<Communication>,
    kernel: Option<KernelRun>,
}

impl Launch {
    fn emit(self, emit: &mut impl FnMut(&Communication)) {
        let weight = |row: &Communication| u128::from(row.args.bytes.max(1));
        let (all, mut weighed, mut given) = (self.rows.iter().map(weight).sum::<u128>(), 0, 0);
        let wait = self.kernel.and_then(|kernel| kernel.times);
        let length = wait.map_or(0, |[start, end]| end.0 - start.0);
        for row in self.rows {
            // Rounding the running total makes the parts sum to the kernel's time.
            weighed += weight(&row);
            let so_far = (u128::from(length).saturating_mul(weighed) / all) as u64;
            emit(&Communication {
                wait,
                time_ns: so_far - std::mem::replace(&mut given, so_far),
                is_finished: self.kernel.is_none() || wait.is_some(),
                agent: self.kernel.map(|kernel| kernel.agent),
                ..row
            });
        }
    }
}

#[derive(Clone, Copy)]
struct RcclCall {
    function: Op,
    tid: Tid,
    times: [Nanos; 2],
}

impl RcclCall {
    fn describe(&self, row: &mut Communication) {
        (row.function, row.tid, row.call) = (self.function, self.tid, self.times);
    }
}

/// Holds RCCL's operations until no further record can belong to their kernel.
#[derive(Default)]
struct Launches {
    /// The launches by their kernel's `dispatch_id`. Operations with no kernel get a key of their
    /// own from the top of the range.
    waiting: FxHashMap<u64, Launch>,
    order: VecDeque<u64>,
    rows: usize,
    without_kernel: u64,
    kernels: Recent<u64, KernelRun>,
    calls: Recent<CorrelationId, RcclCall>,
    /// The launches that have an operation whose call has not ended yet.
    in_open_calls: FxHashMap<CorrelationId, Vec<u64>>,
}

impl Launches {
    fn add_operation(&mut self, mut row: Communication, emit: &mut impl FnMut(&Communication)) {
        self.without_kernel += u64::from(row.dispatch_id == 0);
        let key = if row.dispatch_id == 0 { !self.without_kernel } else { row.dispatch_id };
        if let Some(call) = self.calls.get(&row.id) {
            call.describe(&mut row);
        } else if row.id != CorrelationId::NONE {
            // The call of a graph's operation ended long ago, and never comes.
            if self.in_open_calls.len() >= RECENT {
                self.in_open_calls.clear();
            }
            let keys = self.in_open_calls.entry(row.id).or_default();
            if keys.last() != Some(&key) && keys.len() < MAX_KERNELS_OF_A_CALL {
                keys.push(key);
            }
        }
        let launch = self.waiting.entry(key).or_insert_with(|| {
            self.order.push_back(key);
            Launch { rows: Vec::with_capacity(1), kernel: self.kernels.get(&key).copied() }
        });
        launch.rows.push(row);
        self.rows += 1;
        self.release(MAX_WAITING_ROWS, emit);
    }

    fn add_call(&mut self, id: CorrelationId, call: RcclCall) {
        self.calls.insert(id, call);
        for key in self.in_open_calls.remove(&id).unwrap_or_default() {
            let rows = self.waiting.get_mut(&key).into_iter().flat_map(|launch| &mut launch.rows);
            rows.filter(|row| row.id == id).for_each(|row| call.describe(row));
        }
    }

    fn add_kernel(&mut self, dispatch_id: u64, kernel: KernelRun) {
        match self.waiting.get_mut(&dispatch_id) {
            Some(launch) => launch.kernel = Some(kernel),
            None => self.kernels.insert(dispatch_id, kernel),
        }
    }

    /// Gives out the oldest launches, until at most `kept` rows are left.
    fn release(&mut self, kept: usize, emit: &mut impl FnMut(&Communication)) {
        while self.rows > kept
            && let Some(launch) = self.order.pop_front().and_then(|key| self.waiting.remove(&key))
        {
            self.rows -= launch.rows.len();
            launch.emit(emit);
        }
    }
}

/// Turns the events of one pass over a process into [`Communication`]s, which come in no order.
pub struct CommunicationReader {
    meanings: Meanings,
    requests: Requests,
    launches: Launches,
}

impl CommunicationReader {
    /// Returns `None` if the process is a member of no communicator, and so has no rows.
    pub fn new(process: &Process) -> Option<Self> {
        let communicators = &process.catalog.communicators;
        let has_rccl = communicators.values().any(|communicator| communicator.is_rccl);
        (!communicators.is_empty()).then(|| Self {
            meanings: Meanings::of(&process.metadata.operations, has_rccl),
            requests: Requests::default(),
            launches: Launches::default(),
        })
    }

    /// Returns the arguments of an event that is an MPI call which communicates, reads or writes a
    /// file, or waits for a request.
    #[inline(always)]
    pub fn mpi_arguments(&self, event: &Event) -> Option<CommunicationArgs> {
        let Meaning::MpiCall(fields) = self.meanings.get(event.record.op()) else { return None };
        let args = fields.read(&event.record);
        // The open record of a polling loop overlaps the finished ones, which have its time.
        let is_repeated = event.is_unfinished() && fields.is_poll(&event.record);
        ((args.completes || args.operation != CommunicationOp::None) && !is_repeated)
            .then_some(args)
    }

    /// Takes the next event, and calls `emit` with each row that is now whole.
    #[inline]
    pub fn add(&mut self, event: &Event, emit: &mut impl FnMut(&Communication)) {
        let record = &event.record;
        match self.meanings.get(record.op()) {
            Meaning::Nothing => {}
            Meaning::MpiCall(fields) => {
                let Some(args) = self.mpi_arguments(event) else { return };
                let row = Communication::of(event, args, false);
                if fields.is_poll(record) {
                    self.add_polls(row, emit);
                } else {
                    self.add_mpi_call(row, emit);
                }
            }
            Meaning::RcclCall => {
                let (function, tid, times) = (record.op(), record.tid(), event.times());
                self.launches.add_call(record.id(), RcclCall { function, tid, times });
            }
            Meaning::RcclOperation(fields) => {
                let row = Communication {
                    id: CorrelationId(fields.call_id.value(record)),
                    dispatch_id: fields.dispatch_id.value(record),
                    ..Communication::of(event, fields.read(record), true)
                };
                self.launches.add_operation(row, emit);
            }
            Meaning::Kernel { agent } => {
                let times = (!event.is_unfinished()).then(|| event.times());
                let kernel = KernelRun { times, agent: agent.value(record) as u8 };
                self.launches.add_kernel(record.arg(gpu::SERIAL), kernel);
            }
        }
    }

    /// Adds polls to their request's time. If that is not known, they are a row of their own.
    fn add_polls(&mut self, polls: Communication, emit: &mut impl FnMut(&Communication)) {
        if let Some(Some(request)) = self.requests.find(&polls.args) {
            request.time_ns = request.time_ns.saturating_add(polls.time_ns);
            let [first, last] = request.wait.unwrap_or(polls.call);
            request.wait = Some([first.min(polls.call[0]), last.max(polls.call[1])]);
        } else {
            let args = CommunicationArgs {
                sequence: 0,
                nonblocking: true,
                completes: false,
                ..polls.args
            };
            emit(&Communication { args, wait: Some(polls.call), ..polls });
        }
    }

    fn add_mpi_call(&mut self, row: Communication, emit: &mut impl FnMut(&Communication)) {
        if !row.args.completes && row.args.nonblocking {
            return self.requests.start(row, emit);
        }
        let start = row.args.completes.then(|| self.requests.take(&row.args)).flatten();
        let first_poll = start.and_then(|start| start.wait).unwrap_or(row.call)[0];
        let (first, nonblocking) = (start.unwrap_or(row), row.args.completes);
        emit(&Communication {
            args: CommunicationArgs { nonblocking, completes: false, ..row.args },
            wait: Some([first_poll.min(row.call[0]), row.call[1]]),
            time_ns: row.time_ns.saturating_add(start.map_or(0, |start| start.time_ns)),
            is_finished: row.is_finished,
            ..first
        });
    }

    /// Calls `emit` with the remaining rows. Call it after the last event.
    pub fn finish(mut self, emit: &mut impl FnMut(&Communication)) {
        self.requests.release(0, emit);
        self.launches.release(0, emit);
    }
}
