//! Traces that no run here can give: of other hosts, or with times that are chosen.

use super::readers::Row;
use rocprof_record::definition::{Clocks, End, KernelSymbol, Text};
use rocprof_record::{
    ContextSet, Definition, Header, LossCounters, Nanos, Op, Schema, TextRole, Ticks,
};
use rocprof_trace::{Stem, TraceWriter};
use std::path::{Path, PathBuf};

pub const SECOND: u64 = 1_000_000_000;
/// The real time at which each process begins.
const NOW: u64 = 1_700_000_000 * SECOND;
const PID: u32 = 7;

/// A process whose ticks are nanoseconds. Times are given from its beginning.
pub struct Made {
    host: String,
    rank: u32,
    uptime: u64,
    /// Each is one chunk.
    chunks: Vec<Vec<u64>>,
    last_id: u64,
    /// What an export should have, if no host has been up longer.
    pub rows: Vec<Row>,
}

impl Made {
    pub fn new(host: &str, rank: u32, uptime: u64) -> Self {
        let mut words = Vec::new();
        for since in [0, 1000 * SECOND] {
            let (ticks, boottime) = (Ticks(SECOND + since), Nanos(uptime + since));
            Definition::from(Clocks { ticks, boottime, realtime: NOW + since })
                .append_to(&mut words);
        }
        let chunks = vec![words, Vec::new()];
        Self { host: host.to_owned(), rank, uptime, chunks, last_id: 0, rows: Vec::new() }
    }

    pub fn alone() -> Self {
        Self::new("host", 0, SECOND)
    }

    pub fn next_chunk(&mut self) {
        self.chunks.push(Vec::new());
    }

    /// Stores it now, for a record that may come much later.
    pub fn text(&mut self, text: &[u8], role: TextRole) -> u64 {
        let text = Text::new(text, role);
        self.chunks.last_mut().unwrap().extend(text.words());
        text.id.0
    }

    pub fn event(&mut self, op: Op, ancestor: u64, [start, end]: [u64; 2], args: &[u64]) {
        self.last_id += 1;
        let header = Header::new(op, ContextSet::ALL, args.len());
        let origin = if op.runs_on_gpu() { self.uptime } else { SECOND };
        let fixed = [header.0, PID.into(), self.last_id, ancestor, origin + start, origin + end];
        self.chunks.last_mut().unwrap().extend(fixed.iter().chain(args));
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

    /// It is launched as it starts.
    pub fn kernel(&mut self, symbol: impl AsRef<[u8]>, times: [u64; 2]) {
        let (id, name) = (self.last_id + 1, self.text(symbol.as_ref(), TextRole::Symbol));
        let definition = KernelSymbol {
            id,
            code_object: 1,
            name: rocprof_record::TextId(name),
            kernel_object: 0,
            kernarg_bytes: 0,
            lds_bytes: 0,
            scratch_bytes: 0,
        };
        Definition::from(definition).append_to(self.chunks.last_mut().unwrap());
        self.event(Op::KERNEL, 0, times, &[name, id, SECOND + times[0], 0, 0, id]);
        self.expect("kernel", symbol.as_ref(), times);
    }

    pub fn store(&self, directory: &Path) -> PathBuf {
        static LOSSES: LossCounters = LossCounters::new();

        let metadata = serde_json::from_value(serde_json::json!({
            "producer": "a test", "program": "app", "host": self.host, "pid": PID, "rank": self.rank,
            "clock": "boottime", "kinds": ["kernel", "marker"], "context": 0, "nonce": self.rank,
            "operations": Schema::current(),
        }));
        let stem = Stem::claim(directory, "app", &self.host, PID).unwrap();
        let path = stem.path();
        let mut writer = TraceWriter::new(Some(stem), &metadata.unwrap(), u64::MAX, &LOSSES);
        for words in &self.chunks {
            writer.add_ring(1, words, 0).unwrap();
        }
        let mut end = Vec::new();
        Definition::from(End { ticks: Ticks(1001 * SECOND) }).append_to(&mut end);
        writer.add_closing(&end);
        writer.commit().unwrap();
        path
    }

    pub fn stored(&self) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        self.store(directory.path());
        directory
    }
}
