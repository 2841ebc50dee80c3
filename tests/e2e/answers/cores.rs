//! Processes are read on all cores, and that changes no answer.

use super::*;
use crate::formats::synthetic::{SECOND, SyntheticTrace};
use rocprof_trace::NameLimit;
use std::process::Command;

/// Returns what the command prints when it may use only the core on which this test runs.
pub fn on_one_core(arguments: &[&dyn AsRef<std::ffi::OsStr>]) -> String {
    let cores = std::thread::available_parallelism().unwrap().get();
    assert!(cores > 1, "comparing one core with several needs several");
    // SAFETY: the call has no arguments.
    let core = unsafe { libc::sched_getcpu() }.to_string();
    let mut command = Command::new("taskset");
    let (status, stdout, stderr) =
        execute(command.args(["--cpu-list", &core]).arg(executable()).args(arguments));
    assert!(status.success(), "{stderr}");
    stdout
}

#[test]
fn the_output_is_the_same_on_one_core_as_on_all() {
    let trace = tempfile::tempdir().unwrap();
    let mut kernel_ns = 0;
    for rank in 0..40 {
        let mut synthetic = SyntheticTrace::new(&format!("node{}", rank / 8), rank, SECOND);
        // The ranks differ in size, so that they end out of order. Many gaps and steps tie.
        let (rank, mut now) = (u64::from(rank), 1000);
        for step in 0..if rank % 7 == 0 { 600 } else { 40 } {
            let (start, is_slow) = (now, (step + rank) % 37 == 5);
            for kernel in 0..3 {
                let length = 20_000 + 100 * kernel + if is_slow { 500_000 * (rank % 5) } else { 0 };
                synthetic.kernel(format!("k{}", (kernel + rank) % 11), [now, now + length]);
                synthetic.range(format!("wait {}", rank % 3), [now + length, now + length + 900]);
                now += length + 1000 * (1 + (step * rank) % 13);
                kernel_ns += length;
            }
            synthetic.range(format!("step {step}"), [start - 1, now - 2]);
        }
        synthetic.store(trace.path());
    }
    let trace = trace.path();
    for words in [&["summary", "--json"][..], &["report", "-o", "-"], &["status"]] {
        let mut arguments =
            Vec::from_iter(words.iter().map(|it| it as &dyn AsRef<std::ffi::OsStr>));
        arguments.push(&trace);
        assert!(tool(&arguments).1 == on_one_core(&arguments), "{words:?}");
    }
    let directory = tempfile::tempdir().unwrap();
    for format in ["chrome", "parquet", "pftrace"] {
        let [of_all, of_one] = ["all", "one"].map(|name| directory.path().join(name));
        assert!(tool(&[&"export", &trace, &"-f", &format, &"-o", &of_all]).0.success());
        on_one_core(&[&"export", &trace, &"-f", &format, &"-o", &of_one]);
        assert!(std::fs::read(of_all).unwrap() == std::fs::read(of_one).unwrap(), "{format}");
    }
    let answers = answers_with(trace, &[]);
    assert_eq!(answers["sections"]["kernels"]["total_ns"], kernel_ns);
    assert_eq!(answers["steps"]["processes"], 40);
    assert_eq!(list(&answers["steps"]["slowest"]).len(), 20);
    assert!(!list(&answers["gaps"]).is_empty());
}

#[test]
fn a_name_keeps_its_row_in_a_later_rank_that_has_too_many_names() {
    let trace = tempfile::tempdir().unwrap();
    for (rank, others) in [(0, 0), (1, NameLimit::MARKERS as u64 + 10), (2, 0)] {
        let mut synthetic = SyntheticTrace::new("host", rank, SECOND);
        let letters = |number: u64| [1, 26, 676].map(|unit| b'a' + (number / unit % 26) as u8);
        (0..others).for_each(|it| synthetic.range(letters(it), [2 * it + 1, 2 * it + 2]));
        synthetic.range("solve", [SECOND, 2 * SECOND]);
        if rank == 2 {
            synthetic.range("beyond the limit", [3 * SECOND, 5 * SECOND]);
        }
        synthetic.store(trace.path());
    }
    let ranges = &answers_with(trace.path(), &[])["sections"]["ranges"];
    assert_eq!(row(ranges, "solve")["count"], 3);
    assert_eq!(row(ranges, "(other names)")["count"], 12);
}
