//! The stored trace. `docs/trace-format.md` describes every byte.
//!
//! Each process has a trace file of checksummed chunks and, until it exits in order, a live file
//! that holds its rings. A chunk names the ring position that it reaches, and a ring reuses words
//! only after they are written. So a reader that joins the two has every record, once, however
//! the process ended.

mod catalog;
mod codec;
mod format;
mod instance;
mod read;
mod tally;
mod texts;
mod write;

pub use catalog::{Catalog, StoredGroup};
pub use codec::Gleanings;
pub use format::{Keep, Metadata, TRACE_EXTENSION, VERSION};
pub use instance::Instance;
pub use read::{
    Error, Event, Fate, Filter, Kernel, NameTest, Outcome, Process, RawCounts, Registers, Trace,
};
pub use tally::{Durations, Tally};
pub use texts::Texts;
pub use write::{LiveFile, Stem, TraceWriter};
