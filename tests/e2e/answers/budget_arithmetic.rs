//! The time budget and the findings of traces with chosen times, against arithmetic.

use super::budget::{cause, finding, part};
use super::*;
use crate::formats::synthetic::{SECOND, SyntheticTrace};
use rocprof_record::definition::{Agent, Collection, Pause};
use rocprof_record::{ContextSet, Header, HipFunction, Nanos, Op, TextId, TextRole};

const MS: u64 = 1_000_000;
const MAIN_THREAD: u64 = 7;
const EXPLICIT_BARRIER: u8 = 3;
const COPY_TO_DEVICE: u8 = 2;

/// A process with every kind traced. Its records must be added in the order of their ends.
struct Planted {
    trace: SyntheticTrace,
    last_id: u64,
}

impl Planted {
    fn new(rank: u32, length: u64) -> Self {
        let mut trace = SyntheticTrace::new("host", rank, SECOND);
        trace.length = length;
        let [has_kernels, has_copies, has_regions] = [true; 3];
        let (since, filters_kernels) = (Nanos(SECOND), false);
        trace.define(Collection { since, filters_kernels, has_kernels, has_copies, has_regions });
        let (name, product) = (TextId::NONE, TextId::NONE);
        trace.define(Agent {
            index: 0,
            handle: 1,
            is_gpu: true,
            node: 1,
            name,
            product,
            compute_units: 1,
        });
        Self { trace, last_id: 1 << 40 }
    }

    fn record(
        &mut self,
        (op, variant): (Op, u8),
        [tid, ancestor]: [u64; 2],
        times: [u64; 2],
        args: &[u64],
    ) {
        self.last_id += 1;
        if self.last_id.is_multiple_of(4096) {
            self.trace.next_chunk();
        }
        let header = Header::new(op, ContextSet::ALL, args.len()).with_variant(variant);
        let [start, end] = times.map(|time| SECOND + time);
        self.trace.words(&[&[header.0, tid, self.last_id, ancestor, start, end], args].concat());
    }

    fn work(&mut self, name: &str, variant: u8, agent: u64, launch: u64, times: [u64; 2]) {
        let (name, id) = self.trace.symbol(name.as_bytes());
        let args = [name, self.last_id, SECOND + launch, 0, 0, id | agent << 32];
        self.record((Op::KERNEL, variant), [MAIN_THREAD, 0], times, &args);
    }

    fn kernel(&mut self, launch: u64, times: [u64; 2]) {
        self.work("kernel", 0, 0, launch, times);
    }

    fn call(&mut self, function: HipFunction, times: [u64; 2]) {
        self.record((function.op(), 0), [MAIN_THREAD, 0], times, &[]);
    }

    fn range(&mut self, name: &str, times: [u64; 2]) {
        let name = self.trace.text(name.as_bytes(), TextRole::Message);
        self.record((Op::RANGE, 0), [MAIN_THREAD, 0], times, &[name]);
    }

    /// Adds a region of two threads, with their work before each barrier. A barrier takes 1 ns.
    /// Returns the region's end.
    fn region(&mut self, start: u64, work: impl Iterator<Item = [u64; 2]>) -> u64 {
        let (code, mut end) = (0x1000, start);
        for work in work {
            let release = end + work[0].max(work[1]) + 1;
            for (tid, work) in (MAIN_THREAD..).zip(work) {
                let wait = (Op::OMP_SYNC_REGION_WAIT, EXPLICIT_BARRIER);
                self.record(wait, [tid, tid], [end + work, release], &[code]);
            }
            end = release;
        }
        let region = self.last_id + 3;
        for index in 0..2 {
            let (thread, args) = ([MAIN_THREAD + index, region], [code, index | 2 << 32]);
            self.record((Op::OMP_IMPLICIT_TASK, 0), thread, [start, end], &args);
        }
        self.record((Op::OMP_PARALLEL, 0), [MAIN_THREAD, 0], [start, end], &[code, 2, 0, 0]);
        end
    }

    fn answers(&self, flags: &[&str]) -> Value {
        answers_with(self.trace.stored().path(), flags)
    }
}

fn all_parts(answers: &Value) -> [u64; 6] {
    ["start_up", "gpu_busy", "gpu_idle", "openmp_parallel", "serial", "not_collected"]
        .map(|name| part(answers, name))
}

