//! Tracks how far a process has come in each communicator, which is what explains a hang.
//!
//! The tracer stores this state from time to time, and at the start of a file that leaves earlier
//! records out. A reader takes the last such state, and adds the few events that came after it.

use super::fields::{Meaning, Meanings};
use crate::codec::Decoder;
use rocprof_record::definition::LatestCommunication;
use rocprof_record::layout::gpu;
use rocprof_record::{
    CommunicationArgs, CommunicationOp, Definition, Nanos, Op, Record, Records, Schema, Ticks,
};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};

/// The number of collectives that are kept for each communicator. Ranks that disagree on a small
/// collective may finish it, and hang only a few calls later.
const KEPT_COLLECTIVES: usize = 8;
/// Beyond this many communicators, the half that was used least recently is forgotten.
const MAX_COMMUNICATORS: usize = 512;
/// The most RCCL operations whose kernels are awaited. The oldest ones explain a hang.
const MAX_IN_FLIGHT: usize = 1 << 13;
/// The number of finished kernels that are remembered for operations whose records come later.
const FINISHED_KERNELS: u64 = 1 << 12;

/// Describes a collective that a rank has entered, or an operation that it has given to RCCL.
#[derive(Clone, Copy, Debug)]
pub struct Entered {
    /// The MPI function, or the operation of RCCL's record.
    pub function: Op,
    pub args: CommunicationArgs,
    /// The `dispatch_id` of RCCL's kernel, or zero.
    pub dispatch_id: u64,
    /// When the call was made.
    pub ticks: Ticks,
}

/// Holds what is known of one rank of one communicator.
#[derive(Clone, Default)]
struct Member {
    collectives: VecDeque<Entered>,
    last_use: Ticks,
    /// Its latest kernel that has finished. A communicator's kernels run in order.
    finished_dispatch: u64,
}

/// Returns whether a later kernel of the operation's communicator has finished.
fn has_finished(members: &FxHashMap<(u64, u32), Member>, entered: &Entered) -> bool {
    let member = members.get(&(entered.args.communicator, entered.args.rank));
    member.is_some_and(|member| member.finished_dispatch > entered.dispatch_id)
}

/// Holds the latest collectives of each communicator, and RCCL's operations that have not finished.
#[derive(Clone, Default)]
pub struct CommunicationProgress {
    /// The members, by their communicator and their rank in it.
    members: FxHashMap<(u64, u32), Member>,
    /// The operations, by their kernel's `dispatch_id`.
    in_flight: BTreeMap<u64, Vec<Entered>>,
    operations_in_flight: usize,
    /// When the last kernel ended in each queue of each agent. It is not stored.
    pub(crate) last_ends: FxHashMap<[u64; 2], Nanos>,
}

impl CommunicationProgress {
    /// Returns the last few collectives of each communicator, in no order.
    pub fn collectives(&self) -> impl Iterator<Item = &Entered> {
        self.members.values().flat_map(|member| &member.collectives)
    }

    /// Returns RCCL's operations whose kernels have not been seen to finish, oldest first.
    pub fn in_flight(&self) -> impl Iterator<Item = &Entered> {
        self.in_flight.values().flatten().filter(|entered| !has_finished(&self.members, entered))
    }

    /// Returns when the last kernel ended in a queue of an agent, if it did so recently.
    pub fn last_end_in(&self, agent_and_queue: [u64; 2]) -> Option<Nanos> {
        self.last_ends.get(&agent_and_queue).copied()
    }

    fn member(&mut self, entered: &Entered) -> &mut Member {
        if self.members.len() > MAX_COMMUNICATORS {
            self.forget_members();
        }
        let key = (entered.args.communicator, entered.args.rank);
        let member = self.members.entry(key).or_default();
        member.last_use = member.last_use.max(entered.ticks);
        member
    }

    #[cold]
    fn forget_members(&mut self) {
        let mut uses = Vec::from_iter(self.members.iter().map(|(&key, it)| (it.last_use, key)));
        uses.sort_unstable();
        for (_, key) in &uses[..uses.len() / 2] {
            self.members.remove(key);
        }
    }

    fn add_collective(&mut self, entered: Entered) {
        let collectives = &mut self.member(&entered).collectives;
        if collectives.len() == KEPT_COLLECTIVES {
            collectives.pop_front();
        }
        collectives.push_back(entered);
    }

    fn add_in_flight(&mut self, entered: Entered) {
        if self.operations_in_flight < MAX_IN_FLIGHT {
            self.in_flight.entry(entered.dispatch_id).or_default().push(entered);
            self.operations_in_flight += 1;
        }
    }

    fn note_finished(&mut self, entered: &Entered) {
        let member = self.member(entered);
        member.finished_dispatch = member.finished_dispatch.max(entered.dispatch_id);
    }

    /// Adds a part of a stored state. The first part replaces all that was known.
    pub(crate) fn add_stored(&mut self, stored: LatestCommunication) {
        let LatestCommunication { communicator, sequence, bytes, rank, size, .. } = stored;
        let LatestCommunication { operation, sizes_vary, peer, dispatch_id, ticks, .. } = stored;
        let args = CommunicationArgs {
            communicator,
            sequence,
            bytes,
            rank,
            size,
            operation,
            sizes_vary,
            peer,
            tag: -1,
            ..CommunicationArgs::default()
        };
        let function = Op(stored.function);
        match (operation, stored.is_in_flight) {
            (CommunicationOp::None, _) => *self = Self::default(),
            (_, true) => self.add_in_flight(Entered { function, args, dispatch_id, ticks }),
            (_, false) => self.add_collective(Entered { function, args, dispatch_id, ticks }),
        }
    }

