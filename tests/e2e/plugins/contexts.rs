//! More contexts than a record's header has bits for.

use super::client_log::ClientLog;
use super::with_plugins;
use crate::harness::*;
use std::collections::BTreeMap;

#[test]
fn each_of_over_ninety_contexts_gets_its_own_ranges_with_its_own_data() {
    assert_eq!(Job::new("client_many_contexts exit").untraced().run().stdout, "95 contexts\n");
    let run = Job::new("client_many_contexts exit").run();
    assert_eq!((&*run.stdout, run.timeline().counts("marker")["step"]), ("94 contexts\n", 60));
}

#[test]
fn the_live_file_of_a_process_with_many_contexts_has_each_record_once() {
    let run = Job::new("client_many_contexts kill").run_to_any_end();
    assert_eq!((run.status.code(), run.timeline().counts("marker")["step"]), (None, 60));
}

/// Reading the log checks each record's external ID, user data and retirement.
#[test]
fn a_client_gets_the_same_after_forty_other_contexts() {
    let gpu = "HIP_RUNTIME_API HIP_STREAM KERNEL_DISPATCH MEMORY_COPY MEMORY_ALLOCATION \
               CODE_OBJECT RUNTIME_INITIALIZATION";
    for (program, kinds) in [("hip_saxpy_6", gpu), ("omp_everything", "OMPT")] {
        let counts = |plugins: &[&str]| {
            let job = with_plugins(Job::new(program).rocm(6), plugins);
            let run = job.env("LOGGED_KINDS", kinds).run();
            let mut counts = BTreeMap::<String, usize>::new();
            for line in ClientLog::of(&run).0.iter().filter(|line| line.text("by") != "finalizer") {
                let name = ["by", "kind", "operation"].map(|name| line.text(name)).join(" ");
                *counts.entry(name).or_default() += 1;
            }
            counts
        };
        let alone = counts(&["liblogging_client.so"]);
        assert!(alone.len() > 10, "{alone:?}");
        assert_eq!(counts(&["libforty_contexts.so", "liblogging_client.so"]), alone);
    }
}