#[test]
fn each_moment_of_a_program_with_regions_and_kernels_is_in_one_part() {
    let mut planted = Planted::new(0, 200 * MS);
    planted.region(10 * MS, [[20 * MS - 1; 2]].into_iter());
    planted.kernel(34 * MS, [35 * MS, 50 * MS]);
    // The region overlaps the kernel before it, and then keeps the GPU waiting for 30 ms.
    planted.region(40 * MS, [[40 * MS - 1; 2]].into_iter());
    let in_range = [MAIN_THREAD, planted.last_id + 2];
    planted.record((HipFunction::hipMalloc.op(), 0), in_range, [82 * MS, 85 * MS], &[]);
    planted.range("prepare", [81 * MS, 90 * MS]);
    planted.kernel(94 * MS, [96 * MS, 100 * MS]);
    planted.trace.define(Pause { start: Nanos(SECOND + 101 * MS), end: Nanos(SECOND + 148 * MS) });
    planted.kernel(149 * MS, [150 * MS, 160 * MS]);
    planted.region(170 * MS, [[10 * MS - 1; 2]].into_iter());

    let answers = planted.answers(&[]);
    assert_eq!(all_parts(&answers), [10, 29, 47, 30, 35, 49].map(|time| time * MS));
    let causes = ["omp_parallel at 0x1000", "prepare", "hipMalloc", "untraced", "launched"];
    assert_eq!(causes.map(|name| cause(&answers, name)), [30, 6, 3, 6, 2].map(|time| time * MS));
    assert_contains(finding(&answers, "gpu_idle")["advice"].as_str().unwrap(), "that region");

    let window = planted.answers(&["--from", "45ms", "--to", "98ms"]);
    assert_eq!(all_parts(&window), [0, 7, 46, 0, 0, 0].map(|time| time * MS));
    let filtered = planted.answers(&["--kind", "kernel"]);
    assert_eq!(all_parts(&filtered), [35, 29, 0, 0, 0, 136].map(|time| time * MS));
}

#[test]
fn a_healthy_program_gets_no_finding() {
    let mut on_gpu = Planted::new(0, 1000 * MS);
    for (step, name) in (0..490).zip(["one", "two", "three"].into_iter().cycle()) {
        let start = (500 + step) * MS;
        on_gpu.work(name, 0, 0, 500 * MS, [start, start + MS - 5000]);
    }
    let mut on_host = Planted::new(0, 1000 * MS);
    for step in 1..100 {
        on_host.region(step * 10 * MS, [[9_500_000, 9_800_000]].into_iter());
    }
    for answers in [on_gpu, on_host].map(|planted| planted.answers(&[])) {
        assert!(topics(&answers).is_empty(), "{:#}", answers["findings"]);
    }
}

#[test]
fn shares_are_of_busy_time_and_findings_are_ranked_by_their_saving() {
    let mut planted = Planted::new(0, 4000 * MS);
    for start in (0..20).map(|step| step * 200 * MS) {
        planted.work("blit", COPY_TO_DEVICE, 0, start, [start, start + 89 * MS]);
        planted.kernel(start, [start + 89 * MS, start + 100 * MS]);
    }
    let answers = planted.answers(&[]);
    assert_eq!(topics(&answers), ["gpu_idle", "copies"]);
    assert_eq!(finding(&answers, "copies")["share"], 0.89);
    let savings =
        ["gpu_idle", "copies"].map(|topic| number(&finding(&answers, topic)["saving_ns"]));
    assert_eq!(savings, [19 * 100 * MS, 20 * 89 * MS]);
}

#[test]
fn a_process_is_busy_while_any_gpu_is_and_ranks_are_averaged() {
    let directory = tempfile::tempdir().unwrap();
    for (rank, length) in [(0, 40 * MS), (1, 20 * MS)] {
        let mut planted = Planted::new(rank, 100 * MS);
        for agent in 0..2 {
            let start = 10 * MS + agent * length;
            planted.work("kernel", 0, agent, start, [start, start + length]);
        }
        planted.trace.store(directory.path());
    }
    let answers = answers_with(directory.path(), &[]);
    assert_eq!(all_parts(&answers), [10, 60, 0, 0, 30, 0].map(|time| time * MS));
    assert_eq!(finding(&answers, "gpus")["saving_ns"], 30 * MS);
}

