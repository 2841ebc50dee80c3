//! Writes traces that no run here can give: of other hosts, or with chosen times.

use super::readers::Row;
use rocprof_record::definition::{Clocks, End, Ended, KernelSymbol, Text};
use rocprof_record::{
    ContextSet, Definition, Header, LossCounters, Nanos, Op, Schema, TextId, TextRole, Ticks,
};
use rocprof_trace::{Backlog, ChunkEncoder, Ending, Metadata, NewTraceFile, TraceFiles};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub const SECOND: u64 = 1_000_000_000;
/// The real time at which each process begins.
const NOW: u64 = 1_700_000_000 * SECOND;
const PID: u32 = 7;

/// Builds the trace of one process, whose ticks are nanoseconds. Times count from its beginning.
pub struct SyntheticTrace {
    host: String,
    rank: u32,
    uptime: u64,
    realtime: u64,
    /// Each is one chunk, with its ring.
    chunks: Vec<(u32, Vec<u64>)>,
    /// The kernels that have a symbol, with their IDs.
    kernels: HashMap<u64, u64>,
    last_id: u64,
    /// The records that never end. A process that has any is killed.
    open: Vec<u64>,
    pub cores: Option<String>,
    /// What an export should have, if no host has been up longer.
    pub rows: Vec<Row>,
    /// When the process reads its clocks for the last time.
    pub length: u64,
}

impl SyntheticTrace {
    pub fn new(host: &str, rank: u32, uptime: u64) -> Self {
        let (host, chunks) = (host.to_owned(), vec![(1, Vec::new())]);
        let (kernels, last_id, rows) = Default::default();
        Self {
            host,
            rank,
            uptime,
            realtime: NOW,
            chunks,
            kernels,
            last_id,
            open: Vec::new(),
            cores: None,
            rows,
            length: 1000 * SECOND,
        }
    }

    /// Makes the process begin that long after the others.
    pub fn later(self, nanos: u64) -> Self {
        Self { uptime: self.uptime + nanos, realtime: self.realtime + nanos, ..self }
    }

    pub fn alone() -> Self {
        Self::new("host", 0, SECOND)
    }

    pub fn next_chunk(&mut self) {
        self.next_chunk_of(1);
    }

    pub fn next_chunk_of(&mut self, ring: u32) {
        self.chunks.push((ring, Vec::new()));
    }

    pub fn words(&mut self, words: &[u64]) {
        self.chunks.last_mut().unwrap().1.extend(words);
    }

    pub fn define(&mut self, definition: impl Into<Definition>) {
        definition.into().append_to(&mut self.chunks.last_mut().unwrap().1);
    }

    /// Stores a text now, for a record that may come much later, and returns its ID.
    pub fn text(&mut self, text: &[u8], role: TextRole) -> u64 {
        let text = Text::new(text, role);
        self.words(&Vec::from_iter(text.words()));
        text.id.0
    }

    pub fn event(&mut self, op: Op, ancestor: u64, [start, end]: [u64; 2], args: &[u64]) {
        self.last_id += 1;
        let header = Header::new(op, ContextSet::ALL, args.len());
        let origin = if op.runs_on_gpu() { self.uptime } else { SECOND };
        let fixed = [header.0, PID.into(), self.last_id, ancestor, origin + start, origin + end];
        self.words(&[&fixed, args].concat());
    }

    /// Adds an event of the host that has not ended when the process is killed.
    pub fn open_event(&mut self, op: Op, start: u64, args: &[u64]) {
        self.last_id += 1;
        let header = Header::new(op, ContextSet::ALL, args.len());
        self.open.extend([header.0, PID.into(), self.last_id, 0, SECOND + start, 0]);
        self.open.extend(args);
    }

    fn expect(&mut self, kind: &str, name: &[u8], times: [u64; 2]) {
        let times = times.map(|time| self.uptime + time);
        self.rows.push(Row::new(kind, &String::from_utf8_lossy(name), times));
    }

    pub fn marker(&mut self, op: Op, name: impl AsRef<[u8]>, ancestor: u64, times: [u64; 2]) {
        let text = self.text(name.as_ref(), TextRole::Message);
        self.event(op, ancestor, times, &[text]);
        self.expect("marker", name.as_ref(), times);
    }

