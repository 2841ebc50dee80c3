//! The lines of the user's own code from which GPU work was launched and calls were made.

use super::{OperatorTime, Top};
use serde::Serialize;

/// Sums what the stacks of a run's records say.
#[derive(Serialize)]
pub struct SourceLines {
    /// The time of all the kernels and copies that the trace has as events.
    pub gpu_ns: u64,
    /// That time by the line that launched the work.
    pub gpu: Top<SourceLine>,
    /// The part of that time that a framework's operators launched, by operator.
    pub operators: Top<OperatorTime>,
    /// The host's time in the calls that have a stack, by their line and their name.
    pub calls: Top<SourceLine>,
}

/// Sums the records that came from one line.
#[derive(Serialize)]
pub struct SourceLine {
    /// The line and the function as the summary shows them, or why they are not known.
    pub place: String,
    pub function: Option<String>,
    /// The path of the source file.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub count: u64,
    pub total_ns: u64,
    /// The name of the call, or of the kernel or the copy that took most of the time.
    pub name: String,
    /// The number of further names that the line has.
    pub other_names: usize,
}
