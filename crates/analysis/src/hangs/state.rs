//! Finds what one process waits for, and which collectives it has entered.

use crate::communication::{Jobs, has_several_ranks, rank_of};
use rocprof_record::layout::gpu;
use rocprof_record::{CommunicationArgs, CommunicationOp, Kind, Nanos, Shape};
use rocprof_trace::{CommunicationProgress, Entered, Error, Event, Fate, Process};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// A shorter wait is not taken for a hang, since any healthy job has such waits at any moment.
const LEAST_WAIT_NANOS: u64 = 250_000_000;

/// Identifies a communicator among all the jobs of a run.
pub(super) type CommunicatorKey = u64;

/// Describes one rank's collective, send or receive.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) communicator: CommunicatorKey,
    pub(super) args: CommunicationArgs,
    pub(super) is_rccl: bool,
    /// The name of MPI's function, or of RCCL's operation.
    pub(super) name: &'a str,
}

impl Call<'_> {
    /// Returns whether it is a collective that the other ranks' can be matched with.
    pub(super) fn is_collective(&self) -> bool {
        let CommunicationArgs { operation, communicator, sequence, .. } = self.args;
        operation.is_collective() && communicator != 0 && sequence != 0
    }

    /// Returns whether it joins a new communicator of RCCL's, and so waits for all its ranks.
    pub(super) fn is_joining(&self) -> bool {
        self.name.starts_with("ncclCommInit") && self.args.communicator != 0
    }
}

/// Describes a call or a kernel that has not finished.
#[derive(Clone, Copy)]
pub(super) struct Wait<'a> {
    pub(super) call: Call<'a>,
    pub(super) waited_ns: u64,
    /// Whether it waits for other transfers too, so that this one may have finished.
    pub(super) is_one_of_several: bool,
}

impl Wait<'_> {
    pub(super) fn is_long(&self) -> bool {
        self.waited_ns >= LEAST_WAIT_NANOS
    }
}

pub(super) struct ProcessState<'a> {
    pub(super) process: &'a Process,
    /// Its index among the run's processes.
    pub(super) index: usize,
    /// Its rank in the job, unless it has a rank on each of several GPUs.
    rank: Option<u32>,
    pub(super) waits: Vec<Wait<'a>>,
    /// The latest collectives of each of its communicators, also those that it is in.
    pub(super) collectives: Vec<Call<'a>>,
    /// For each communicator and rank, the first RCCL collective whose kernel has not started.
    queued: FxHashMap<(CommunicatorKey, u32), u64>,
    /// The kernel that keeps RCCL's from starting, if that is not RCCL's own.
    pub(super) blocking_kernel: Option<u64>,
    /// The calls and ranges that it is in.
    pub(super) place: String,
}

fn field(event: &Event, name: &str) -> u64 {
    event.operation.field(name).map_or(0, |field| field.value(&event.record))
}

/// Returns the moment up to which a process's waits have lasted.
fn waited_until(process: &Process) -> Nanos {
    // A process on another host leaves no sign of life here, but it writes whatever it finishes.
    let unchanged = || process.path.metadata().ok()?.modified().ok()?.elapsed().ok();
    let is_unseen = process.fate == Fate::Remote && process.missing_tail.is_some();
    let extra = is_unseen.then(unchanged).flatten().unwrap_or_default();
    Nanos(process.last_seen().0.saturating_add(extra.as_nanos() as u64))
}

