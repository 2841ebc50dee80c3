//! The subcommands that read a stored trace, each in a file of its own.

pub mod diff;
pub mod export;
pub mod flags;
pub mod report;
pub mod runs;
pub mod snapshot;
pub mod status;
pub mod summary;

use crate::warn;
use rocprof_trace::Trace;

/// Prints the warning for a command that has no list of warnings in its output.
fn warn_of_missing_ranks(trace: &Trace) {
    trace.warning_of_missing_ranks().inspect(|warning| warn(format_args!("warning: {warning}")));
}
