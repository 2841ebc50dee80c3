//! The version of HIP that a plugin is given.

use super::client_log::run_logged;
use crate::harness::*;
use std::process::Command;

#[test]
fn a_wheels_hip_has_the_minor_version_that_its_file_name_lacks() {
    // As a wheel lays it out: the library only under its SONAME, and the version in a file.
    let lay_out = r#". "$0/scripts/environment" && mkdir -p lib share/hip && cp -L "$ROCM6/lib/libamdhip64.so.6" lib"#;
    let wheel = tempfile::tempdir().unwrap();
    output_of(Command::new("sh").args(["-c", lay_out]).arg(repository()).current_dir(&wheel));
    let preload =
        [library(), wheel.path().join("lib/libamdhip64.so.6")].map(|it| it.display().to_string());

    for (major, expected) in [(6, 60_300), (7, 60_000)] {
        let text = format!("# Auto-generated\nHIP_VERSION_MAJOR={major}\nHIP_VERSION_MINOR=3\n");
        std::fs::write(wheel.path().join("share/hip/version"), text).unwrap();
        let job = Job::new("hip_saxpy_6").rocm(6).env("LD_PRELOAD", preload.join(":"));
        let (_, log) = run_logged(job, "RUNTIME_INITIALIZATION");
        assert_eq!(log.records("RUNTIME_INITIALIZATION_HIP")[0].number("version"), expected);
    }
}
