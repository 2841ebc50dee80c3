//! The formats of rocprofv3, in the layouts of ROCm 7.0.

mod agents;
mod code;
mod counters;
pub mod csv;
mod host;
pub mod json;
mod metadata;
mod names;
mod records;
pub mod rocpd;
pub mod table;

pub(crate) use agents::{Agent, Agents};
pub use host::Host;
pub(crate) use names::{SdkName, row_name};
