//! Traces that no run here can make: other hosts' clocks, and exact times by the hundred thousand.

use super::*;
use rocprof_record::definition::{Clocks, End, Text};
use rocprof_record::{ContextSet, Definition, Header, LossCounters, Nanos, Op, TextRole, Ticks};
use rocprof_trace::{Metadata, Stem, Trace, TraceWriter};

const SECOND: u64 = 1_000_000_000;
static LOSSES: LossCounters = LossCounters::new();

/// A process whose ticks are the nanoseconds since its host booted.
struct Process {
    file: TraceWriter,
    /// The `CLOCK_REALTIME` of that boot.
    booted: u64,
    records: u64,
}

impl Process {
    fn begin(directory: &Path, rank: u32, booted: u64, now: u64) -> Self {
        let run = Job::new("roctx_loop 1").run();
        let real = Trace::open(&run.path("trace")).unwrap().processes.remove(0).metadata;
        let host = format!("node{rank}");
        let stem = Stem::claim(directory, "model", &host, 1).unwrap();
        let metadata = Metadata { host, rank: Some(rank), live_file: None, ..real };
        let file = TraceWriter::new(Some(stem), &metadata, u64::MAX, &LOSSES);
        let mut process = Self { file, booted, records: 0 };
        process.read_clocks(now);
        process
    }

    fn define(&mut self, definition: impl Into<Definition>) {
        let mut words = Vec::new();
        definition.into().append_to(&mut words);
        self.file.add_own(&words);
    }

    fn read_clocks(&mut self, now: u64) {
        self.define(Clocks {
            ticks: Ticks(now),
            boottime: Nanos(now),
            realtime: self.booted + now,
        });
    }

    fn name(&mut self, name: &str) -> u64 {
        let text = Text::new(name.as_bytes(), TextRole::Symbol);
        self.file.add_own(&Vec::from_iter(text.words()));
        text.id.0
    }

    /// Each has its start, its end and its arguments.
    fn store<const N: usize>(
        &mut self,
        op: Op,
        events: impl IntoIterator<Item = (u64, u64, [u64; N])>,
    ) {
        let mut words = Vec::new();
        for (start, end, args) in events {
            self.records += 1;
            words.extend([Header::new(op, ContextSet::ALL, N).0, 1, self.records, 0, start, end]);
            words.extend(args);
        }
        self.file.add_ring(0, &words, self.records);
    }

    fn end(mut self, now: u64) {
        self.read_clocks(now);
        self.define(End { ticks: Ticks(now) });
        self.file.commit().unwrap();
    }
}

#[test]
fn ranks_on_hosts_that_booted_days_apart_are_compared_on_one_clock() {
    let directory = tempfile::tempdir().unwrap();
    let job_start = 1_700_000_000 * SECOND;
    for (rank, uptime, delay, length) in [(0, 500_000, 0, 4), (1, 60, 2, 7), (2, 9000, 1, 1)] {
        let now = (uptime + delay) * SECOND;
        let mut process = Process::begin(directory.path(), rank, job_start - uptime * SECOND, now);
        let solve = process.name("solve");
        process.store(Op::RANGE, [(now, now + length * SECOND, [solve])]);
        process.end(now + length * SECOND);
    }
    let answers = answers_with(directory.path(), &[]);
    let spread = |[min, mean, max]: [u64; 3]| {
        let [min, mean, max] = [min, mean, max].map(|seconds| seconds * SECOND);
        serde_json::json!({"min_ns": min, "mean_ns": mean, "max_ns": max, "max_rank": 1})
    };
    assert_eq!(answers["elapsed_ns"], 9 * SECOND);
    assert_eq!(answers["ranks"]["start"], spread([0, 1, 2]));
    assert_eq!(answers["ranks"]["end"], spread([2, 5, 9]));
    assert_eq!(row(&answers["sections"]["ranges"], "solve")["ranks"], spread([1, 4, 7]));
}

#[test]
fn a_kernel_that_is_stored_after_200_000_later_ones_still_fills_their_gaps() {
    let directory = tempfile::tempdir().unwrap();
    let mut process = Process::begin(directory.path(), 0, SECOND, SECOND);
    let [short, long] = ["short", "long"].map(|name| process.name(name));
    let kernel = |name, start: u64, length| (start, start + length, [name, 0, start - 100]);
    let (first, period) = (2 * SECOND, 1000);
    let steps =
        |steps: std::ops::Range<u64>| steps.map(|step| kernel(short, first + step * period, 300));
    process.store(Op::KERNEL, steps(0..201_000));
    process.store(Op::KERNEL, [kernel(long, first + 1000 * period, 200_000 * period)]);
    process.store(Op::KERNEL, steps(201_000..202_000));
    process.end(3 * SECOND);

    let answers = answers_with(directory.path(), &[]);
    let gpu = &answers["gpus"][0];
    assert_eq!(gpu["busy_ns"], 200_000 * period + 2000 * 300);
    assert_eq!([&gpu["idle_ns"], &gpu["starved_ns"]], [1999 * 700, 1999 * 600]);
    assert_eq!(answers["launch_latency"]["on_idle_gpu"]["median_ns"], 100);
    assert_eq!(answers["warnings"], serde_json::json!([]));
}
