//! `rocprof-rs doctor`

use super::*;

#[test]
fn on_a_sound_machine_it_names_the_version_the_routes_and_the_gpus() {
    for (rocm, version) in [(5, "5.2"), (6, "6.3")] {
        let run = launch("doctor")
            .rocm(rocm)
            .env("SIMGPU_DEVICES", 2)
            .env("ROCPROF_START_PAUSED", 1)
            .run();
        assert_finding(&run, "ok ROCm", version);
        assert_finding(&run, "ok HSA attached", "through OnLoad");
        assert_finding(&run, "ok HIP attached", "");
        assert_finding(&run, "ok GPUs", "gfx90a, gfx90a");
        assert_finding(&run, "ok permissions", "2 of 2 GPUs");
        assert_finding(&run, "ok OpenMP attached", "LLVM");
        assert_finding(&run, "ok output", "is writable");
        assert_contains(&run.stdout, " clock ");
    }
}

#[test]
fn it_finds_that_a_programs_libgomp_can_be_traced() {
    let run = launch("doctor @omp_single_libgomp").rocm(6).run();
    assert_finding(&run, "ok OpenMP attached", "GCC's libgomp");
}

#[test]
fn each_problem_comes_with_what_to_do_and_fails_the_command() {
    let doctor = |line: &str| launch(&format!("doctor {line}")).rocm(6);
    for (job, start, advice) in [
        (doctor("@omp_single").env("OMP_TOOL", "disabled"), "PROBLEM OpenMP", "-> unset OMP_TOOL"),
        (doctor("@launch_static"), "PROBLEM program", "-> link it dynamically"),
        (doctor("no-such-program"), "PROBLEM program", "-> give its path"),
        (doctor("-d /dev/null/out"), "PROBLEM output", "-> choose another directory"),
        (
            doctor("true").env("ROCPROF_RING_SIZE", "12"),
            "PROBLEM settings ROCPROF_RING_SIZE",
            "64K to 1G",
        ),
        (
            doctor("true").env("ROCR_VISIBLE_DEVICES", "7"),
            "PROBLEM GPUs",
            "-> check ROCR_VISIBLE_DEVICES",
        ),
    ] {
        let run = job.run_to_any_end();
        assert_finding(&run, start, advice);
        assert_contains(&run.stdout, "1 problem was found");
        assert_eq!(run.status.code(), Some(1));
    }
}

#[test]
fn it_agrees_with_the_machine_about_the_driver_which_a_host_program_does_not_need() {
    let is_usable = std::fs::File::options().read(true).write(true).open("/dev/kfd").is_ok();
    let run = launch("doctor").run_to_any_end();
    assert_finding(
        &run,
        if is_usable { "ok permissions" } else { "PROBLEM permissions" },
        "/dev/kfd",
    );
    assert_finding(&launch("doctor @omp_single").run(), "ok OpenMP attached", "libomp");
}

#[test]
fn a_command_without_its_library_says_where_it_looked() {
    for line in ["doctor", "-- true"] {
        let run =
            script(&format!("cp {} .; ./rocprof-rs {line} 2>&1", launcher())).run_to_any_end();
        assert!(!run.status.success());
        assert_contains(&run.stdout, "librocprof_rs.so is neither in");
    }
}
