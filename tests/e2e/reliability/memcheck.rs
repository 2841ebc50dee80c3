//! Valgrind's memcheck, on programs that between them use each source, the plugins and each ending.

use crate::harness::*;

fn check(line: &str, prepare: impl Fn(Job) -> Job) {
    let line = built(line);
    let words = format!(
        "/usr/bin/valgrind -q --fair-sched=yes --num-callers=30 --log-file=memcheck.%p {}",
        line.display()
    );
    let run = prepare(Job::new(&words).env("ROCPROF_TRACE", "all")).run_to_any_end();
    assert!(run.summary().contains(" records, "), "{}", run.stderr);
    assert!(matches!(run.status.code(), Some(0 | 7)), "{}: {}", run.status, run.stderr);
    let is_log = |file: &std::path::PathBuf| file.to_str().unwrap().contains("/memcheck.");
    let logs: Vec<_> = run.files(".").into_iter().filter(is_log).collect();
    assert!(!logs.is_empty());
    for log in logs {
        // Its other lines are about debug information that it cannot read.
        let log = std::fs::read_to_string(log).unwrap();
        assert!(!log.lines().any(|line| line.starts_with("==")), "{}:\n{log}", line.display());
    }
}

#[test]
fn markers_threads_forks_and_exits_are_clean() {
    [
        "torture_exits exit_from_a_worker 1",
        "torture_exits tls_destructors 1",
        "torture_forks fork_without_exec 1",
    ]
    .into_iter()
    .for_each(|line| check(line, |job| job));
    check("roctx_numbered 10000", |job| job.env("ROCPROF_KEEP_LAST", "1M"));
}

#[test]
fn openmp_and_plugins_are_clean() {
    check("omp_everything", |job| job.env("OMP_WAIT_POLICY", "passive"));
    check("torture_plugins exit_from_a_delivery 1", |job| job);
}

#[test]
fn kernels_and_copies_are_clean() {
    check("torture_hsa launching_plugin 1", |job| job.rocm(6));
    check("hsa_copies", |job| job.rocm(6));
}
