//! What clients receive from ROCTx and OpenMP, and other OMPT tools beside them.

use super::client_log::*;
use super::{lines, with_plugins};
use crate::harness::*;

#[test]
fn each_roctx_call_and_each_range_is_reported_and_a_client_pauses_itself() {
    let kinds = "MARKER_CORE_API MARKER_CORE_RANGE_API MARKER_NAME_API";
    let (run, log) = run_logged(Job::new("roctx_api"), kinds);
    assert_eq!(run.stdout, Job::new("roctx_api").untraced().run().stdout);

    let pushes = log.calls("roctxRangePushA", EXIT);
    assert_eq!(
        (texts(&pushes, "arg_message"), numbers(&pushes, "result")),
        (vec!["outer", "inner"], vec![0, 1])
    );
    // The one between a pause and its resume is missing.
    assert_eq!(numbers(&log.calls("roctxRangePop", EXIT), "result"), [1, 1, -1i64 as u64]);
    assert_eq!(texts(&log.calls("roctxNameOsThread", ENTER), "arg_name"), ["helper \"one\""]);

    // A client that saw a range begin sees it end, even while it is paused.
    let ranges = log.calls("roctxThreadRangeA", EXIT);
    assert_eq!(texts(&ranges, "arg_message"), ["inner", "outer"]);
    assert_eq!(numbers(&ranges, "ancestor"), [ranges[1].number("id"), 0]);
    assert_eq!(numbers(&ranges, "id"), numbers(&log.records("roctxThreadRangeA"), "id"));
    let stopped = log.calls("roctxProcessRangeA", EXIT);
    assert_eq!(texts(&stopped, "arg_message"), ["first", "second"]);
    assert_ne!(stopped[0].number("on"), stopped[1].number("on"));

    let timed = log
        .calls("roctxMarkA", ENTER)
        .into_iter()
        .find(|mark| mark.text("arg_message") == "timed")
        .unwrap();
    let record = log
        .records("roctxMarkA")
        .into_iter()
        .find(|mark| mark.number("id") == timed.number("id"))
        .unwrap();
    let [before, after] = printed_times(&run.stderr, "timed")[0];
    assert!([before, record.number("start"), record.number("end"), after].is_sorted());
}

#[test]
fn each_openmp_callback_is_reported_with_or_without_the_tracer() {
    for tracer in ["none", "ompt"] {
        let (run, log) =
            run_logged(Job::new("omp_everything").env("ROCPROF_TRACE", tracer), "OMPT");
        assert_eq!(run.stdout, Job::new("omp_everything").untraced().run().stdout);
        let moments = [
            ("thread_begin", 2),
            ("parallel_begin", 2),
            ("parallel_end", 2),
            ("task_create", 3),
            ("dependences", 2),
            ("task_dependence", 1),
            ("lock_init", 2),
            ("lock_destroy", 2),
            ("nest_lock", 2),
            ("flush", 2),
            ("cancel", 1),
            ("error", 1),
            ("callback_functions", 1),
        ];
        for (name, count) in moments {
            let name = format!("omp_{name}");
            assert_eq!(
                [log.calls(&name, ONLY).len(), log.records(&name).len()],
                [count; 2],
                "{name}"
            );
        }
        // Two initial-task and worker scopes are still open at the end, and are closed for buffers.
        for (name, count, open) in [("implicit_task", 5, 2), ("masked", 1, 0), ("work", 6, 0)] {
            let name = format!("omp_{name}");
            let counts = [
                log.calls(&name, ENTER).len(),
                log.calls(&name, EXIT).len(),
                log.records(&name).len(),
            ];
            assert_eq!(counts, [count, count - open, count], "{name}");
        }
        assert_eq!(log.calls("omp_error", ONLY)[0].text("arg_message"), "mind the \"gap\"");
        let tasks = numbers(&log.records("omp_implicit_task"), "id");
        assert!(
            log.records("omp_masked")
                .iter()
                .all(|masked| tasks.contains(&masked.number("ancestor")))
        );
        if tracer == "ompt" {
            assert_eq!(
                run.timeline().counts("ompt"),
                Job::new("omp_everything").run().timeline().counts("ompt")
            );
        }
    }
}

fn report(party: &str) -> String {
    format!("{party}: 150 regions, 6000 created, 6000 finished")
}

#[test]
fn two_clients_another_tool_and_the_tracer_each_have_their_own_ompt_data() {
    let tool = built("libompt_tool.so").display().to_string();
    let listed =
        || Job::new("omp_tool_data").env("OMP_TOOL_LIBRARIES", format!("/no/such.so:{tool}"));
    let preloaded =
        || Job::new("omp_tool_data").env("LD_PRELOAD", format!("{}:{tool}", library().display()));
    let linked_in = || Job::new("omp_tool_data_with_tool");
    for job in [&listed as &dyn Fn() -> Job, &preloaded, &linked_in] {
        for (plugins, tracer) in [
            (&[][..], "ompt"),
            (&["libompt_clients.so"], "none"),
            (&["libompt_clients.so"], "ompt"),
        ] {
            let run = with_plugins(job(), plugins).env("ROCPROF_TRACE", tracer).run();
            let mut expected = vec!["tool: command 3".to_owned(), "total 2150".to_owned()];
            expected.extend(
                ["first", "second"]
                    .iter()
                    .filter(|_| !plugins.is_empty())
                    .map(|party| report(party)),
            );
            expected.push(report("tool"));
            assert_eq!(lines(&run.stdout), expected);
            if tracer == "ompt" {
                let timeline = run.timeline();
                timeline.assert_nested();
                assert_eq!(
                    ["omp_parallel", "omp_task_create"]
                        .map(|name| timeline.of_operation(name).len()),
                    [150, 6000]
                );
            }
        }
    }
}

#[test]
fn another_tool_gets_openmp_itself_if_we_do_not_want_it() {
    let job =
        Job::new("omp_tasks tied").env("OMP_TOOL_LIBRARIES", built("libompt_tool.so").display());
    assert_contains(&job.env("ROCPROF_TRACE", "marker").run().stdout, "tool: 1 regions");
}

#[test]
fn the_c_example_prints_the_slow_ranges() {
    let run = with_plugins(Job::new("roctx_slow"), &["libslow_ranges.so"]).run();
    let micros = lines(&run.stderr)
        .into_iter()
        .find_map(|line| line.strip_prefix("sleeping took ")?.strip_suffix(" us"));
    assert!(micros.unwrap().parse::<u64>().unwrap() >= 5000, "{}", run.stderr);
}
