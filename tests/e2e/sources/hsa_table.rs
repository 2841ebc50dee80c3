//! Getting the HSA table, and what we do to it.

use crate::harness::*;
use crate::on_each_rocm;

on_each_rocm!(
    every_function_of_the_four_tables_is_wrapped,
    a_function_that_nobody_traces_is_left_alone,
    a_runtime_that_is_opened_locally_is_traced_once_however_often_we_are_named,
);

fn probe(rocm: u32) -> Job {
    Job::new("hsa_opened_locally")
        .rocm(rocm)
        .env("HSA_TOOLS_LIB", built("libtable_probe.so").display())
}

/// For each table, how many slots hold a function of ours, and how many there are.
fn slot_counts(run: &Run) -> Vec<[u32; 2]> {
    let counts = |line: &str| {
        let (ours, all) = line.split_once(' ')?.1.split_once(" of ")?;
        Some([ours, all].map(|count| count.parse().unwrap()))
    };
    run.stdout.lines().filter_map(counts).collect()
}

fn every_function_of_the_four_tables_is_wrapped(rocm: u32) {
    let run = probe(rocm).env("ROCPROF_TRACE", "hsa").run();
    let [core, amd, finalizer, image] = slot_counts(&run)[..] else { panic!("{}", run.stdout) };
    assert_eq!([core, finalizer], [[125; 2], [6; 2]]);
    // Debian's ROCm 7 may move on to functions that this release does not know.
    assert!(amd[0] >= 48 && amd[0] == amd[1].min(92), "{amd:?}");
    assert!(image[0] >= 13 && image[0] == image[1].min(14), "{image:?}");
    assert_eq!(run.stdout.lines().last(), probe(rocm).untraced().run().stdout.lines().last());
    run.timeline().only("hsa_ext_program_finalize");
}

fn a_function_that_nobody_traces_is_left_alone(rocm: u32) {
    let ours = |job: Job| slot_counts(&job.run()).iter().map(|counts| counts[0]).sum::<u32>();
    assert_eq!(ours(probe(rocm).env("ROCPROF_TRACE", "marker")), 0);
    // With `hsa_shut_down`.
    assert_eq!(
        ours(probe(rocm).env("ROCPROF_TRACE", "hsa").env("ROCPROF_INCLUDE", "hsa_status_string")),
        2
    );
}

fn a_runtime_that_is_opened_locally_is_traced_once_however_often_we_are_named(rocm: u32) {
    let twice = format!("{0} {0}", library().display());
    for tools in ["", &twice] {
        let run = Job::new("hsa_opened_locally")
            .rocm(rocm)
            .env("ROCPROF_TRACE", "hsa")
            .env("HSA_TOOLS_LIB", tools)
            .run();
        assert_eq!(
            run.timeline().counts("hsa"),
            [("hsa_shut_down", 1), ("hsa_status_string", 1)].into()
        );
    }
}

#[test]
fn counted_queue_functions_are_traced_in_a_newer_table() {
    let run = probe(6).env("ROCPROF_TRACE", "hsa").env("PROBE_NEWER", 1).run();
    let expected = "hand-over 1\nhand-over 1\nacquire 1 2 3 0x4 0x5 6 0x7\nreturned 76\n\
                    release 0x8\nreturned 77\nlater slot untouched\n";
    assert_eq!(run.stdout, expected);
    let timeline = run.timeline();
    assert!(
        timeline.only("hsa_amd_counted_queue_acquire").end()
            <= timeline.only("hsa_amd_counted_queue_release").start()
    );
}

#[test]
fn rocm_5_finds_a_library_whose_path_has_a_space() {
    let directory = tempfile::Builder::new().prefix("a \"b\" ").tempdir().unwrap();
    std::fs::copy(library(), directory.path().join("librocprof_rs.so")).unwrap();
    let job = Job::new("hsa_opened_locally")
        .rocm(5)
        .env("ROCPROF_TRACE", "hsa")
        .env("LD_PRELOAD", "librocprof_rs.so");
    job.env("LD_LIBRARY_PATH", directory.path().display())
        .run()
        .timeline()
        .only("hsa_status_string");
}
