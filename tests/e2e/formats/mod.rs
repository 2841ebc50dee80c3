//! `rocprof-rs export`: each format, read back by another's reader.

mod bad_input;
mod counters;
mod dataset;
mod durations;
mod fields;
mod files;
mod legacy;
mod perfetto;
mod ranks;
pub mod readers;
mod rocprofv3;
mod scale;
pub mod synthetic;
#[path = "../../synthetic_job/job.rs"]
pub mod synthetic_job;

use crate::harness::*;
use readers::{Exported, Row};
use std::path::Path;
use std::sync::LazyLock;

const FORMATS: [&str; 7] = ["pftrace", "chrome", "json", "csv", "rocpd", "parquet", "rocprof"];

/// Kernels and copies on ten streams, with every kind of record but OpenMP's.
static STREAMS: LazyLock<Run> = LazyLock::new(|| {
    let kinds = "hip,hsa,kernel,copy,memory,marker";
    Job::new("hip_habits_6 streams 5").rocm(6).env("ROCPROF_TRACE", kinds).run_shared("streams")
});

#[track_caller]
fn assert_every_format_has(trace: &Path, flags: &[&str], expected: &[Row]) {
    let mut expected = expected.to_vec();
    expected.sort();
    for format in FORMATS {
        let rows = Exported::new(trace, format, flags).rows();
        let first_difference = rows.iter().zip(&expected).find(|(row, expected)| row != expected);
        assert_eq!((first_difference, rows.len()), (None, expected.len()), "{format}");
    }
}

#[test]
fn every_format_has_all_of_a_hip_program_at_the_times_of_the_gpu() {
    let trace = STREAMS.path("trace");
    let rows = Exported::new(&trace, "chrome", &[]).rows();
    for kind in ["hip", "hsa", "kernel", "copy", "memory", "marker"] {
        assert!(rows.iter().any(|row| row.kind == kind), "{kind}");
    }
    let kernels = rows.iter().filter(|row| row.kind == "kernel");
    let mut durations: Vec<u64> = kernels.map(|row| row.end - row.start).collect();
    let truth = STREAMS.truth().into_iter().filter(Truth::is_programs_kernel);
    let mut true_durations: Vec<u64> = truth.map(|kernel| kernel.end - kernel.start).collect();
    durations.sort();
    true_durations.sort();
    assert_eq!(durations.len(), true_durations.len());
    assert!(durations.iter().zip(true_durations).all(|(ours, truth)| ours.abs_diff(truth) <= 1000));
    assert_every_format_has(&trace, &[], &rows);
}

#[test]
fn every_format_has_all_of_an_offloading_program() {
    let run = Job::new("omp_offload").rocm(6).run();
    let rows = Exported::new(&run.path("trace"), "chrome", &[]).rows();
    for name in ["omp_target (target)", "omp_target_submit", "omp_target_data_op (alloc)"] {
        assert!(rows.iter().any(|row| row.name == name), "{name}");
    }
    assert_every_format_has(&run.path("trace"), &[], &rows);
}

#[test]
fn every_format_takes_a_trace_of_format_version_1() {
    let samples = repository().join("tests/samples/v1");
    let rows = Exported::new(&samples, "chrome", &[]).rows();
    assert_eq!(rows.len(), 1513);
    assert_every_format_has(&samples, &[], &rows);
}
