//! Where the kernel does not trust the TSC, every event takes the slow path through the core.

use crate::harness::*;
use std::collections::BTreeMap;

fn run_with_clock(job: Job, source: &str, expected: &str) -> Run {
    let preload = format!("{}:{}", library().display(), built("libclock_source.so").display());
    let run = job.env("LD_PRELOAD", preload).env("CLOCK_SOURCE", source).run();
    let file = std::fs::read(&run.files("trace")[0]).unwrap();
    let clock = format!("\"clock\":\"{expected}\"");
    assert!(String::from_utf8_lossy(&file).contains(&clock), "the trace has no {clock}");
    run
}

#[test]
fn either_clock_gives_the_same_records() {
    let programs = [
        ("roctx_api", "marker"),
        ("omp_stencil 3000 64", "ompt"),
        ("omp_events task 5000 1", "ompt"),
        ("omp_events lock 5000 2", "ompt"),
        ("hsa_api_loop 5000", "hsa"),
        ("hip_steps_6 5", "hip"),
    ];
    for (line, kind) in programs {
        let [fast, slow] = [("tsc", "tsc"), ("hpet", "boottime")].map(|(source, clock)| {
            let job = Job::new(line).rocm(6).env("ROCPROF_TRACE", kind).env("OMP_NUM_THREADS", 2);
            let timeline = run_with_clock(job, source, clock).timeline();
            timeline.assert_nested();
            let counts = timeline.counts(kind).into_iter();
            counts.map(|(name, count)| (name.to_owned(), count)).collect::<BTreeMap<_, _>>()
        });
        assert!(!fast.is_empty(), "{line}");
        assert_eq!(fast, slow, "{line}");
    }
}

#[test]
fn times_are_the_boot_clocks_without_the_tsc_too() {
    let run = run_with_clock(Job::new("roctx_api"), "hpet", "boottime");
    let [before, after] = printed_times(&run.stderr, "timed")[0];
    let time = run.timeline().only("timed").start();
    assert!((before..=after).contains(&time), "{time} is not from {before} to {after}");
}
