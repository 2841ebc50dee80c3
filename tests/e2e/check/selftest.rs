//! `rocprof-rs selftest`

use super::*;
use crate::on_each_rocm;

on_each_rocm!(it_passes_on_each_gpu_of_a_sound_machine);

fn it_passes_on_each_gpu_of_a_sound_machine(rocm: u32) {
    // Its children must get ROCm 7's loader too, so that copy of the command names it.
    let job = match rocm {
        7 => plain(&words("@on_rocm_7/bin/rocprof-rs selftest")).env("SIMGPU_LOG", "simgpu.log"),
        _ => launch("selftest").rocm(rocm),
    };
    let job = job.env("SIMGPU_DEVICES", 2).env("ROCPROF_START_PAUSED", 1).env("PATH", "/usr/bin");
    let run = job.env("SECRET", "hidden").run();
    assert_finding(&run, &format!("ok ROCm {rocm}."), "libhsa-runtime64");
    for gpu in 0..2 {
        assert_finding(&run, &format!("ok kernels GPU {gpu}"), "all 4032 are traced");
        assert_finding(&run, &format!("ok copies GPU {gpu}"), "all 12 are traced");
        assert_finding(&run, &format!("ok queues GPU {gpu}"), "all 350 are traced");
        let is_its = |it: &&Truth| it.device == gpu && it.kernel == "rocprof_rs_selftest";
        assert_eq!(run.truth().iter().filter(is_its).count(), 2 * (4032 + 350));
    }
    assert_finding(&run, "ok HIP work", "on 2 of 2 devices");
    for part in [env!("CARGO_PKG_VERSION"), ", Linux ", "1: gfx90a", "ROCPROF_START_PAUSED=1"] {
        assert_contains(&run.stdout, part);
    }
    assert!(!run.stdout.contains("hidden"));
    // The simulated driver has its log here, and the files of any process that was killed.
    let is_ours = |name: &String| !name.starts_with("simgpu");
    assert_eq!(names_in(&run, ".").into_iter().find(is_ours), None);
}

fn sabotaged(what: &str, flags: &str) -> Run {
    // These break the runtime's intercept queues.
    let intercepts = ["interception", "crash", "hang"].contains(&what);
    sabotaging(what, flags).env("ROCPROF_INTERCEPT_QUEUES", u8::from(intercepts)).run_to_any_end()
}

fn sabotaging(what: &str, flags: &str) -> Job {
    let tools = format!("{} {}", built("libsaboteur.so").display(), library().display());
    let job = launch(&format!("selftest{flags}")).rocm(6);
    job.env("HSA_TOOLS_LIB", tools).env("SABOTAGE", what)
}

#[test]
fn it_fails_when_tracing_is_broken_and_keeps_the_run() {
    for (what, start, part) in [
        ("interception", "PROBLEM kernels", "4032 ran, and the trace has 0"),
        ("interception", "PROBLEM HIP work", "has no GPU work with its ID"),
        ("kernel_times", "PROBLEM kernels", " µs off "),
        ("copy_times", "PROBLEM copies", " µs off "),
        ("crash", "PROBLEM traced the workload ends (signal: 6", "while loading a kernel on GPU 0"),
    ] {
        let run = sabotaged(what, "");
        assert_finding(&run, "ok untraced", "agree");
        assert_finding(&run, start, part);
        assert_eq!(run.status.code(), Some(1));
        let kept = names_in(&run, ".").into_iter().find(|it| it.starts_with("rocprof-check-"));
        assert_contains(&run.stdout, &format!("{} has that run", kept.unwrap()));
    }
}

#[test]
fn a_gpu_that_fetches_beyond_its_limit_fails_it_and_passes_with_the_setting_that_it_names() {
    let run = sabotaged("eager_gpu", "");
    assert_eq!(run.status.code(), Some(1), "{}", run.stdout);
    assert_finding(&run, "PROBLEM", "-> trace with ROCPROF_INTERCEPT_QUEUES=1");
    assert!(!run.stdout.contains("ok      queues") && !run.stdout.contains("PROBLEM untraced"));

    let run = sabotaging("eager_gpu", "").env("ROCPROF_INTERCEPT_QUEUES", 1).run();
    assert_finding(&run, "ok queues", "all 350 are traced");
}

#[test]
fn a_driver_that_does_not_answer_is_a_finding() {
    let job = launch("selftest --timeout 1").rocm(6).env("SIMGPU_OPEN_HANGS", 1);
    assert_finding(&job.run_to_any_end(), "PROBLEM permissions", "hangs for 1 s");
}

#[test]
fn a_hang_is_a_finding() {
    let run = sabotaged("hang", " --timeout 8");
    assert_finding(&run, "PROBLEM traced", "hangs for 8 s while loading a kernel on GPU 0");
    assert_eq!(run.status.code(), Some(1));
}

#[test]
fn the_machines_own_faults_are_not_laid_on_the_tracer() {
    let run = sabotaged("queues", "");
    assert_finding(&run, "PROBLEM untraced", "hsa_queue_create fails with 0x1008");
    assert!(!run.stdout.contains("PROBLEM traced"));

    let run = sabotaged("clock", "");
    assert_finding(&run, "note untraced", "are off the host's clock by ");
    assert_finding(&run, "ok kernels", "all 4032");

    let run = sabotaged("newer_gpu", "");
    assert_finding(&run, "note kernels", "this release has no kernel for it");
    assert_finding(&run, "ok copies", "all 12");
}

#[test]
fn with_no_gpu_or_no_rocm_it_says_what_to_do() {
    let no_gpu = launch("selftest").env("ROCR_VISIBLE_DEVICES", "");
    let hidden = launch("selftest").rocm(6).env("ROCR_VISIBLE_DEVICES", "7");
    let broken = script(": >libhsa-runtime64.so.1; LD_LIBRARY_PATH=. rocprof-rs selftest");
    for (job, start, advice) in [
        (no_gpu, "PROBLEM", "-> "),
        (hidden, "PROBLEM GPUs", "-> check ROCR_VISIBLE_DEVICES"),
        (broken, "PROBLEM ROCm", "-> load the ROCm module"),
    ] {
        let run = job.run_to_any_end();
        assert_finding(&run, start, advice);
        assert_contains(&run.stdout, "not run, for the reasons above");
        assert_eq!(run.status.code(), Some(1));
    }
}
