//! The time in MPI and RCCL, the late rank, and the cause of a hang.

mod arithmetic;
mod hangs;
mod planted;
mod real_mpi;
mod real_rccl;

use super::budget::{cause, finding, part};
use super::*;

const MS: u64 = 1_000_000;

#[track_caller]
fn status_of(trace: &Path) -> String {
    let (status, stdout, stderr) = tool(&[&"status", &trace]);
    assert!(status.success(), "{stderr}");
    stdout
}

/// Returns the lines of `status` that name a cause, without that word.
fn causes_in(status: &str) -> Vec<&str> {
    status.lines().filter_map(|line| line.strip_prefix("cause: ")).collect()
}
