//! Writes the traces of a training job that is larger than any that can run here.
//!
//! In each step, every rank copies its input, runs a few kernels, takes part in an RCCL all-reduce,
//! and then in an MPI all-reduce. One rank is always late, and another is much later in one step.
//! The hosts have booted at different times, and their real times differ.

use rocprof_record::definition::{Agent, Clocks, Communicator, Described, End, Ended, Text};
use rocprof_record::{
    CommunicationArgs, CommunicationOp, ContextSet, CopyArgs, Definition, Header, KernelArgs, Kind,
    LossCounters, Nanos, Op, Operation, Schema, Shape, TextId, TextRole, Ticks,
};
use rocprof_trace::{Backlog, ChunkEncoder, Ending, Metadata, NewTraceFile, TraceFiles};
use std::path::Path;

pub const RANKS_PER_HOST: u32 = 8;
/// The rank whose first kernel takes [`DELAY`] longer in every step.
pub const LATE_RANK: u32 = 5;
pub const DELAY: u64 = 300_000;
/// The rank whose first kernel takes [`LONG_DELAY`] longer in [`SLOW_STEP`].
pub const ONCE_LATE_RANK: u32 = 10;
pub const LONG_DELAY: u64 = 900_000_000;
pub const SLOW_STEP: u64 = 7;
/// The rank that never enters the last collective of a job that hangs.
pub const MISSING_RANK: u32 = 9;
/// The bytes of RCCL's all-reduce in even and in odd steps, and the nanoseconds of its transfer.
pub const TRANSFERS: [(u64, u64); 2] = [(1 << 20, 100_000), (1 << 26, 400_000)];

const SECOND: u64 = 1_000_000_000;
const REAL_TIME: u64 = 1_700_000_000 * SECOND;
const KERNELS: [&str; 5] = ["embed", "attention", "feed_forward", "norm", "update"];
const KERNEL_NANOS: u64 = 200_000;
const STEPS_PER_CHUNK: u64 = 256;
const MPI_ALLREDUCE: Op = Op(Header::MAX_OPS as u16 - 1);
const MPI_WORLD: u64 = 1;
const RCCL_WORLD: u64 = 0xfedc_ba98_7654_3210;

/// Returns how far a host's real time is ahead of the true one.
pub fn clock_error(host: u32) -> u64 {
    u64::from(host % 3) * 25_000_000
}

#[derive(Clone, Copy)]
pub struct SyntheticJob {
    /// The number of ranks, which must exceed those that are named above.
    pub ranks: u32,
    pub steps: u64,
    /// Whether the job is killed in a further collective, which one rank has not entered.
    pub hangs: bool,
}

/// Collects the records of one rank. Its times count from the job's start.
struct Rank {
    number: u32,
    ranks: u32,
    /// The host's `CLOCK_BOOTTIME` at the job's start. Ticks are nanoseconds of that clock.
    uptime: u64,
    words: Vec<u64>,
    last_id: u64,
}

impl Rank {
    fn text(&mut self, text: &str, role: TextRole) -> TextId {
        let text = Text::new(text.as_bytes(), role);
        self.words.extend(text.words());
        text.id
    }

    fn define(&mut self, definition: impl Into<Definition>) {
        definition.into().append_to(&mut self.words);
    }

