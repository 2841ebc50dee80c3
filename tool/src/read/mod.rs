//! The subcommands that read a stored trace, each in a file of its own.

pub mod diff;
pub mod export;
mod flags;
pub mod report;
pub mod status;
pub mod summary;

use crate::warn;
use rocprof_trace::Trace;
use std::path::Path;

/// Opens a trace, and first folds the live files of its dead processes, so that none is left behind.
pub fn open(path: &Path) -> Result<Trace, rocprof_trace::Error> {
    if !path.is_file() {
        rocprof_trace::fold_dead(path, None);
    }
    open_unchanged(path)
}

fn open_unchanged(path: &Path) -> Result<Trace, rocprof_trace::Error> {
    let trace = Trace::open(path)?;
    trace.skipped.iter().for_each(|error| warn(format_args!("warning: skipping {error}")));
    Ok(trace)
}
