//! Reads the communication of one process.

use super::heat::Heat;
use super::jobs::{has_several_ranks, rank_of};
use super::matching::{Instance, Key};
use super::messages::Messages;
use super::{ByLibrary, Member, SharedCommunication};
use crate::answers::{HeatRow, Library};
use crate::scan::extent::Extent;
use rocprof_record::{CommunicationArgs, CommunicationOp, Field, Kind, Loss, Losses, Op, Shape};
use rocprof_trace::{Communication, CommunicationReader, Error, Event, Process};
use rustc_hash::FxHashSet;

/// The number of a process's collectives that are matched with the other ranks' at a time.
const BATCH: usize = 1 << 14;

/// Returns whether a symbol is that of a kernel in which RCCL communicates.
pub(crate) fn is_rccl_symbol(symbol: &str) -> bool {
    ["ncclDevKernel", "ncclKernel", "mscclKernel", "rcclDevKernel"]
        .iter()
        .any(|it| symbol.contains(it))
}

/// Returns whether a call counts as communication. MPI's file I/O does not. Nor does
/// `MPI_Finalize`, the one such collective with no sequence number, which mostly frees resources.
fn counts(args: &CommunicationArgs) -> bool {
    match args.operation {
        CommunicationOp::FileRead | CommunicationOp::FileWrite => false,
        CommunicationOp::OtherCollective => args.sequence != 0,
        _ => true,
    }
}

/// Tells which of a process's events are communication, and turns them into rows.
pub(super) struct Recognizer {
    pub(super) reader: CommunicationReader,
    /// The field that has a kernel's ID, and the IDs of RCCL's kernels.
    rccl_kernels: Option<(Field, FxHashSet<u64>)>,
    has_several_ranks: bool,
}

impl Recognizer {
    /// Returns `None` if the process has no communicator.
    pub(super) fn new(shared: &SharedCommunication, index: usize) -> Result<Option<Self>, Error> {
        let process = shared.processes[index];
        let Some(reader) = CommunicationReader::new(process) else { return Ok(None) };
        let operations = &process.metadata.operations.operations;
        let kernel_id =
            operations.iter().filter(|it| it.kind == Kind::Kernel && it.shape == Shape::Gpu);
        let kernel_id = kernel_id.filter_map(|operation| operation.field("kernel_id")).next();
        let mut rccl_kernels = None;
        if let Some(field) = kernel_id
            && process.catalog.communicators.values().any(|it| it.is_rccl)
        {
            let (mut kernels, texts) = (process.kernels()?, &shared.trace.texts);
            kernels
                .retain(|_, it| texts.find(it.symbol.name).is_some_and(|it| is_rccl_symbol(&it)));
            rccl_kernels = Some((field.clone(), kernels.into_keys().collect()));
        }
        Ok(Some(Self { reader, rccl_kernels, has_several_ranks: has_several_ranks(process) }))
    }

    /// Returns whether an event is an MPI call that communicates or waits, or a kernel of RCCL's.
    #[inline]
    pub(super) fn is_communication(&self, event: &Event) -> bool {
        match (event.operation.kind, &self.rccl_kernels) {
            (Kind::Kernel, Some((id, kernels))) => kernels.contains(&id.value(&event.record)),
            _ => self.reader.mpi_arguments(event).is_some_and(|args| counts(&args)),
        }
    }

    /// Returns what identifies the rows of the process with that index.
    pub(super) fn names<'a>(&self, shared: &'a SharedCommunication, index: usize) -> RowNames<'a> {
        RowNames { jobs: &shared.jobs, index, has_several_ranks: self.has_several_ranks }
    }
}

/// Gives the rows of one process the identities that they have in the run.
#[derive(Clone, Copy)]
pub(super) struct RowNames<'a> {
    jobs: &'a super::Jobs,
    index: usize,
    has_several_ranks: bool,
}

