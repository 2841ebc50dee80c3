//! libomptarget finds its tool although `libomp.so` is off the library path.

use super::*;
use crate::on_each_rocm;

on_each_rocm!(a_library_that_starts_before_us_is_traced, a_library_that_is_opened_is_traced);

fn assert_traced(run: &Run) {
    let timeline = run.timeline();
    let submits = timeline.named("omp_target_submit");
    assert!(submits.iter().map(|submit| submit.number("device")).eq([0, 0, 1, 1]), "{submits:?}");
    assert_contains(submits[0].args["code"].as_str().unwrap(), "libomp_target.so+0x");
    assert_contains(&run.summary(), "attached: ompt: offload");
}

fn a_library_that_starts_before_us_is_traced(rocm: u32) {
    assert_traced(&on_two_gpus("offload_linked", rocm).run());
}

fn a_library_that_is_opened_is_traced(rocm: u32) {
    let line = format!("offload_opened {}", built("libomp_target.so").display());
    let run = on_two_gpus(&line, rocm).run();
    assert_traced(&run);
    assert_eq!(run.stdout, "libomp is local\nlibomp.so is not found\nok: 2 devices\n");
    assert_eq!(run.stdout, on_two_gpus(&line, rocm).untraced().run().stdout);
}

/// If libomptarget found the tool by itself, the other tests here would prove nothing.
#[test]
fn without_us_a_tool_gets_no_offload_events() {
    for program in ["omp_offload", "omp_target", "offload_linked"] {
        let job = on_two_gpus(program, 6).untraced();
        let run = job.env("OMP_TOOL_LIBRARIES", built("libompt_older_tool.so").display()).run();
        assert_contains(&run.stdout, "\n0 regions, 0 data operations, 0 submits");
    }
}

#[test]
fn libomp_starts_no_sooner_than_without_us() {
    let job = || Job::new("omp_late_settings").rocm(6);
    let (run, client) = (job().run(), built("liblogging_client.so"));
    run.timeline().only("omp_target_submit");
    let with_client =
        job().env("ROCP_TOOL_LIBRARIES", client.display()).env("LOGGED_KINDS", "OMPT").run();
    let log = std::fs::read_to_string(with_client.path("client_log.jsonl")).unwrap();
    assert_contains(&log, "omp_target_submit_emi");
    for run in [job().untraced().run(), run, with_client] {
        assert_eq!(run.stdout, "37 threads\n");
    }
}

#[test]
fn libomp_on_the_library_path_works_as_well() {
    let job = on_two_gpus("offload_linked", 6).env("LD_LIBRARY_PATH", LLVM_LIBRARIES);
    assert_traced(&job.run());
}
