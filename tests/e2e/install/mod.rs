//! What `scripts/package` builds, installed outside the checkout in each way that a user can.

mod old_systems;
mod routes;
mod wheel;

use crate::harness::*;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const NAME: &str = concat!("rocprof-rs-", env!("CARGO_PKG_VERSION"), "-linux-x86_64");
const WHEEL: &str =
    concat!("rocprof_rs-", env!("CARGO_PKG_VERSION"), "-py3-none-manylinux_2_28_x86_64.whl");

/// Returns the path of a file that `scripts/package` makes.
fn packaged(name: &str) -> PathBuf {
    // That script would otherwise build the product itself, under the time limit of a program.
    built("");
    let directory = shared_directory("dist", |directory| {
        output_of(Command::new(repository().join("scripts/package")).arg(directory));
    });
    directory.join(name)
}

/// Runs a script in a new directory outside the checkout, which is `$CHECKOUT`.
fn install(script: &str, package: &Path) -> TempDir {
    let directory = TempDir::new().unwrap();
    let script = format!(r#". "$CHECKOUT/scripts/environment"; {script}"#);
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script, "sh"]).arg(package).env("CHECKOUT", repository());
    output_of(shell.current_dir(&directory));
    directory
}

fn from_tarball() -> TempDir {
    install(r#"tar -xzf "$1" --strip-components=1"#, &packaged(&format!("{NAME}.tar.gz")))
}

fn from_wheel() -> TempDir {
    let script = r#"/usr/bin/python3 -m venv --without-pip .
        "$PYTHON_TOOLS/bin/pip" --python bin/python install --quiet --no-index "$1""#;
    install(script, &packaged(WHEEL))
}

/// Returns a job with nothing set but the `PATH`, which has the installation first.
fn user_of(installation: &Path, words: &[&str]) -> Job {
    let job = Job::of(&[&["/usr/bin/env"], words].concat()).untraced();
    let job = job.unset("ROCPROF_OUTPUT_PATH").unset("ROCPROF_OUTPUT_FORMAT");
    job.env("PATH", format!("{}/bin:/usr/bin:/bin", installation.display()))
}

fn path_from(installation: &Path, words: &[&str]) -> PathBuf {
    let run = user_of(installation, &[&["rocprof-rs", "path"], words].concat()).run();
    let path = PathBuf::from(run.stdout.trim_end());
    assert!(path.starts_with(installation), "{path:?}");
    path
}

/// Requires a summary with resolved names, a stored trace and a file for Perfetto.
#[track_caller]
fn assert_profiled(run: &Run, kind: &str, in_summary: &str) {
    assert_contains(&run.stderr, " 0 dropped");
    assert_contains(&run.stderr, in_summary);
    assert!(!Timeline::export(&run.path(".")).of_kind(kind).is_empty());
    let for_perfetto = ["-name", "*.pftrace", "-o", "-name", "*.json"];
    let exports = output_of(Command::new("find").arg(run.path(".")).args(for_perfetto));
    let export = std::fs::metadata(exports.trim_end());
    assert!(export.is_ok_and(|file| file.len() > 1000), "{exports}\n{}", run.stderr);
}

const KERNEL: &str = "saxpy(float, float const*, float*)";
const REGION: &str = "omp_single.c:7";

#[track_caller]
fn assert_runs_the_main_job(installation: &Path) {
    let library = path_from(installation, &[]);
    for (program, kind, name) in [("hip_saxpy_6", "kernel", KERNEL), ("omp_single", "ompt", REGION)]
    {
        let program = built(program);
        let program = program.to_str().unwrap();
        let launched = user_of(installation, &["rocprof-rs", "--", program]);
        let preloaded = user_of(installation, &[program]).env("LD_PRELOAD", library.display());
        for job in [launched, preloaded] {
            assert_profiled(&job.rocm(6).run(), kind, name);
        }
    }
}
