//! Turns the raw counts of a stored trace into values for each kernel, for the summary and the
//! exports alike.
//!
//! [`Counters`] knows what each process counted, which processes are passes of one run, and the
//! metrics that were added since. A [`Reader`] then gives each dispatch its values as it goes by.

mod added;
mod counters;
mod passes;
mod reader;
mod spool;
mod stats;

pub use counters::{ColumnInfo, Counters};
pub use reader::{Join, Reader, Reading, Value, ValueOrigin};
pub use rocprof_counters::{ByZero, Definitions, Dimension, roofline, unit};
pub use stats::ValueStats;