    /// Returns the definitions that store this state.
    pub fn definitions(&self) -> Vec<u64> {
        let (args, dispatch_id, ticks) = Default::default();
        let first = Entered { function: Op(0), args, dispatch_id, ticks };
        let collectives = [&first].into_iter().chain(self.collectives()).map(|it| (it, false));
        let mut words = Vec::new();
        for (entered, is_in_flight) in collectives.chain(self.in_flight().map(|it| (it, true))) {
            let Entered { function, args, dispatch_id, ticks } = *entered;
            let CommunicationArgs { communicator, sequence, bytes, rank, size, .. } = args;
            let CommunicationArgs { operation, sizes_vary, peer, .. } = args;
            Definition::from(LatestCommunication {
                operation,
                is_in_flight,
                communicator,
                sequence,
                bytes,
                rank,
                size,
                sizes_vary,
                peer,
                dispatch_id,
                ticks,
                function: function.0,
            })
            .append_to(&mut words);
        }
        words
    }
}

/// Brings a [`CommunicationProgress`] up to date with finished records.
#[derive(Default)]
pub struct ProgressTracker {
    pub progress: CommunicationProgress,
    meanings: Meanings,
    /// The `dispatch_id`s of recently finished kernels, each at the index that its low bits give.
    finished: Vec<u64>,
    decoder: Decoder,
}

impl ProgressTracker {
    /// Sets the descriptions by which records are read. Call it again when they change.
    pub fn describe(&mut self, schema: &Schema, has_rccl: bool) {
        self.meanings = Meanings::of(schema, has_rccl);
        self.finished.resize(if has_rccl { FINISHED_KERNELS as usize } else { 0 }, 0);
    }

    /// Returns whether a record of that operation can change the state.
    pub fn tracks(&self, op: Op) -> bool {
        match self.meanings.get(op) {
            Meaning::MpiCall(fields) => fields.may_be_collective,
            Meaning::RcclOperation(_) | Meaning::Kernel { .. } => true,
            Meaning::RcclCall | Meaning::Nothing => false,
        }
    }

    /// Adds the packed events of a chunk.
    pub fn add_packed(&mut self, events: &[u8]) {
        self.add_packed_and(events, |_, _| {});
    }

    /// Works as [`ProgressTracker::add_packed`], and passes each record on.
    pub(crate) fn add_packed_and(
        &mut self,
        events: &[u8],
        mut visit: impl FnMut(&mut CommunicationProgress, &Record),
    ) {
        let Self { progress, meanings, finished, decoder } = self;
        decoder.begin_chunk(events);
        while decoder.has_more() {
            for record in Records(decoder.next_batch()) {
                Update { progress, finished }.add(meanings, &record);
                visit(progress, &record);
            }
        }
    }

    pub(crate) fn add(&mut self, record: &Record) {
        let Self { progress, meanings, finished, .. } = self;
        Update { progress, finished }.add(meanings, record);
    }
}

/// Holds the parts of a [`ProgressTracker`] that a record changes.
struct Update<'a> {
    progress: &'a mut CommunicationProgress,
    finished: &'a mut [u64],
}

impl Update<'_> {
    #[inline]
    fn add(&mut self, meanings: &Meanings, record: &Record) {
        let (function, ticks) = (record.op(), Ticks(record.start()));
        let entered = |args, dispatch_id| Entered { function, args, dispatch_id, ticks };
        match meanings.get(record.op()) {
            Meaning::MpiCall(fields) if fields.operation_of(record).is_collective() => {
                let args = fields.read(record);
                if args.sequence != 0 && !args.completes {
                    self.progress.add_collective(entered(args, 0));
                }
            }
            Meaning::RcclOperation(fields) => {
                self.add_operation(entered(fields.read(record), fields.dispatch_id.value(record)));
            }
            Meaning::Kernel { .. } => self.add_kernel(record.arg(gpu::SERIAL)),
            _ => {}
        }
    }

    fn finished_at(&mut self, dispatch_id: u64) -> Option<&mut u64> {
        self.finished.get_mut((dispatch_id % FINISHED_KERNELS) as usize)
    }

    fn add_operation(&mut self, entered: Entered) {
        let Entered { args, dispatch_id, .. } = entered;
        if args.operation.is_collective() && args.sequence != 0 {
            self.progress.add_collective(entered);
        }
        if self.finished_at(dispatch_id).is_some_and(|finished| *finished == dispatch_id) {
            self.progress.note_finished(&entered);
        } else if dispatch_id != 0 && args.operation != CommunicationOp::None {
            self.progress.add_in_flight(entered);
        }
    }

    fn add_kernel(&mut self, dispatch_id: u64) {
        if let Some(finished) = self.finished_at(dispatch_id) {
            *finished = dispatch_id;
        }
        let progress = &mut *self.progress;
        let Some(operations) = progress.in_flight.remove(&dispatch_id) else { return };
        progress.operations_in_flight -= operations.len();
        operations.iter().for_each(|entered| progress.note_finished(entered));
        // An operation whose kernel's record was lost would otherwise take up room for ever.
        if let Some(oldest) = progress.in_flight.first_entry()
            && oldest.get().iter().all(|entered| has_finished(&progress.members, entered))
        {
            progress.operations_in_flight -= oldest.remove().len();
        }
    }
}
