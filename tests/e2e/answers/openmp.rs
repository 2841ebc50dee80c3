//! Barrier waits, imbalance and lock contention.

use super::*;

/// The program's clock readings are just inside ours, and a loaded machine can stop it in between.
const TOLERANCE: u64 = 30_000_000;

fn run_omp_waits() -> (Run, Value) {
    let run = Job::new("omp_waits").env("OMP_WAIT_POLICY", "passive").run();
    let answers = answers_of(&run);
    (run, answers)
}

fn measured(run: &Run, name: &str) -> u64 {
    run.stdout.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().parse().unwrap()
}

fn work(region: &Value) -> Value {
    (number(&region["thread_ns"]) - number(&region["barrier_wait_ns"])).into()
}

#[test]
fn a_region_has_the_wait_and_the_imbalance_of_each_of_its_runs() {
    let (run, answers) = run_omp_waits();
    let region = row(&answers["openmp"]["regions"], "in take_turns");
    assert_eq!([&region["count"], &region["threads"]], [3, 3]);
    assert_within(3 * TOLERANCE, &work(region), measured(&run, "take_turns_work"));
    assert_within(2 * TOLERANCE, &region["imbalance_ns"], measured(&run, "take_turns_imbalance"));
    assert!(number(&region["barrier_wait_ns"]) > 500_000_000, "{region:#}");
    assert!(topics(&answers).contains(&"barriers"));
}

#[test]
fn tasks_that_run_in_a_barrier_are_work() {
    let (run, answers) = run_omp_waits();
    let region = row(&answers["openmp"]["regions"], "in run_tasks");
    assert_within(3 * TOLERANCE, &work(region), measured(&run, "run_tasks_work"));
}

#[test]
fn a_lock_that_threads_queue_for_stands_out_from_one_that_is_always_free() {
    let (run, answers) = run_omp_waits();
    let locks = &answers["openmp"]["locks"];
    let (busy, free) = (row(locks, "in queue_up"), row(locks, "in lock_alone"));
    assert_eq!([&busy["wait"]["count"], &free["wait"]["count"]], [2, 1000]);
    assert_within(TOLERANCE, &busy["wait"]["total_ns"], measured(&run, "queue_up_wait"));
    assert_within(TOLERANCE, &busy["held_ns"], measured(&run, "queue_up_held"));
    assert!(number(&busy["contended"]) >= 1 && number(&free["contended"]) < 100, "{locks:#}");
    assert_contains(&run.stderr, "OpenMP lock contention");
}
