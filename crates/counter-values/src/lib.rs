//! What the hardware counters of a stored trace come to, for the summary and the exports alike.
//!
//! [`Counters`] knows what each process counted, which processes are passes of one run, and the
//! metrics that were added since. A [`Reader`] then gives each dispatch its values as it goes by.

mod added;
mod counters;
mod figure;
mod passes;
mod reader;
mod spool;

pub use counters::{About, Counters};
pub use figure::Figure;
pub use reader::{Join, Reader, Reading, Source, Value};
pub use rocprof_counters::{ByZero, Definitions, Dimension};
