//! The faults that libomp has once there is a tool do not reach the program or its trace.

use crate::harness::*;

const LLVM_LIBRARIES: &str = "/usr/lib/llvm-19/lib";

fn run_beside_untraced(job: impl Fn() -> Job) -> Run {
    let run = job().run();
    assert_eq!(run.stdout, job().untraced().run().stdout);
    run
}

fn with_logging_client(job: Job) -> Job {
    job.env("ROCP_TOOL_LIBRARIES", built("liblogging_client.so").display())
        .env("LOGGED_KINDS", "OMPT")
}

#[test]
fn each_dependence_of_an_undeferred_task_has_its_true_type() {
    let types = ["mutexinoutset", "in", "inoutset", "out"];
    for (program, counts) in
        [("omp_undeferred", [23, 1, 2, 1]), ("omp_undeferred_gcc", [23, 1, 0, 0])]
    {
        let timeline = run_beside_untraced(|| Job::new(program)).timeline();
        let found = types.map(|kind| timeline.named(&format!("omp_dependences ({kind})")).len());
        assert_eq!(found, counts, "{program}");
    }
}

#[test]
fn a_plugin_may_ask_for_those_dependences_too() {
    let run = with_logging_client(Job::new("omp_undeferred")).run();
    assert_eq!(run.stdout, "x=4\n");
    assert_contains(
        &std::fs::read_to_string(run.path("client_log.jsonl")).unwrap(),
        "omp_dependences",
    );
}

#[test]
fn regions_after_a_hard_pause_are_traced() {
    let timeline = run_beside_untraced(|| Job::new("omp_hard_pause")).timeline();
    timeline.assert_nested();
    let counts = timeline.counts("ompt");
    assert_eq!(
        ["omp_parallel", "omp_implicit_task", "omp_flush"].map(|it| counts[it]),
        [10, 20, 20]
    );
    assert!(!timeline.events.iter().any(Event::is_unfinished));
}

#[test]
fn a_plugin_gets_regions_after_a_hard_pause() {
    let run = with_logging_client(Job::new("omp_hard_pause")).run();
    let log = std::fs::read_to_string(run.path("client_log.jsonl")).unwrap();
    let is_region = |line: &&str| line.contains("omp_parallel_begin") && line.contains("buffer");
    assert_eq!(log.lines().filter(is_region).count(), 10);
}

#[test]
fn target_regions_after_a_hard_pause_are_traced_however_libomp_is_found() {
    for path in ["", LLVM_LIBRARIES] {
        let job = || Job::new("omp_hard_pause_offload").env("LD_LIBRARY_PATH", path);
        let timeline = run_beside_untraced(job).timeline();
        assert_eq!(
            ["omp_parallel", "omp_target"].map(|it| timeline.of_operation(it).len()),
            [10; 2]
        );
    }
}

#[test]
fn a_second_tool_is_finalized_once_and_never_called_again() {
    let tool = built("libompt_finalized_tool.so");
    for program in ["omp_hard_pause", "omp_hard_pause_offload"] {
        // There is no untraced run to compare with: libomp closes the tool's library at each pause.
        let job = Job::new(program).env("LD_LIBRARY_PATH", LLVM_LIBRARIES);
        let run = job.env("OMP_TOOL_LIBRARIES", tool.display()).run();
        assert_eq!(run.stdout.matches("the tool is finalized").count(), 1);
        assert_eq!(run.timeline().named("omp_parallel").len(), 10);
    }
}
