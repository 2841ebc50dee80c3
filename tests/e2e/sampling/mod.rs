//! `rocprof-rs --sample`, against the clocks and the stacks that the programs read themselves.

mod answers;
mod faults;
mod processes;
mod stacks;
mod views;

use crate::answers::answers_with;
use crate::formats::readers::{list, number};
use crate::harness::*;
use crate::launch::launch;
use serde_json::Value;

const MILLISECOND: u64 = 1_000_000;

/// This rate gives a short test enough samples. It is out of step with the scheduler's time slices,
/// so that two threads which share a core each get their part.
const RATE: u64 = 637;

/// Returns a job that samples a command.
fn sampled(command: &str) -> Job {
    launch(&format!("--sample={RATE} -d trace -f none -- {command}"))
}

fn answers_of(run: &Run) -> Value {
    answers_with(&run.path("trace"), &["--top", "100"])
}

/// Returns the time of the rows in which a function is the innermost, or the caller of a library's.
fn time_in(rows: &Value, function: &str) -> u64 {
    let is_in = |row: &&Value| row["function"] == function || row["caller"] == function;
    list(rows).iter().filter(is_in).map(|row| number(&row["time_ns"])).sum()
}

/// Requires a time to be within a quarter of the truth.
#[track_caller]
fn assert_near(found: u64, truth: u64) {
    assert!(found.abs_diff(truth) <= truth / 4, "{found} is not {truth}");
}

/// Requires the samples to show that much CPU time in a function.
#[track_caller]
fn assert_ran(answers: &Value, function: &str, milliseconds: u64) {
    let rows = &answers["samples"]["functions"]["rows"];
    assert_near(time_in(rows, function), milliseconds * MILLISECOND);
}
