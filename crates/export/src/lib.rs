//! Converts stored traces to other tools' formats. Events stream through, so memory does not grow
//! with their number.
//!
//! Each public module is a format. Its `write` takes an [`Export`], which reads the processes and
//! passes each event on as an entry, with its name and its arguments resolved.

pub mod chrome;
pub mod counter_table;
pub mod dataset;
pub mod folded;
pub mod legacy;
pub mod omnitrace;
pub mod parquet;
pub mod perfetto;
pub mod rocprofv3;
mod syntax;
mod walk;

pub use walk::{Export, ExportOptions};

use std::fs::File;
use std::io;

/// The reason why an export failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] rocprof_trace::Error),
    #[error(transparent)]
    Write(#[from] io::Error),
    #[error("the trace has no hardware counters, and this format has nothing else; run with --pmc")]
    NoCounters,
}

/// Creates one of a format's files, given the suffix of its name.
pub type Create<'a> = &'a mut dyn FnMut(&str) -> io::Result<File>;

/// Output is written in blocks of this size. Larger ones are no faster.
const FLUSH_BYTES: usize = 1 << 17;
