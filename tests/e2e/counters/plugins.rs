//! The ABI's counter services. The client checks the values itself, and says how many it saw.

use super::*;

fn client(mode: &str) -> Job {
    Job::new(&format!("client_counters {mode}")).rocm(7).env("ROCPROF_TRACE", "none")
}

#[test]
fn a_client_lists_counters_with_their_dimensions_and_defines_its_own() {
    assert_eq!(client("catalog").run().stdout, "0 dispatches, 0 samples\n");
}

#[test]
fn a_client_gets_each_instances_value_for_the_dispatches_that_it_picks() {
    for mode in ["callback", "buffer"] {
        let run = client(mode).run();
        assert_eq!(
            (&*run.stdout, run.messages()),
            ("200 dispatches, 0 samples\n", vec![]),
            "{mode}"
        );
    }
}

#[test]
fn a_client_samples_a_device_whatever_its_queues_do() {
    assert_eq!(client("device").run().stdout, "0 dispatches, 4 samples\n");
}

/// Caliper does this.
#[test]
fn a_client_may_configure_counting_after_its_initializer_and_the_programs_queues() {
    for (mode, expected) in [("buffer", "200 dispatches, 0"), ("device", "0 dispatches, 4")] {
        let run = client(&format!("{mode} late")).run();
        assert_eq!((&*run.stdout, run.messages()), (&*format!("{expected} samples\n"), vec![]));
    }
}

#[test]
fn a_client_counts_after_forty_other_contexts() {
    let job =
        client("callback").env("ROCP_TOOL_LIBRARIES", built("libforty_contexts.so").display());
    assert_eq!(job.run().stdout, "200 dispatches, 0 samples\n");
}

/// The client also checks that its priority is 1, at which Tracy declines.
#[test]
fn a_client_cannot_take_the_counters_from_the_tracer() {
    let run = client("beaten").unset("ROCPROF_TRACE").env("ROCPROF_COUNTERS", "SQ_WAVES").run();
    assert_eq!((&*run.stdout, all_counted(&run).len()), ("0 dispatches, 0 samples\n", 300));
}

#[test]
fn without_aqlprofile_a_client_gets_a_status_and_the_user_the_cause() {
    assert_contains(client("unable").rocm(6).run().messages()[0], "aqlprofile");
}