    fn pid(&self) -> u32 {
        1000 + self.number % RANKS_PER_HOST
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn event(&mut self, op: Op, ids: [u64; 2], start: u64, end: Option<u64>, args: &[u64]) {
        let header = Header::new(op, ContextSet::ALL, args.len());
        let times = [self.uptime + start, end.map_or(0, |end| self.uptime + end)];
        self.words
            .extend([header.0, self.pid().into()].iter().chain(&ids).chain(&times).chain(args));
    }

    fn read_clocks(&mut self, now: u64) {
        let (time, error) = (self.uptime + now, clock_error(self.number / RANKS_PER_HOST));
        let realtime = REAL_TIME + error + now;
        self.define(Clocks { ticks: Ticks(time), boottime: Nanos(time), realtime });
    }

    fn all_reduce(&self, communicator: u64, sequence: u64, bytes: u64) -> Vec<u64> {
        let (rank, size, operation) = (self.number, self.ranks, CommunicationOp::AllReduce);
        let of_any = CommunicationArgs { peer: -1, tag: -1, ..Default::default() };
        let args =
            CommunicationArgs { communicator, sequence, bytes, rank, size, operation, ..of_any };
        args.pack().into()
    }

    /// Returns the nanoseconds by which the first kernel of a step is longer than on some rank.
    fn delay(&self, step: u64) -> u64 {
        match self.number {
            LATE_RANK => DELAY,
            ONCE_LATE_RANK if step == SLOW_STEP => LONG_DELAY,
            rank => (u64::from(rank) * 7919 + step * 104_729) % 5000,
        }
    }

    /// Adds a step that begins at `start`, and returns its end, which is the same on all ranks.
    fn step(&mut self, step: u64, start: u64) -> u64 {
        let (range, range_id) =
            (self.text(&format!("step {step}"), TextRole::Message), self.next_id());
        let (launched, id) = (Ticks(self.uptime + start + 1000), self.next_id());
        let (in_range, bytes) = (rocprof_record::CorrelationId(range_id), 1 << 16);
        let copy = CopyArgs { dst_agent: 1, copy_id: id, bytes, ..Default::default() };
        let copy = CopyArgs { launched, range, range_id: in_range, ..copy }.pack();
        let mut now = start + 10_000;
        self.event(Op::COPY_HOST_TO_DEVICE, [id, range_id], start + 2000, Some(now), &copy);
        let kernel = |rank: &mut Self, name: &str, [start, end]: [u64; 2]| {
            let (kernel, dispatch_id) = (TextId::of(name.as_bytes()), rank.next_id());
            let args = KernelArgs { kernel, dispatch_id, agent: 1, ..Default::default() };
            let args = KernelArgs { launched, range, range_id: in_range, ..args }.pack();
            rank.event(Op::KERNEL, [dispatch_id, range_id], start, Some(end), &args);
            dispatch_id
        };
        let longest_delay = if step == SLOW_STEP { LONG_DELAY } else { DELAY };
        let (bytes, transfer) = TRANSFERS[step as usize % 2];
        let reduced = now + KERNELS.len() as u64 * KERNEL_NANOS + longest_delay + transfer;
        for (index, name) in KERNELS.into_iter().enumerate() {
            let end = now + KERNEL_NANOS + if index == 0 { self.delay(step) } else { 0 };
            kernel(self, name, [now, end]);
            now = end;
        }
        let dispatch_id = kernel(self, "ncclDevKernel_Generic", [now, reduced]);
        let args = [self.all_reduce(RCCL_WORLD, step, bytes), vec![dispatch_id, 0]].concat();
        let (id, enqueued) = (self.next_id(), start + 1000);
        self.event(Op::RCCL_OPERATION, [id, range_id], enqueued, Some(enqueued), &args);

        // The ranks enter this one together.
        let (id, args, end) =
            (self.next_id(), self.all_reduce(MPI_WORLD, step, 8), reduced + 30_000);
        self.event(MPI_ALLREDUCE, [id, range_id], reduced + 10_000, Some(end), &args);
        self.event(Op::RANGE, [range_id, 0], start, Some(end + 1000), &[range.0]);
        end + 2000
    }

    fn begin(&mut self, described: &[String]) {
        self.read_clocks(0);
        for json in described {
            let json = self.text(json, TextRole::Symbol);
            self.define(Described { json });
        }
        for name in KERNELS.into_iter().chain(["ncclDevKernel_Generic"]) {
            self.text(name, TextRole::Symbol);
        }
        let (name, product) = (self.text("gfx90a", TextRole::Symbol), TextId::NONE);
        self.define(Agent {
            index: 1,
            handle: 1,
            is_gpu: true,
            node: 1,
            name,
            product,
            compute_units: 110,
        });
        let (rank, size) = (self.number.into(), self.ranks.into());
        let name = self.text("MPI_COMM_WORLD", TextRole::Symbol);
        self.define(Communicator { id: MPI_WORLD, rank, size, is_rccl: false, name });
        self.define(Communicator { id: RCCL_WORLD, rank, size, is_rccl: true, name: TextId::NONE });
    }

    /// Adds what a rank has open when it is killed, a second after its last step.
    fn hang(&mut self, sequence: u64, now: u64) {
        let id = self.next_id();
        if self.number == MISSING_RANK {
            let name = self.text("write checkpoint", TextRole::Message);
            self.event(Op::RANGE, [id, 0], now, None, &[name.0]);
        } else {
            self.event(MPI_ALLREDUCE, [id, 0], now, None, &self.all_reduce(MPI_WORLD, sequence, 8));
        }
        self.read_clocks(now + SECOND);
        let (heartbeat_ticks, heartbeat_nanos, reaped) = Default::default();
        let how = Ending::Signal(9).to_word();
        self.define(Ended { how, is_partial: false, heartbeat_ticks, heartbeat_nanos, reaped });
    }
}

/// Returns the descriptions of the operations that a header may lack.
fn described_operations() -> [String; 2] {
    let of_rccl = Schema::current().get(Op::RCCL_OPERATION).unwrap().clone();
    let (op, name, mut fields) = (MPI_ALLREDUCE, "MPI_Allreduce".into(), of_rccl.fields.clone());
    fields.retain(|field| !["dispatch_id", "call_id"].contains(&&*field.name));
    let of_mpi =
        Operation { op, name, kind: Kind::Mpi, shape: Shape::Span, fields, variants: vec![] };
    [of_rccl.to_json(), of_mpi.to_json()]
}

impl SyntheticJob {
    /// Writes each rank's trace into a directory of its own, as the launcher does.
    pub fn store(&self, directory: &Path) {
        let described = described_operations();
        for rank in 0..self.ranks {
            self.store_rank(rank, &described, &directory.join(format!("rank-{rank}")));
        }
    }

