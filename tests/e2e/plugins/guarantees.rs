//! What holds under load and at the end. Most of these programs check themselves.

use super::{lines, with_plugins};
use crate::harness::*;
use serde_json::Value;

#[test]
fn bad_input_gets_its_status_in_every_phase() {
    let run = Job::new("client_statuses").untraced().run();
    assert_eq!(run.stdout, "done\n");
    for untraced in ["rocJPEG", "the driver's events"] {
        let warnings = run.messages().into_iter().filter(|message| message.contains(untraced));
        assert_eq!(warnings.count(), 1, "{untraced}");
    }
}

#[test]
fn eight_clients_each_get_their_own_selection_in_order_and_before_its_retirement() {
    for job in [Job::new("client_crowd").untraced(), Job::new("client_crowd")] {
        assert_eq!(job.run().stdout, "7 6 5 4 3 2 1 0 ");
    }
}

#[test]
fn nothing_runs_after_a_finalizer_however_the_client_ends() {
    for how in ["finalize", "exit"] {
        for place in ["main", "call", "delivery"] {
            for _ in 0..5 {
                let run = Job::of(&["client_ending", how, place]).untraced().run_to_any_end();
                assert_eq!(run.status.code(), Some(7), "{how} {place}: {}", run.stderr);
                // At exit, the client that started later ends first.
                let mut expected = ["finalized", "other finalized"];
                expected.rotate_left(usize::from(how == "exit"));
                assert_eq!(lines(&run.stdout), expected, "{how} {place}");
                assert!(!run.stderr.contains("does not return"), "{how} {place}: {}", run.stderr);
            }
        }
    }
}

#[test]
fn a_buffer_waits_for_its_watermark_and_counts_what_it_discards() {
    assert_eq!(Job::new("client_buffers").untraced().run().stdout, "done\n");
}

/// The programs of `hostile.rs` whose every call comes before the client's end.
#[test]
fn hostile_programs_run_unharmed_and_lose_nothing() {
    let programs = [
        "exit_from_worker",
        "omp_exit_from_worker",
        "detached_at_exit",
        "omp_detached_at_exit",
        "fork_child quiet",
        "fork_child busy",
        "omp_fork_child",
        "fork_exec",
        "late_markers atexit",
        "late_markers thread_key",
        "unbalanced pop",
        "unbalanced push",
        "unbalanced stop",
        "odd_strings null",
        "odd_strings huge",
        "short_threads",
        "omp_tasks untied",
        "omp_tasks detach_late",
        "omp_tasks cancel",
        "omp_tasks taskwait_depend",
        "omp_nested",
        "signal_marker",
    ];
    for program in programs {
        let bare = Job::new(program).untraced().run_to_any_end();
        for mode in ["buffer", "callback"] {
            let job =
                with_plugins(Job::new(program), &["libcount_client.so"]).env("COUNT_MODE", mode);
            let run = job.env("COUNT_DOMAINS", "ompt,marker,range").run_to_any_end();
            assert_eq!(
                (run.status, run.stdout.lines().last()),
                (bare.status, bare.stdout.lines().last()),
                "{program}"
            );

            let reports: Vec<Value> =
                run.stderr.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
            let (made, counted): (Vec<&Value>, Vec<&Value>) =
                reports.iter().partition(|line| line["tool"].is_null());
            assert!(!made.is_empty());
            for made in made {
                let counted = counted.iter().find(|line| line["pid"] == made["pid"]).unwrap();
                let number = |name: &str| counted[name].as_u64().unwrap();
                assert!(
                    number("marker") + number("dropped") >= made["emitted"].as_u64().unwrap(),
                    "{program}: {counted}"
                );
                let faults =
                    ["out_of_order", "after_retirement", "retired_twice", "malformed"].map(number);
                assert_eq!(faults, [0; 4], "{program}: {counted}");
            }
        }
    }
}