impl RowNames<'_> {
    #[inline]
    pub(super) fn member(&self, row: &Communication) -> Member {
        Member { process: self.index as u32, agent: row.agent.filter(|_| self.has_several_ranks) }
    }

    /// Returns the key of a collective, unless other ranks' parts in it cannot be found.
    #[inline]
    pub(super) fn key(&self, row: &Communication) -> Option<Key> {
        let (id, sequence) = (row.args.communicator, row.args.sequence);
        let communicator = self.jobs.communicator(self.index, id, row.is_rccl);
        (row.args.operation.is_collective() && id != 0 && sequence != 0)
            .then_some(Key { communicator, sequence })
    }
}

/// Sums up the communication of one rank.
pub(super) struct RankTotals {
    pub(super) member: Member,
    /// The size of its largest communicator.
    pub(super) size: u32,
    /// A thread that communicates in that communicator.
    pub(super) tid: u32,
    /// The time from the library's initialization, or else from its first communication, to the
    /// end of its last.
    pub(super) span: Extent,
    /// Its time in messages, and in collectives that need not wait for all ranks.
    pub(super) unsynchronized_ns: u64,
    /// Whether the trace has all its communication in the span.
    pub(super) is_whole: bool,
    /// Its rank, its whole time in communication, and how that is spread over the run.
    pub(super) heat_row: HeatRow,
}

impl RankTotals {
    /// Returns its time outside communication.
    pub(super) fn work_ns(&self) -> u64 {
        self.span.end.saturating_sub(self.span.start).saturating_sub(self.heat_row.time_ns)
    }
}

/// Holds what one process adds to the run, apart from its collectives, which are already matched.
#[derive(Default)]
pub(crate) struct ProcessCommunication {
    pub(super) ranks: Vec<RankTotals>,
    pub(super) messages: Messages,
    pub(super) time_ns: ByLibrary<u64>,
}

/// Adds up the rows of one process.
struct Sums<'a> {
    shared: &'a SharedCommunication<'a>,
    names: RowNames<'a>,
    ranks: Vec<(RankTotals, Heat)>,
    totals: ProcessCommunication,
    /// The collectives that are still to be matched, or `None` if an earlier reading of the
    /// process has done that.
    parts: Option<Vec<(Key, Instance)>>,
    error: Option<Error>,
}

impl Sums<'_> {
    fn rank(&mut self, member: Member) -> &mut (RankTotals, Heat) {
        let index = self.ranks.iter().position(|(rank, _)| rank.member == member);
        let index = index.unwrap_or_else(|| {
            let rank = RankTotals {
                member,
                size: 0,
                tid: 0,
                span: Extent::NONE,
                unsynchronized_ns: 0,
                is_whole: true,
                heat_row: HeatRow { rank: 0, time_ns: 0, percents: Vec::new() },
            };
            self.ranks.push((rank, Heat::default()));
            self.ranks.len() - 1
        });
        &mut self.ranks[index]
    }

    #[inline]
    fn add(&mut self, row: &Communication) {
        // RCCL's time is that of its kernel, and without one the trace has none.
        if !counts(&row.args) || row.is_rccl && row.wait.is_none() {
            return;
        }
        let (member, axis, time_ns) = (self.names.member(row), self.shared.axis, row.time_ns);
        let (rank, heat) = self.rank(member);
        if row.args.size > rank.size {
            (rank.size, rank.heat_row.rank) = (row.args.size, row.args.rank);
        }
        if row.args.size == rank.size {
            rank.tid = row.tid.0;
        }
        let [start, end] = row.wait.unwrap_or(row.call).map(|moment| moment.0);
        heat.add(axis, [start, end], (time_ns as f64 / (end - start).max(1) as f64).min(1.0));
        rank.span.add(if row.is_rccl { start } else { row.call[0].0 }, end);
        rank.heat_row.time_ns = rank.heat_row.time_ns.saturating_add(time_ns);
        if !row.is_synchronizing() {
            rank.unsynchronized_ns = rank.unsynchronized_ns.saturating_add(time_ns);
        }
        let total = &mut self.totals.time_ns[Library::of(row.is_rccl)];
        *total = total.saturating_add(time_ns);

        if !row.args.operation.is_collective() && row.is_finished {
            self.totals.messages.add(row);
        } else if let Some((key, parts)) = self.names.key(row).zip(self.parts.as_mut())
            && row.is_timed()
        {
            parts.push((key, Instance::of(row, member)));
            if parts.len() >= BATCH {
                self.match_parts();
            }
        }
    }

    fn match_parts(&mut self) {
        if let Some(Err(error)) = self.parts.as_mut().map(|parts| self.shared.matching.add(parts)) {
            (self.error, self.parts) = (Some(error), None);
        }
    }
}

