//! The summary, the report and the diff, against the simulator's log and what programs measured.

mod budget;
mod budget_arithmetic;
mod communication;
pub mod cores;
mod diff;
mod gpu;
mod input;
mod kernels;
mod launches;
mod lines;
mod memory;
mod openmp;
mod placement;
mod ranks;
mod report;
mod synthetic;

use crate::formats::readers::{list, number};
use crate::harness::*;
use serde_json::Value;
use std::path::Path;

/// Names that would break out of JSON, HTML, a terminal's line or a spreadsheet's cell.
const HOSTILE_NAMES: [&str; 6] = [
    "</script><script>document.title='broken'</script>",
    "\"><img src=x onerror=\"document.title='broken'\">",
    "</title></style></svg><!--",
    "=SUM(A1,\"b\") &amp; \\",
    "two\nlines\u{1b}[2J",
    "ünï 😀",
];

#[track_caller]
pub fn answers_with(trace: &Path, flags: &[&str]) -> Value {
    let mut command = std::process::Command::new(executable());
    let (status, stdout, stderr) =
        execute(command.args(["summary", "--json"]).arg(trace).args(flags));
    assert!(status.success(), "{stderr}");
    serde_json::from_str(&stdout).unwrap()
}

#[track_caller]
fn answers_of(run: &Run) -> Value {
    answers_with(&run.path("trace"), &[])
}

/// Returns the one row of a listing whose name has that ending.
#[track_caller]
fn row<'a>(listing: &'a Value, ending: &str) -> &'a Value {
    let has_name = |row: &&Value| row["name"].as_str().unwrap().ends_with(ending);
    match list(&listing["rows"]).iter().filter(has_name).collect::<Vec<_>>()[..] {
        [only] => only,
        _ => panic!("not one {ending:?} in {listing:#}"),
    }
}

#[track_caller]
fn assert_within(tolerance: u64, found: &Value, truth: u64) {
    assert!(number(found).abs_diff(truth) <= tolerance, "{found} is not {truth}");
}

/// Checks a row's count, total and quantiles against the durations that it summarizes.
#[track_caller]
fn assert_times(row: &Value, mut durations: Vec<u64>, tolerance_of_each: u64) {
    durations.sort_unstable();
    let (count, total) = (durations.len() as u64, durations.iter().sum::<u64>());
    assert_eq!(row["count"], count);
    assert_within(count * tolerance_of_each, &row["total_ns"], total);
    assert_within(tolerance_of_each, &row["mean_ns"], total / count);
    assert_within(tolerance_of_each, &row["min_ns"], durations[0]);
    for (key, percent) in [("median_ns", 50), ("p99_ns", 99), ("max_ns", 100)] {
        let truth = durations[(durations.len() * percent).div_ceil(100) - 1];
        assert_within(tolerance_of_each + truth / 127, &row[key], truth);
    }
}

fn topics(answers: &Value) -> Vec<&str> {
    list(&answers["findings"]).iter().map(|finding| finding["topic"].as_str().unwrap()).collect()
}

fn with_hostile_names(sleeper: &str) -> Job {
    let ranges = HOSTILE_NAMES.into_iter().flat_map(|name| [name, "20"]);
    Job::of(&[sleeper].into_iter().chain(ranges).collect::<Vec<_>>())
}

/// Runs a shell's lines, in which `$0` is the program `roctx_sleeps`.
fn sleeping(lines: &str) -> Run {
    let preload = format!("export LD_PRELOAD={}", library().display());
    let program = built("roctx_sleeps");
    Job::of(&["/bin/sh", "-c", &format!("{preload}\n{lines}"), program.to_str().unwrap()])
        .untraced()
        .run()
}
