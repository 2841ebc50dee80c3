//! Which of AMD's library names a program needs, and where it finds them.

use super::*;
use crate::launch::{launch, script};
use std::path::Path;

const ROCTX: &str = "librocprofiler-sdk-roctx.so.1";

/// Requires a program to need AMD's ROCTx by name, and to run with no other.
#[track_caller]
pub(super) fn assert_runs_on_amds_roctx(program: &Path) {
    let headers = output_of(Command::new("objdump").arg("-p").arg(program));
    assert!(headers.contains(ROCTX) && !headers.contains("librocprof_rs"), "{headers}");
    let job = Job::of(&[program.to_str().unwrap(), "1"]).untraced();
    assert_contains(&job.env("LD_LIBRARY_PATH", built("amd").display()).run().stdout, "AMD's ");
}

/// Links `roctx_slow.c` with no run path.
fn linked_with(libraries: &str) -> Run {
    let line = r#"gcc "$SOURCE" -o app -I"$PREFIX/include" -L"$PREFIX/lib" -Wl,--as-needed"#;
    script(&format!("{line} {libraries}"))
        .env("SOURCE", repository().join("tests/programs/roctx_slow.c").display())
        .env("PREFIX", built("prefix").display())
        .run()
}

#[test]
fn a_program_needs_amds_roctx_even_if_it_names_the_sdk_first() {
    let build = linked_with("-lrocprofiler-sdk -lrocprofiler-sdk-roctx");
    assert_runs_on_amds_roctx(&build.path("app"));
}

#[test]
fn under_the_launcher_its_calls_go_straight_to_the_library_with_no_rocm_and_no_run_path() {
    let build = linked_with("-lrocprofiler-sdk-roctx");
    let run = launch(&format!("-- env LD_DEBUG=bindings {}", build.path("app").display())).run();
    Timeline::export(&run.path(".")).only("sleeping");
    let is_binding = |line: &&str| line.contains("/app [0] to ") && line.contains("`roctx");
    let bindings: Vec<&str> = run.stderr.lines().filter(is_binding).collect();
    assert_eq!(bindings.len(), 2, "{bindings:?}");
    assert!(bindings.iter().all(|line| line.contains("librocprof_rs.so [0]:")), "{bindings:?}");
}

/// rocmProfileData and rocprof-compute preload ROCTx for their own sake.
#[test]
fn a_preloaded_sdk_takes_the_markers_of_another_roctx_and_a_preloaded_roctx_starts_no_trace() {
    let preloading = |name| {
        let library = built("prefix/lib").join(name);
        Job::new("roctx_loop 3").env("LD_PRELOAD", library.display()).run()
    };
    assert!(marker_names(&preloading("librocprofiler-sdk.so")).contains(&"solver step".into()));
    assert_eq!(preloading("librocprofiler-sdk-roctx.so").files("."), Vec::<PathBuf>::new());
}

#[test]
fn a_library_with_the_needs_of_jax_and_cupy_loads_under_the_launcher() {
    let wheel = built("amd/libwheel.so");
    let headers = output_of(Command::new("objdump").arg("-p").arg(&wheel));
    for need in
        ["sdk.so.1", "sdk-attach.so.1", "sdk-rocpd.so.1", ROCTX, "ROCTX_4.1", "ROCTRACER_4.0"]
    {
        assert_contains(&headers, need);
    }
    let alone = Job::of(&["by_handle", wheel.to_str().unwrap()]).untraced().run_to_any_end();
    assert_contains(&alone.stderr, "cannot open shared object file");

    let run = launch("-- @by_handle @amd/libwheel.so").run();
    assert_eq!(run.stdout, "configured\n");
    let timeline = Timeline::export(&run.path("."));
    assert_eq!(timeline.counts("marker"), [("by handle", 1), ("started", 1)].into());
}

#[test]
fn the_launcher_adds_to_the_library_path_only_the_packages_that_rocm_lacks() {
    let added = |preparation: &str| {
        let line = "rocprof-rs -- /bin/sh -c 'echo \"${LD_LIBRARY_PATH-unset}\"'";
        let job = script(&format!("mkdir lib; {preparation}; {line}"));
        let run = job.env("ROCM_PATH", ".").env("LD_LIBRARY_PATH", "").run();
        let ours = built("prefix/lib/rocprof-rs").canonicalize().unwrap();
        run.stdout.trim_end().replace(ours.to_str().unwrap(), "")
    };
    assert_eq!(added(":"), "/roctracer:/rocprofiler-sdk");
    assert_eq!(added("touch lib/librocprofiler-sdk.so.1"), "/roctracer");
    assert_eq!(added("install /dev/null rocm-sdk; PATH+=:."), "/roctracer");
    let both = "touch lib/librocprofiler-sdk.so.1 lib/libroctracer64.so.4; unset LD_LIBRARY_PATH";
    assert_eq!(added(both), "unset");
    let on_the_path = format!("ln -s {} own; LD_LIBRARY_PATH=own", built("roctracer").display());
    assert_eq!(added(&on_the_path), "own:/rocprofiler-sdk");
}