#[test]
fn idle_time_is_exact_with_more_gaps_and_calls_than_are_remembered() {
    let (steps, polls) = (150_000, 300_000);
    let mut planted = Planted::new(0, SECOND);
    for start in (0..steps).map(|step| step * 1000) {
        planted.call(HipFunction::hipLaunchKernel, [start, start + 200]);
        planted.kernel(start + 150, [start + 300, start + 700]);
    }
    let (loop_end, last) = (steps * 1000, (steps + polls) * 1000);
    planted.range("loop", [0, loop_end]);
    for start in (steps..steps + polls).map(|poll| poll * 1000) {
        planted.call(HipFunction::hipStreamQuery, [start, start + 600]);
    }
    planted.kernel(last, [last, last + 1]);
    let answers = planted.answers(&[]);
    let found = ["hipLaunchKernel", "launched", "loop", "hipStreamQuery", "untraced"];
    let truth = [150 * (steps - 1), 150 * (steps - 1), 300 * steps, 600 * polls, 400 * polls];
    assert_eq!(found.map(|name| cause(&answers, name)), truth);
}

#[test]
fn imbalance_is_of_each_barrier_however_many_a_region_has() {
    // The first barrier of a region with too many to remember is not measured.
    for (barriers, measured) in [(20, 20), (280_000, 279_999)] {
        let mut planted = Planted::new(0, barriers * 4001);
        planted.region(0, [[4000, 1000], [1000, 4000]].into_iter().cycle().take(barriers as usize));
        let openmp = &planted.answers(&[])["openmp"];
        let [region, barrier] = ["regions", "barriers"].map(|key| &openmp[key]["rows"][0]);
        assert_eq!([&region["imbalance_ns"], &barrier["imbalance_ns"]], [measured * 1500; 2]);
        assert_eq!([&barrier["count"], &barrier["cost_ns"]], [barriers, measured]);
        assert_eq!(region["barrier_wait_ns"], barriers * 3002);
    }
}

#[test]
fn serial_time_is_exact_with_more_regions_than_are_remembered() {
    let regions = 40_000;
    let mut planted = Planted::new(0, regions * 1000);
    for step in 0..regions {
        planted.region(step * 1000 + 900, [[99; 2]].into_iter());
    }
    let answers = planted.answers(&[]);
    assert_eq!(all_parts(&answers), [900, 0, 0, regions * 100, (regions - 1) * 900, 0]);
    assert_eq!(cause(&answers, "before_region"), (regions - 1) * 900);
    assert_eq!(finding(&answers, "serial")["share"], 0.9);
}

#[test]
fn a_kernel_that_stands_out_from_several_gets_a_finding() {
    let mut planted = Planted::new(0, 100 * MS);
    for (name, times) in [("small", [0, 5]), ("large", [5, 90]), ("medium", [90, 100])] {
        planted.work(name, 0, 0, 0, times.map(|time| time * MS));
    }
    let answers = planted.answers(&[]);
    assert_eq!(topics(&answers), ["kernel"]);
    assert_eq!(finding(&answers, "kernel")["share"], 0.85);
}

#[test]
fn the_report_has_the_budget_and_its_lane_of_barriers_leaves_out_tasks() {
    let mut planted = Planted::new(0, 600 * MS);
    // The worker is in the barrier for the whole region, and runs a task for a third of that.
    planted.record((Op::OMP_TASK, 1), [MAIN_THREAD + 1, 1], [0, 200 * MS], &[0x2000, 1]);
    planted.region(0, [[600 * MS - 1, 0]].into_iter());
    let page = tool(&[&"report", &planted.trace.stored().path(), &"-o", &"-"]).1;
    assert!(page.find("wall time of 600.00 ms").unwrap() < page.find("id=\"findings\"").unwrap());
    let lane = page.split_once("aria-label=\"in barriers\"").unwrap().1;
    // The outline is at the bottom for 200 of its 600 steps, and then at one thread of two.
    assert_contains(lane.split_once("</svg>").unwrap().0, "V100h200V50h400");
}
