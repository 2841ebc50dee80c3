//! Barrier waits, imbalance and lock contention.

use super::budget::{part, printed_length};
use super::*;

/// The summary counts a wait for a lock as contended from this length.
const CONTENDED_NANOS: u64 = 1000;

/// Runs the program as clang builds it for libomp, and as gcc does for libgomp.
fn runs_of_omp_waits() -> [(Run, Value); 2] {
    ["omp_waits", "omp_waits_libgomp"].map(|program| {
        let run = Job::new(program).env("OMP_WAIT_POLICY", "passive").run();
        let answers = answers_of(&run);
        (run, answers)
    })
}

/// Requires a figure to lie within the bounds that the program printed from its own clock readings.
#[track_caller]
fn assert_in_bounds(found: &Value, run: &Run, name: &str) {
    let line = run.stdout.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let (least, most) = line.trim().split_once(' ').unwrap();
    let [least, most] = [least, most].map(|bound| bound.parse::<u64>().unwrap());
    // The summary converts ticks at the clock's mean rate.
    let bounds = least - least / 1000..=most + most / 1000;
    assert!(bounds.contains(&number(found)), "{name}: {found} is not in {bounds:?}");
}

fn work(region: &Value) -> Value {
    (number(&region["thread_ns"]) - number(&region["barrier_wait_ns"])).into()
}

#[test]
fn a_region_has_the_wait_and_the_imbalance_of_each_of_its_runs() {
    for (run, answers) in runs_of_omp_waits() {
        let region = row(&answers["openmp"]["regions"], "in take_turns");
        assert_eq!([&region["count"], &region["threads"]], [3, 3]);
        assert_in_bounds(&work(region), &run, "take_turns_work");
        assert_in_bounds(&region["imbalance_ns"], &run, "take_turns_imbalance");
        assert!(number(&region["barrier_wait_ns"]) > 500_000_000, "{region:#}");
        assert!(topics(&answers).contains(&"barriers"));
    }
}

#[test]
fn tasks_that_run_in_a_barrier_are_work() {
    for (run, answers) in runs_of_omp_waits() {
        let region = row(&answers["openmp"]["regions"], "in run_tasks");
        assert_in_bounds(&work(region), &run, "run_tasks_work");
        let constructs = list(&answers["sections"]["openmp_constructs"]["rows"]).iter();
        let waits =
            constructs.filter(|row| row["name"].as_str().unwrap().contains("sync_region_wait"));
        let total = waits.map(|row| number(&row["total_ns"])).sum();
        assert_within(100, &answers["openmp"]["barrier_wait_ns"], total);
        // The compiler makes the barrier of the `single` a tail call, which returns to a library.
        let barriers = answers["openmp"]["barriers"].to_string();
        assert!(!barriers.contains(".so"), "{barriers}");
    }
}

#[test]
fn loops_that_are_uneven_in_opposite_ways_do_not_cancel_out() {
    for (run, answers) in runs_of_omp_waits() {
        let region = row(&answers["openmp"]["regions"], "in alternate");
        assert_in_bounds(&region["imbalance_ns"], &run, "alternate_imbalance");
        assert_contains(&run.stderr, "OpenMP barriers");
    }
}

#[test]
fn helper_threads_and_idle_workers_are_not_waiting() {
    let exited = Job::new("omp_phases helpers").run();
    let killed = Job::new("omp_phases helpers kill").run_to_any_end();
    for run in [&exited, &killed] {
        assert_eq!(run.timeline().named("omp_masked").len(), 1, "libomp has no helper team");
        let answers = answers_of(run);
        let in_region = printed_length(run, "around");
        assert_eq!(answers["openmp"]["regions"]["of"], 1, "{answers:#}");
        assert_eq!(answers["processes"][0]["threads"], 3);
        assert!(number(&answers["openmp"]["thread_ns"]) <= 3 * in_region);
        assert!(part(&answers, "openmp_parallel") <= in_region);
        assert!(!answers["sections"].to_string().contains("libomp"), "{answers:#}");
    }
    let account = tool(&[&"status", &killed.path("trace")]).1;
    assert_contains(&account, "): idle in the OpenMP runtime\n");
    assert!(!account.contains("  omp_sync_region_wait"), "{account}");

    let totals = Job::new("omp_phases helpers").env("ROCPROF_TOTALS_ONLY", 1).run();
    assert!(!answers_of(&totals)["sections"].to_string().contains("libomp"));
}

#[test]
fn a_lock_that_threads_queue_for_stands_out_from_one_that_is_always_free() {
    for (run, answers) in runs_of_omp_waits() {
        let locks = &answers["openmp"]["locks"];
        let (busy, free) = (row(locks, "in queue_up"), row(locks, "in lock_alone"));
        assert_eq!([&busy["wait"]["count"], &free["wait"]["count"]], [2, 1000]);
        assert_in_bounds(&busy["wait"]["total_ns"], &run, "queue_up_wait");
        assert_in_bounds(&busy["held_ns"], &run, "queue_up_held");
        assert!(number(&busy["contended"]) >= 1, "{locks:#}");

        // A take of the free lock is as long as that only if its thread was interrupted.
        let timeline = run.timeline();
        let mut takes = timeline.named("omp_mutex_acquire (lock)");
        takes.retain(|take| take.args["function"] == "lock_alone");
        let [least, most] = [CONTENDED_NANOS + 3, CONTENDED_NANOS - 3]
            .map(|nanos| takes.iter().filter(|take| take.duration() >= nanos).count() as u64);
        assert_eq!(takes.len(), 1000);
        assert!(
            (least..=most).contains(&number(&free["contended"])),
            "{least} to {most}: {locks:#}"
        );
        assert_contains(&run.stderr, "OpenMP lock contention");
    }
}

#[test]
fn both_compilers_give_the_same_rows_and_counts() {
    let [clang, gcc] = runs_of_omp_waits().map(|(_, answers)| {
        let rows = |table: &str| list(&answers["openmp"][table]["rows"]).iter();
        let regions =
            rows("regions").map(|it| format!("{} {} {}", it["name"], it["count"], it["threads"]));
        let locks = rows("locks").map(|it| format!("{} {}", it["name"], it["wait"]["count"]));
        regions.chain(locks).collect::<std::collections::BTreeSet<_>>()
    });
    assert_eq!(clang.len(), 6);
    assert_eq!(clang, gcc);
}
