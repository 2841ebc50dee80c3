//! Builds the traces of ranks whose calls and kernels have chosen times.

use super::MS;
use crate::formats::synthetic::{SECOND, SyntheticTrace};
use rocprof_record::definition::{Agent, Collection, Communicator, Described, WorldRank};
use rocprof_record::{
    CommunicationArgs, CommunicationOp, MpiFunction, Nanos, Op, Schema, TextId, TextRole,
};
use std::collections::{BTreeMap, BTreeSet};
use tempfile::TempDir;

pub const WORLD: u64 = 1;
pub const RCCL_WORLD: u64 = 2;
/// When `MPI_Init` returns.
pub const READY: u64 = 10 * MS;

/// One rank, on a host of its own. Its records must be added in the order of their ends.
pub struct Rank {
    pub number: u32,
    pub trace: SyntheticTrace,
    /// Its rank, the size and the last sequence number in each communicator.
    communicators: BTreeMap<u64, (u32, u32, u64)>,
    described: BTreeSet<Op>,
    last_dispatch: u64,
}

/// Returns the arguments of a function's record, with zeros for those that come before `args`.
fn words_of(function: MpiFunction, args: CommunicationArgs) -> Vec<u64> {
    let first = function.describe().field("communicator").unwrap().arg;
    [&vec![0; first.into()][..], &args.pack()].concat()
}

impl Rank {
    /// The rank's host takes the time to be `skew` later than it is.
    pub fn new(number: u32, size: u32, skew: u64) -> Self {
        let mut trace = SyntheticTrace::new(&format!("node{number}"), number, SECOND).later(skew);
        let [has_kernels, has_copies, has_regions] = [true; 3];
        let (since, filters_kernels) = (Nanos(SECOND + skew), false);
        trace.define(Collection { since, filters_kernels, has_kernels, has_copies, has_regions });
        trace.define(WorldRank { rank: number.into(), size: size.into() });
        let (communicators, described, last_dispatch) = Default::default();
        let mut rank = Self { number, trace, communicators, described, last_dispatch };
        rank.join(WORLD, "MPI_COMM_WORLD", number, size);
        rank.call(MpiFunction::MPI_Init, CommunicationArgs::default(), [0, READY]);
        rank
    }

    pub fn join(&mut self, id: u64, name: &str, rank: u32, size: u32) {
        let name = TextId(self.trace.text(name.as_bytes(), TextRole::Symbol));
        let is_rccl = id == RCCL_WORLD;
        self.trace.define(Communicator { id, rank: rank.into(), size: size.into(), is_rccl, name });
        self.communicators.insert(id, (rank, size, 0));
    }

    pub fn add_gpu(&mut self) {
        let (name, product, is_gpu) = (TextId::NONE, TextId::NONE, true);
        let gpu = Agent { index: 0, handle: 1, is_gpu, node: 1, name, product, compute_units: 1 };
        self.trace.define(gpu);
        self.join(RCCL_WORLD, "", self.number, self.communicators[&WORLD].1);
        self.describe(Op::RCCL_OPERATION, || {
            Schema::current().get(Op::RCCL_OPERATION).unwrap().to_json()
        });
    }

    fn describe(&mut self, op: Op, json: impl FnOnce() -> String) {
        if self.described.insert(op) {
            let json = TextId(self.trace.text(json().as_bytes(), TextRole::Symbol));
            self.trace.define(Described { json });
        }
    }

    /// Returns the arguments of the communicator's next collective.
    pub fn collective(
        &mut self,
        communicator: u64,
        operation: CommunicationOp,
        bytes: u64,
    ) -> CommunicationArgs {
        let (rank, size, sequence) = self.communicators.get_mut(&communicator).unwrap();
        *sequence += 1;
        let (rank, size, sequence) = (*rank, *size, *sequence);
        let of_any = CommunicationArgs { peer: -1, tag: -1, ..Default::default() };
        CommunicationArgs { communicator, sequence, bytes, rank, size, operation, ..of_any }
    }

    pub fn message(&self, operation: CommunicationOp, peer: u32, bytes: u64) -> CommunicationArgs {
        let ((rank, size, _), peer) = (self.communicators[&WORLD], peer as i32);
        let of_any = CommunicationArgs { communicator: WORLD, tag: 5, ..Default::default() };
        CommunicationArgs { bytes, rank, size, operation, peer, ..of_any }
    }

    pub fn call(&mut self, function: MpiFunction, args: CommunicationArgs, times: [u64; 2]) {
        self.describe(function.op(), || function.describe().to_json());
        self.trace.event(function.op(), 0, times, &words_of(function, args));
    }

    pub fn all_reduce(&mut self, bytes: u64, times: [u64; 2]) {
        let args = self.collective(WORLD, CommunicationOp::AllReduce, bytes);
        self.call(MpiFunction::MPI_Allreduce, args, times);
    }

    /// Adds a call that never returns.
    pub fn enter(&mut self, function: MpiFunction, args: CommunicationArgs, start: u64) {
        self.describe(function.op(), || function.describe().to_json());
        self.trace.open_event(function.op(), start, &words_of(function, args));
    }

    pub fn enter_range(&mut self, name: &str, start: u64) {
        let name = self.trace.text(name.as_bytes(), TextRole::Message);
        self.trace.open_event(Op::RANGE, start, &[name]);
    }

    pub fn kernel(&mut self, name: &str, times: [u64; 2]) {
        self.last_dispatch += 1;
        self.trace.dispatch(name, [self.last_dispatch, 0], times);
    }

    /// Adds operations of RCCL's that share one kernel.
    pub fn rccl(&mut self, operations: &[(CommunicationOp, u64)], times: [u64; 2]) {
        for &(operation, bytes) in operations {
            let args = self.collective(RCCL_WORLD, operation, bytes).pack();
            let args = [&args[..], &[self.last_dispatch + 1, 0]].concat();
            self.trace.event(Op::RCCL_OPERATION, 0, [times[0]; 2], &args);
        }
        self.kernel("ncclDevKernel_Generic_4", times);
    }
}

/// Stores a job whose ranks all end after `length`. Those that have something open are killed then.
pub fn job(size: u32, length: u64, fill: impl Fn(&mut Rank)) -> TempDir {
    skewed_job(size, length, |_| 0, fill)
}

pub fn skewed_job(
    size: u32,
    length: u64,
    skew: impl Fn(u32) -> u64,
    fill: impl Fn(&mut Rank),
) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for number in 0..size {
        let mut rank = Rank::new(number, size, skew(number));
        rank.trace.length = length;
        fill(&mut rank);
        rank.trace.store(directory.path());
    }
    directory
}
