//! GCC's libgomp, whose functions are wrapped. The tests of OpenMP's answers run on it too.

use crate::harness::*;
use std::collections::BTreeSet;

const LAST_BARRIER: &str = "omp_sync_region_wait (barrier_implicit_parallel)";

#[track_caller]
fn assert_counts(timeline: &Timeline, expected: &[(&str, usize)]) {
    let counts = timeline.counts("ompt");
    for &(name, count) in expected {
        assert_eq!(counts.get(name).copied().unwrap_or(0), count, "{name} in {counts:#?}");
    }
}

/// Requires every scope to have ended, and each thread's part to lie in its own region.
#[track_caller]
fn assert_whole(timeline: &Timeline) {
    timeline.assert_nested();
    assert_eq!(timeline.dropped(), 0);
    assert!(timeline.of_kind("ompt").iter().all(|event| !event.is_unfinished()));
    let regions = timeline.named("omp_parallel");
    for part in timeline.named("omp_implicit_task") {
        let is_its_own =
            |it: &&&Event| it.pid == part.pid && it.correlation_id() == part.number("ancestor_id");
        let region = regions.iter().find(is_its_own).unwrap();
        assert!(region.start() <= part.start(), "{part:?} in {region:?}");
        // A nested team's worker may exit before its primary thread has left the barrier.
        let is_nested_worker = region.args.contains_key("ancestor_id") && part.tid != region.tid;
        assert!(is_nested_worker || part.end() <= region.end(), "{part:?} in {region:?}");
    }
}

#[test]
fn each_construct_gives_its_records_and_the_results_of_an_untraced_run() {
    let job = || Job::new("gcc_constructs").env("OMP_CANCELLATION", "true");
    let run = job().run();
    assert_eq!(run.stdout, job().untraced().run().stdout);
    assert!(run.stdout.ends_with("task reduction 42\ncancelled 0\ncopies alive 0\n"));
    let timeline = run.timeline();
    assert_whole(&timeline);
    assert_counts(
        &timeline,
        &[
            ("omp_parallel", 8),
            ("omp_implicit_task", 15),
            (LAST_BARRIER, 14),
            ("omp_sync_region (barrier_implicit_parallel)", 14),
            ("omp_sync_region_wait (barrier_implicit_workshare)", 2),
            ("omp_sync_region_wait (barrier_implementation)", 2),
            ("omp_sync_region_wait (taskwait)", 2 * 2),
            ("omp_sync_region_wait (taskgroup)", 2 * 3 + 1),
            ("omp_mutex_acquire (ordered)", 6),
            ("omp_mutex_acquire (atomic)", 2),
            ("omp_mutex_acquire (critical)", 2),
            ("omp_mutex_released (critical)", 2),
            ("omp_task_create", 2 * (7 + 2) + 2 + 2),
            ("omp_task (complete)", 2 * (7 + 2 * 3) + 2 + 1),
        ],
    );
    let created = timeline.named("omp_task_create");
    for task in timeline.named("omp_task (complete)") {
        let creation = created.iter().find(|it| it.correlation_id() == task.number("task"));
        assert_eq!(creation.unwrap().args["line"], task.args["line"]);
    }
    let files = timeline.of_kind("ompt").into_iter().filter_map(|event| event.args.get("code"));
    for code in files {
        assert_contains(code.as_str().unwrap(), "gcc_constructs+0x");
    }
    assert_contains(&run.summary(), "ompt: GCC's libgomp");
}

#[test]
fn any_one_operation_can_be_traced_alone() {
    let untraced = Job::new("gcc_constructs").untraced().run().stdout;
    for (operation, count) in [("omp_task", 29), ("omp_implicit_task", 15), ("omp_parallel", 8)] {
        let run = Job::new("gcc_constructs").env("ROCPROF_INCLUDE", operation).run();
        let timeline = run.timeline();
        assert_eq!(run.stdout, untraced);
        assert_eq!(timeline.of_operation(operation).len(), count);
        assert_eq!(timeline.of_kind("ompt").len(), count);
    }
}

