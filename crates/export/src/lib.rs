//! Stored traces in other tools' formats. Events stream through, so memory does not grow with them.
//!
//! Each public module is a format. It takes an [`Export`], which walks the processes and hands out each event as an
//! entry that knows its name and its arguments.

pub mod chrome;
pub mod counter_table;
pub mod legacy;
pub mod omnitrace;
pub mod parquet;
pub mod perfetto;
pub mod rocprofv3;
mod syntax;
mod walk;

pub use walk::{Export, Preferences};

use std::fs::File;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] rocprof_trace::Error),
    #[error(transparent)]
    Write(#[from] io::Error),
    #[error("the trace has no hardware counters, and this format has nothing else; run with --pmc")]
    NoCounters,
}

/// Makes one of a format's files, from the end of its name.
pub type Create<'a> = &'a mut dyn FnMut(&str) -> io::Result<File>;

/// Gathering more than this for one write gains nothing.
const FLUSH_BYTES: usize = 1 << 17;