    fn store_rank(&self, number: u32, described: &[String], directory: &Path) {
        static LOSSES: LossCounters = LossCounters::new();

        let (host, ranks) = (number / RANKS_PER_HOST, self.ranks);
        let uptime = (100 + u64::from(host) * 7919 % 50_000) * SECOND;
        let mut rank = Rank { number, ranks, uptime, words: Vec::new(), last_id: 0 };
        let began = REAL_TIME + clock_error(host) + u64::from(number);
        let lineage = format!("{began}-{}-0-1-{number}-{ranks}", rank.pid());
        let metadata: Metadata = serde_json::from_value(serde_json::json!({
            "producer": "a test", "program": "train", "host": format!("node{host}"),
            "pid": rank.pid(), "rank": number, "clock": "boottime", "context": 0, "nonce": began,
            "kinds": ["kernel", "copy", "marker", "mpi", "rccl"],
            "run": {"began": began, "ranks": ranks, "lineage": lineage},
        }))
        .unwrap();
        let new_file = NewTraceFile::claim(directory, &metadata).unwrap();
        let mut files = TraceFiles::create(new_file, &metadata).unwrap();
        let backlog = Backlog::new(None, u64::MAX, &LOSSES);
        let mut encoder = ChunkEncoder::new(metadata.contexts());

        rank.begin(described);
        let mut now = 1_000_000;
        for step in 1..=self.steps {
            now = rank.step(step, now);
            if step % STEPS_PER_CHUNK == 0 || step == self.steps {
                assert!(backlog.push(&encoder.encode(1, &rank.words, 0).0));
                rank.words.clear();
            }
        }
        if self.hangs {
            rank.hang(self.steps + 1, now);
        } else {
            rank.read_clocks(now);
            rank.define(End { ticks: Ticks(uptime + now) });
        }
        backlog.push_regardless(&rank.words);
        while backlog.waiting_bytes().is_some() {
            files.write_next(&backlog).unwrap();
        }
    }
}
