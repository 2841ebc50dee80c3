//! Users' builds, against a copy of the prefix in another place.

use super::drop_ins::GATED_OUTPUT;
use super::library_names::assert_runs_on_amds_roctx;
use super::*;
use tempfile::TempDir;

fn moved_prefix() -> TempDir {
    let directory = TempDir::new().unwrap();
    let parts = ["prefix/lib", "prefix/include"].map(built);
    output_of(Command::new("cp").arg("-a").args(parts).arg(directory.path()));
    directory
}

/// Traces a program with the library that it was linked to, which only its run path leads to.
fn traced(program: PathBuf, arguments: &[&str]) -> Run {
    let words = [&[program.to_str().unwrap()], arguments].concat();
    Job::of(&words).untraced().env("ROCPROF_TRACE", "marker").run()
}

#[test]
fn a_cmake_project_builds_and_its_installed_programs_run() {
    let prefix = moved_prefix();
    let [build, installed] = ["build", "installed"].map(|name| prefix.path().join(name));
    let cmake = || Command::new("cmake");
    let search = format!("-DCMAKE_PREFIX_PATH={}", prefix.path().display());
    output_of(
        cmake().args(["-Werror=dev", &search, "-S"]).arg(source("cmake")).arg("-B").arg(&build),
    );
    output_of(cmake().arg("--build").arg(&build));
    output_of(cmake().arg("--install").arg(&build).arg("--prefix").arg(&installed));

    let run = traced(installed.join("bin/gated"), &[]);
    assert_eq!((&*run.stdout, marker_names(&run).len()), (GATED_OUTPUT, 4));
    let run = traced(installed.join("bin/no_hip"), &[]);
    assert_eq!(run.stdout, "no HIP runtime is loaded\n");
    assert_eq!(marker_names(&run), ["no GPU"]);
    assert_eq!(marker_names(&traced(installed.join("bin/many_names"), &["3"])).len(), 3);
    assert_runs_on_amds_roctx(&installed.join("bin/many_names"));
}

#[test]
fn pkg_config_gives_all_that_a_build_needs() {
    let prefix = moved_prefix();
    for (compiler, packages, file, markers) in [
        ("g++", "roctx64 roctracer64", "gated.c", 4),
        ("gcc", "rocprofiler-sdk-roctx", "many_names.c", 3),
        ("g++", "rocprof-rs", "cmake/no_hip.c", 1),
    ] {
        let mut pkg_config = Command::new("pkg-config");
        pkg_config.env("PKG_CONFIG_PATH", prefix.path().join("lib/pkgconfig"));
        let flags = output_of(pkg_config.args(["--cflags", "--libs"]).args(packages.split(' ')));
        let program = prefix.path().join("program");
        let mut compile = Command::new(compiler);
        compile.args(["-pedantic", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program);
        output_of(compile.arg(source(file)).args(flags.split_whitespace()));
        if packages == "rocprofiler-sdk-roctx" {
            assert_runs_on_amds_roctx(&program);
        }
        assert_eq!(marker_names(&traced(program, &["3"])).len(), markers, "{packages}");
    }
}
