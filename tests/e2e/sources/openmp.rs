//! OMPT, on LLVM's libomp, with no GPU and no ROCm.

use crate::harness::*;
use rocprof_record::{Kind, Op};
use std::collections::{BTreeMap, BTreeSet};

const MILLISECOND: u64 = 1_000_000;

#[test]
fn every_callback_gives_its_record() {
    let run = Job::new("omp_everything").env("KMP_FORCE_REDUCTION", "tree").run();
    assert_eq!(run.stdout, Job::new("omp_everything").untraced().run().stdout);
    let timeline = run.timeline();
    timeline.assert_nested();
    // These need a task that ends without running, or a device: see the tests of those.
    let is_elsewhere = |name: &str| {
        ["omp_task_schedule", "omp_target", "omp_device"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    for (_, name, _) in Op::events().filter(|event| event.2 == Kind::Ompt && !is_elsewhere(event.1))
    {
        assert!(!timeline.of_operation(name).is_empty(), "no {name}");
    }
    let counts = timeline.counts("ompt");
    for (name, count) in [
        ("omp_thread_begin (worker)", 1),
        ("omp_thread_end", 2),
        ("omp_parallel", 2),
        ("omp_implicit_task", 4),
        ("omp_work (loop_dynamic)", 2),
        ("omp_dispatch (ws_loop_chunk)", 4),
        ("omp_work (sections)", 2),
        ("omp_work (single_executor)", 1),
        ("omp_masked", 1),
        ("omp_flush", 2),
        ("omp_sync_region_wait (barrier_explicit)", 2),
        ("omp_sync_region_wait (barrier_implicit_parallel)", 4),
        ("omp_mutex_acquire (ordered)", 40),
        ("omp_mutex_acquire (critical)", 2),
        ("omp_mutex_test (test_lock)", 4),
        ("omp_mutex_acquire (test_lock)", 1),
        ("omp_mutex_acquire (nest_lock)", 2),
        ("omp_nest_lock (begin)", 1),
        ("omp_nest_lock (end)", 1),
        ("omp_task_create", 3),
        ("omp_task (complete)", 2),
        ("omp_task (cancel)", 1),
    ] {
        assert_eq!(counts.get(name), Some(&count), "{name} in {counts:#?}");
    }
    assert!(timeline.of_kind("ompt").iter().all(|event| !event.is_unfinished()));
    assert_eq!(timeline.only("omp_error (warning)").args["message"], "mind the \"gap\"");

    let created: Vec<u64> =
        timeline.named("omp_task_create").iter().map(|task| task.correlation_id()).collect();
    let link = timeline.only("omp_task_dependence");
    assert_eq!([link.number("source_task"), link.number("task")], created[..2]);
    assert_eq!(timeline.only("omp_dependences (in)").number("task"), created[1]);
}

#[test]
fn a_region_knows_its_range_its_place_and_its_team() {
    let timeline = Job::new("omp_everything").run().timeline();
    let (regions, range) = (timeline.named("omp_parallel"), timeline.only("solve"));
    assert_eq!(
        (regions[0].number("range_id"), &regions[0].args["range"]),
        (range.correlation_id(), &"solve".into())
    );
    assert!(!regions[1].args.contains_key("range"));
    assert_ne!(regions[0].args["code"], regions[1].args["code"]);
    for region in regions {
        assert_contains(region.args["code"].as_str().unwrap(), "omp_everything+0x");
        let mut team = timeline.named("omp_implicit_task");
        team.retain(|task| task.number("ancestor_id") == region.correlation_id());
        assert_eq!(
            team.iter().map(|task| task.number("thread_index")).collect::<BTreeSet<_>>(),
            [0, 1].into()
        );
        assert!(team.iter().all(|task| region.contains(task)));
    }
}

#[test]
fn serial_time_after_a_region_is_not_counted_as_waiting() {
    for program in [
        "omp_serial_gap",
        "omp_serial_gap kill",
        "omp_serial_gap_libgomp",
        "omp_serial_gap_libgomp kill",
    ] {
        let timeline = Job::new(program).run_to_any_end().timeline();
        let regions = timeline.named("omp_parallel");
        let waits = timeline.named("omp_sync_region_wait (barrier_implicit_parallel)");
        assert_eq!((regions.len(), waits.len()), (102, 2 + 3 + 200), "{program}");
        for scope in waits.iter().chain(&timeline.named("omp_implicit_task")) {
            assert!(regions.iter().any(|region| region.contains(scope)), "{program}: {scope:?}");
        }
        // The true wait is still there: it lasts until the primary thread has slept.
        let workers_wait = waits.iter().find(|wait| wait.tid != wait.pid).unwrap();
        assert!(workers_wait.end() >= regions[0].start() + 50 * MILLISECOND);
    }
}

/// For each task, what became of it: the variants of its records, in order.
fn task_histories(variant: &str) -> Vec<Vec<String>> {
    let timeline = Job::of(&["omp_tasks", variant]).run().timeline();
    timeline.assert_nested();
    assert!(
        timeline.of_kind("ompt").iter().all(|event| !event.is_unfinished()),
        "a scope was left open"
    );
    let created = timeline.named("omp_task_create");
    let mut histories: BTreeMap<u64, Vec<String>> =
        created.iter().map(|task| (task.correlation_id(), Vec::new())).collect();
    let mut steps =
        [timeline.of_operation("omp_task"), timeline.of_operation("omp_task_schedule")].concat();
    steps.sort_by_key(|step| step.end());
    for step in steps {
        let variant = step.name.split(['(', ')']).nth(1).unwrap();
        histories.get_mut(&step.number("task")).unwrap().push(variant.to_owned());
    }
    // Each mark is made by a task, or after a wait for one.
    assert_eq!(timeline.named("task").len(), 200);
    histories.into_values().collect()
}

fn tally(histories: Vec<Vec<String>>) -> BTreeMap<String, usize> {
    let mut tally = BTreeMap::new();
    histories.into_iter().for_each(|history| *tally.entry(history.join(" ")).or_default() += 1);
    tally
}

#[test]
fn each_kind_of_task_has_its_own_history() {
    for (variant, expected) in [
        ("tied", &[("complete", 200)][..]),
        ("detach_early", &[("early_fulfill complete", 200)]),
        ("cancel", &[("cancel", 1000)]),
        ("taskwait_depend", &[("complete", 200), ("taskwait_complete", 200)]),
    ] {
        let expected =
            expected.iter().map(|&(history, count)| (history.to_owned(), count)).collect();
        assert_eq!(tally(task_histories(variant)), expected, "{variant}");
    }
}

#[test]
fn a_task_that_is_fulfilled_late_detaches_first() {
    let mut tally = tally(task_histories("detach_late"));
    // On a busy machine the fulfilment can come first after all.
    let early = tally.remove("early_fulfill complete").unwrap_or(0);
    assert_eq!(tally, [("detach late_fulfill".to_owned(), 200 - early)].into());
}

#[test]
fn an_untied_task_runs_in_parts_and_completes_once() {
    let histories = task_histories("untied");
    assert_eq!(histories.iter().filter(|history| history.len() > 1).count(), 200);
    for history in histories {
        assert_eq!(history.iter().filter(|step| *step == "complete").count(), 1, "{history:?}");
    }
}

#[test]
fn a_wait_for_a_dependence_can_be_inside_another() {
    let timeline = Job::new("omp_nested_taskwait").run().timeline();
    let created = timeline.named("omp_task_create");
    let waits = timeline.named("omp_task_schedule (taskwait_complete)");
    let [inner, outer] = [3, 1].map(|index| created[index].correlation_id());
    assert!(waits.iter().map(|wait| wait.number("task")).eq([inner, outer]));
}

#[test]
fn pausing_inside_regions_and_tasks_leaves_no_scope_open() {
    assert_no_scope_is_left_open(Job::new("omp_toggle"));
    assert_no_scope_is_left_open(Job::new("omp_toggle_libgomp").env("OMP_WAIT_POLICY", "passive"));
}

fn assert_no_scope_is_left_open(job: Job) {
    let timeline = job.run().timeline();
    timeline.assert_nested();
    assert!((1..3000).contains(&timeline.named("omp_parallel").len()));
    // A scope that was left open would be closed only at the exit.
    let after_the_regions = timeline.only("after the regions").start();
    for scope in timeline
        .of_kind("ompt")
        .iter()
        .filter(|event| event.ph == "X" && event.name != "omp_initial_task")
    {
        assert!(!scope.is_unfinished() && scope.end() <= after_the_regions, "{scope:?}");
    }
}

#[test]
fn a_gcc_single_ends_at_its_barrier() {
    let run = Job::new("omp_single_gcc_on_libomp").run();
    assert!(!run.stderr.contains("libgomp"));
    let timeline = run.timeline();
    let singles = timeline.named("omp_work (single_executor)");
    assert_eq!((singles.len(), timeline.dropped()), (20_000, 0));
    assert!(singles.windows(2).all(|pair| pair[0].end() <= pair[1].start()));
}
