//! Traces that no run here can make: other hosts' clocks, and exact times by the hundred thousand.

use super::*;
use crate::formats::synthetic::{SECOND, SyntheticTrace};
use rocprof_record::Op;

#[test]
fn ranks_on_hosts_that_booted_days_apart_are_compared_on_one_clock() {
    let directory = tempfile::tempdir().unwrap();
    for (rank, uptime, delay, length) in [(0, 500_000, 0, 4), (1, 60, 2, 7), (2, 9000, 1, 1)] {
        let mut synthetic = SyntheticTrace::new(&format!("node{rank}"), rank, uptime * SECOND)
            .later(delay * SECOND);
        synthetic.range("solve", [0, length * SECOND]);
        synthetic.store(directory.path());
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
    let (mut synthetic, period) = (SyntheticTrace::alone(), 1000);
    let [short, long] = ["short", "long"].map(|name| synthetic.symbol(name.as_bytes()).0);
    let steps = |steps: std::ops::Range<u64>| steps.map(|step| (short, step, 300));
    let late = [(long, 1000, 200_000 * period)];
    for (name, step, length) in steps(0..201_000).chain(late).chain(steps(201_000..202_000)) {
        let start = SECOND + step * period;
        synthetic.event(Op::KERNEL, 0, [start, start + length], &[name, 0, SECOND + start - 100]);
    }

    let answers = answers_with(synthetic.stored().path(), &[]);
    let gpu = &answers["gpus"][0];
    assert_eq!(gpu["busy_ns"], 200_000 * period + 2000 * 300);
    assert_eq!([&gpu["idle_ns"], &gpu["starved_ns"]], [1999 * 700, 1999 * 600]);
    assert_eq!(answers["launch_latency"]["on_idle_gpu"]["median_ns"], 100);
    assert_eq!(answers["warnings"], serde_json::json!([]));
}