impl<'a> ProcessState<'a> {
    pub(super) fn read(process: &'a Process, index: usize, jobs: &Jobs) -> Result<Self, Error> {
        let call = |args: CommunicationArgs, name: &'a str, is_rccl| Call {
            communicator: jobs.communicator(index, args.communicator, is_rccl),
            args,
            is_rccl,
            name: match args.operation {
                CommunicationOp::OtherCollective | CommunicationOp::None => name,
                operation if is_rccl => operation.name(),
                _ => name,
            },
        };
        let of_entered = |entered: &Entered| {
            let operation = process.metadata.operations.get(entered.function);
            let is_rccl = operation.is_some_and(|it| it.kind == Kind::Rccl);
            call(entered.args, operation.map_or("?", |it| &it.name), is_rccl)
        };
        let (progress, now) = (process.communication_progress()?, waited_until(process));
        let mut state = Self {
            process,
            index,
            rank: rank_of(process).filter(|_| !has_several_ranks(process)),
            waits: Vec::new(),
            collectives: progress.collectives().map(of_entered).collect(),
            queued: FxHashMap::default(),
            blocking_kernel: None,
            place: String::new(),
        };
        if process.fate == Fate::Exited {
            return Ok(state);
        }
        state.add_kernels(&progress, now, of_entered);
        let launched: FxHashSet<_> = progress.in_flight().map(|it| it.args.communicator).collect();
        for event in process.open_events().filter(|event| event.operation.shape == Shape::Span) {
            let is_rccl = event.operation.kind == Kind::Rccl;
            let is_wait = |args: &CommunicationArgs| {
                // An RCCL call that comes after unfinished kernels waits only for room in a queue.
                (args.completes || args.operation != CommunicationOp::None)
                    && !(is_rccl && launched.contains(&args.communicator))
            };
            let Some(args) = event.communication_args().filter(is_wait) else { continue };
            let call = call(args, &event.operation.name, is_rccl);
            state.collectives.extend(Some(call).filter(|it| it.is_collective() && !args.completes));
            state.waits.push(Wait {
                call,
                waited_ns: now.0.saturating_sub(event.times()[0].0),
                is_one_of_several: args.operation == CommunicationOp::SendReceive
                    || field(&event, "has_other_peers") != 0,
            });
        }
        Ok(state)
    }

    /// Adds RCCL's operations whose kernels have not finished. A kernel has started if it is the
    /// first both of its communicator and of its queue.
    fn add_kernels(
        &mut self,
        progress: &CommunicationProgress,
        now: Nanos,
        of_entered: impl Fn(&Entered) -> Call<'a>,
    ) {
        let (mut queues, mut heads) = (FxHashMap::default(), FxHashMap::default());
        for kernel in self.process.open_events().filter(|it| it.operation.kind == Kind::Kernel) {
            let queue = ["agent", "queue"].map(|name| field(&kernel, name));
            let dispatch_id = kernel.record.arg(gpu::SERIAL);
            queues.insert(dispatch_id, queue);
            let head = heads.entry(queue).or_insert(dispatch_id);
            *head = dispatch_id.min(*head);
        }
        let is_unfinished = |it: &&Entered| {
            self.process.missing_tail.is_some() || queues.contains_key(&it.dispatch_id)
        };
        let in_flight = Vec::from_iter(progress.in_flight().filter(is_unfinished));
        let of_rccl: FxHashSet<u64> = in_flight.iter().map(|it| it.dispatch_id).collect();
        let mut first_of_rank = FxHashMap::default();
        for operations in in_flight.chunk_by(|one, next| one.dispatch_id == next.dispatch_id) {
            let (dispatch_id, is_one_of_several) =
                (operations[0].dispatch_id, operations.len() > 1);
            let queue = queues.get(&dispatch_id);
            let head = queue.map_or(dispatch_id, |queue| heads[queue]);
            let free_since =
                queue.and_then(|&queue| progress.last_end_in(queue)).unwrap_or_default();
            for entered in operations {
                let call = of_entered(entered);
                let member = (call.communicator, call.args.rank);
                let first = *first_of_rank.entry(member).or_insert(dispatch_id);
                if first == dispatch_id && head == dispatch_id {
                    let since = self.process.catalog.timeline.nanos(entered.ticks).max(free_since);
                    let waited_ns = now.0.saturating_sub(since.0);
                    self.waits.push(Wait { call, waited_ns, is_one_of_several });
                    continue;
                }
                if call.is_collective() {
                    self.queued.entry(member).or_insert(call.args.sequence);
                }
                if !of_rccl.contains(&head) {
                    self.blocking_kernel.get_or_insert(head);
                }
            }
        }
    }

    /// Returns the number by which results name the process's rank in some communicator.
    pub(super) fn rank_for(&self, in_communicator: u32) -> u32 {
        self.rank.unwrap_or(in_communicator)
    }

    /// Returns the numbers of all the process's ranks.
    pub(super) fn ranks(&self) -> Vec<u32> {
        if let Some(rank) = self.rank {
            return vec![rank];
        }
        let communicators = self.process.catalog.communicators.values();
        let size = communicators.clone().map(|it| it.size).max();
        let in_largest = communicators.filter(|it| Some(it.size) == size).map(|it| it.rank as u32);
        Vec::from_iter(BTreeSet::from_iter(in_largest))
    }

    pub(super) fn long_waits(&self) -> impl Iterator<Item = &Wait<'a>> {
        self.waits.iter().filter(|wait| wait.is_long())
    }

    /// Returns whether one of its ranks has entered a collective that another rank waits in.
    pub(super) fn has_entered(&self, collective: &Call, rank: u32) -> bool {
        let (communicator, sequence) = (collective.communicator, collective.args.sequence);
        let is_it_or_later = |call: &Call| {
            (call.communicator, call.args.rank) == (communicator, rank)
                && call.args.sequence >= sequence
        };
        self.queued.get(&(communicator, rank)).is_none_or(|&queued| queued > sequence)
            && self.collectives.iter().any(is_it_or_later)
    }

    /// Returns whether the trace would show it if the process were in such a call.
    pub(super) fn shows(&self, call: &Call) -> bool {
        call.is_rccl || self.process.missing_tail.is_none()
    }
}