#[test]
fn a_fortran_program_has_its_locks_and_its_lines() {
    let run = Job::new("gcc_locks").run();
    assert_eq!(run.stdout, "206\n");
    let timeline = run.timeline();
    assert_whole(&timeline);
    assert_counts(
        &timeline,
        &[
            ("omp_lock_init (nest_lock)", 1),
            ("omp_lock_destroy (lock)", 1),
            ("omp_mutex_acquire (nest_lock)", 4),
            ("omp_mutex_test (test_nest_lock)", 2),
            ("omp_nest_lock (begin)", 4),
            ("omp_nest_lock (end)", 4),
            ("omp_mutex_released (nest_lock)", 2),
            ("omp_mutex_released (lock)", 2),
        ],
    );
    let source = repository().join("tests/programs/gcc_locks.f90");
    let text = std::fs::read_to_string(&source).unwrap();
    for (name, comment) in [
        ("omp_parallel", "! the region"),
        ("omp_sync_region_wait (barrier)", "! the barrier"),
        ("omp_task (complete)", "! the task"),
        ("omp_mutex_acquire (lock)", "! the lock"),
    ] {
        let line = 1 + text.lines().position(|line| line.ends_with(comment)).unwrap();
        let event = timeline.named(name)[0];
        assert_eq!(event.args["line"], line, "{name}");
        assert_eq!(event.args["file"], source.to_str().unwrap());
    }
}

#[test]
fn workers_that_come_and_go_end_their_parts_with_their_regions() {
    let run = Job::new("omp_threads_libgomp 50").env("OMP_WAIT_POLICY", "passive").run();
    assert_eq!(run.stdout, "350 parts\n");
    let timeline = run.timeline();
    assert_whole(&timeline);
    let expected = [("omp_parallel", 201), ("omp_implicit_task", 451), (LAST_BARRIER, 450)];
    assert_counts(&timeline, &expected);
    let parts = timeline.named("omp_implicit_task");
    let workers = BTreeSet::from_iter(parts.iter().filter(|it| it.tid != it.pid).map(|it| it.tid));
    assert_eq!(timeline.named("omp_thread_begin (worker)").len(), workers.len());
}

#[test]
fn each_renamed_copy_that_python_opens_is_traced() {
    let script = "import ctypes, sys
libraries = [ctypes.CDLL(path) for path in sys.argv[1:]]
for library in 2 * libraries: library.main()
print(open('/proc/self/maps').read())";
    let [first, second] = ["wheel_a/libregion.so", "wheel_b/libregion.so"]
        .map(|path| built(path).display().to_string());
    let job = Job::of(&["/usr/bin/python3", "-c", script, &first, &second]);
    let run = job.env("OMP_WAIT_POLICY", "passive").env("ROCPROF_INCLUDE", "omp_implicit_task");
    let run = run.run();
    assert_eq!(run.stdout.matches("count 20000\n").count(), 4);
    assert!(run.stdout.contains("libcopy-b.so") && !run.stdout.contains("libgomp"));
    let timeline = run.timeline();
    let parts = timeline.named("omp_implicit_task");
    // Each copy has a worker of its own.
    let threads = BTreeSet::from_iter(parts.iter().map(|part| part.tid));
    assert_eq!((parts.len(), threads.len()), (8, 3));
    assert!(parts.iter().all(|part| !part.is_unfinished()));
}

#[test]
fn a_libomp_that_takes_the_place_of_libgomp_is_traced_once_and_without_a_warning() {
    for (variable, value) in [
        ("LD_LIBRARY_PATH", built("libomp_as_libgomp").display().to_string()),
        ("LD_PRELOAD", format!("{}:libomp.so.5", library().display())),
    ] {
        let run = Job::new("omp_chosen_range_libgomp").env(variable, value).run();
        assert_counts(&run.timeline(), &[("omp_parallel", 3), ("omp_mutex_acquire (critical)", 9)]);
        let summary = run.summary();
        assert_contains(&summary, "ompt: LLVM");
        assert!(![&summary, &run.stderr].iter().any(|text| text.contains("GCC's")), "{summary}");
    }
}

#[test]
fn a_task_and_a_worker_have_the_range_of_their_creator() {
    let timeline = Job::new("omp_task_ranges_libgomp").run().timeline();
    let regions = timeline.named("omp_parallel");
    let ranges: Vec<_> = regions.iter().map(|region| &region.args["range"]).collect();
    assert_eq!(ranges, ["team", "task", "task", "team"]);

    let chosen = Job::new("omp_chosen_range_libgomp").env("ROCPROF_RANGE", "chosen").run();
    let expected = [("omp_parallel", 1), (LAST_BARRIER, 3), ("omp_mutex_acquire (critical)", 3)];
    assert_counts(&chosen.timeline(), &expected);
}