/// Holds the state of the pass over one process.
pub(crate) struct CommunicationScan<'a> {
    recognizer: Recognizer,
    sums: Sums<'a>,
    /// The functions that initialize a library, which all ranks leave at about the same time.
    initializers: Vec<Op>,
    /// When the first of those returned.
    initialized: Option<u64>,
}

impl<'a> CommunicationScan<'a> {
    /// Begins the process with that index, or returns `None` if it has no communicator.
    pub(crate) fn new(
        shared: &'a SharedCommunication<'a>,
        index: usize,
    ) -> Result<Option<Self>, Error> {
        let Some(recognizer) = Recognizer::new(shared, index)? else { return Ok(None) };
        let is_initializer = |name: &str| {
            matches!(name, "MPI_Init" | "MPI_Init_thread") || name.starts_with("ncclCommInit")
        };
        let operations = shared.processes[index].metadata.operations.operations.iter();
        let initializers =
            operations.filter(|it| is_initializer(&it.name)).map(|it| it.op).collect();
        let sums = Sums {
            shared,
            names: recognizer.names(shared, index),
            ranks: Vec::new(),
            totals: ProcessCommunication::default(),
            parts: shared.matching.begin_process(index).then(Vec::new),
            error: None,
        };
        Ok(Some(Self { recognizer, sums, initializers, initialized: None }))
    }

    /// Returns whether an event is an MPI call that communicates or waits, or a kernel of RCCL's.
    #[inline]
    pub(crate) fn is_communication(&self, event: &Event) -> bool {
        self.recognizer.is_communication(event)
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, event: &Event) {
        if matches!(event.operation.kind, Kind::Mpi | Kind::Rccl | Kind::Kernel) {
            self.add_relevant(event);
        }
    }

    #[inline(never)]
    fn add_relevant(&mut self, event: &Event) {
        if self.initialized.is_none() && self.initializers.contains(&event.record.op()) {
            self.initialized = Some(event.times()[1].0);
        }
        self.recognizer.reader.add(event, &mut |row| self.sums.add(row));
    }

    /// Returns when the process had initialized MPI or its first RCCL communicator.
    pub(crate) fn initialized(&self) -> Option<u64> {
        self.initialized
    }

    /// Ends the pass. `events` is the time from the process's first event to its last.
    pub(crate) fn finish(
        self,
        process: &Process,
        events: Extent,
        losses: &Losses,
    ) -> Result<ProcessCommunication, Error> {
        let Self { recognizer, mut sums, initialized, .. } = self;
        recognizer.reader.finish(&mut |row| sums.add(row));
        sums.match_parts();
        let Sums { shared, ranks, mut totals, error, .. } = sums;
        let is_whole = process.metadata.earlier_events == 0
            && !process.metadata.begins_midway()
            && process.pauses().next().is_none()
            && losses.total() == losses.of(Loss::NotCounted)
            && [Kind::Mpi, Kind::Rccl].into_iter().all(|kind| process.keeps_all_of(kind));
        for (mut rank, heat) in ranks {
            if let Some(in_job) = rank_of(process).filter(|_| rank.member.agent.is_none()) {
                rank.heat_row.rank = in_job;
            }
            rank.heat_row.percents = heat.percents(shared.axis, process, events);
            rank.span.start = initialized.map_or(rank.span.start, |it| it.min(rank.span.start));
            totals.ranks.push(RankTotals { is_whole, ..rank });
        }
        error.map_or(Ok(totals), Err)
    }
}