    pub fn range(&mut self, name: impl AsRef<[u8]>, times: [u64; 2]) {
        self.marker(Op::RANGE, name, 0, times);
    }

    /// Adds a kernel that is launched at the moment when it starts.
    pub fn kernel(&mut self, symbol: impl AsRef<[u8]>, times: [u64; 2]) {
        self.dispatch(symbol, [self.last_id + 1, 0], times);
    }

    /// Adds such a kernel on queue 1, with a grid of 256 × 2 × 3 in workgroups of 64 × 2 × 1.
    pub fn dispatch(
        &mut self,
        symbol: impl AsRef<[u8]>,
        [dispatch, agent]: [u64; 2],
        times: [u64; 2],
    ) {
        let (name, id) = self.symbol(symbol.as_ref());
        let [place, workgroup, grid] =
            [id | agent << 32 | 1 << 40, 64 << 32 | 2 << 48, 256 << 32 | 1];
        let args = [name, dispatch, SECOND + times[0], 0, 0, place, workgroup, grid, 2 | 3 << 32];
        self.event(Op::KERNEL, 0, times, &args);
        self.expect("kernel", symbol.as_ref(), times);
    }

    /// Defines a kernel if it is new, and returns the IDs of its name and of the kernel.
    pub fn symbol(&mut self, symbol: &[u8]) -> (u64, u64) {
        let (name, id) = (TextId::of(symbol), self.kernels.len() as u64 + 1);
        if *self.kernels.entry(name.0).or_insert(id) == id {
            self.text(symbol, TextRole::Symbol);
            let (kernel_object, kernarg_bytes, lds_bytes, scratch_bytes) = Default::default();
            let code_object = 1;
            self.define(KernelSymbol {
                id,
                code_object,
                name,
                kernel_object,
                kernarg_bytes,
                lds_bytes,
                scratch_bytes,
                kernarg_alignment: 0,
                entry_offset: 0,
                host_function: 0,
                host_modules: 0,
            });
        }
        (name.0, self.kernels[&name.0])
    }

    pub fn store(&self, directory: &Path) -> PathBuf {
        static LOSSES: LossCounters = LossCounters::new();

        // An MPI function gets its fields from the description that comes with its first call.
        let mut operations = Schema::current();
        operations.operations.retain(|operation| operation.kind != rocprof_record::Kind::Mpi);
        let metadata: Metadata = serde_json::from_value(serde_json::json!({
            "producer": "a test", "program": "app", "host": self.host, "pid": PID, "rank": self.rank,
            "clock": "boottime", "kinds": ["kernel", "marker"], "context": 0, "nonce": self.rank,
            "run": {"began": self.realtime}, "cores": self.cores,
            "operations": operations,
        }))
        .unwrap();
        let new_file = NewTraceFile::claim(directory, &metadata).unwrap();
        let path = new_file.path();
        let mut files = TraceFiles::create(new_file, &metadata).unwrap();
        let backlog = Backlog::new(None, u64::MAX, &LOSSES);
        let mut encoder = ChunkEncoder::new(metadata.contexts());
        let mut clocks = Vec::new();
        for since in [0, self.length] {
            let (ticks, boottime) = (Ticks(SECOND + since), Nanos(self.uptime + since));
            Definition::from(Clocks { ticks, boottime, realtime: self.realtime + since })
                .append_to(&mut clocks);
        }
        backlog.push_regardless(&clocks);
        for (ring, words) in &self.chunks {
            assert!(backlog.push(&encoder.encode(*ring, words, 0).0));
        }
        let mut end = self.open.clone();
        if end.is_empty() {
            Definition::from(End { ticks: Ticks(SECOND + self.length) }).append_to(&mut end);
        } else {
            let (is_partial, heartbeat_ticks, heartbeat_nanos, reaped) = Default::default();
            let how = Ending::Signal(libc::SIGKILL as _).to_word();
            Definition::from(Ended { how, is_partial, heartbeat_ticks, heartbeat_nanos, reaped })
                .append_to(&mut end);
        }
        backlog.push_regardless(&end);
        while backlog.waiting_bytes().is_some() {
            files.write_next(&backlog).unwrap();
        }
        path
    }

    pub fn stored(&self) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        self.store(directory.path());
        directory
    }
}
