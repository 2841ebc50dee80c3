//! The subcommands that check this machine: `doctor` starts each runtime, and `selftest` uses the
//! GPUs.
//!
//! A runtime is only ever started in a child, so one that crashes or hangs is just a finding.

pub mod doctor;
mod finding;
mod loaded;
mod machine;
pub mod probe;
mod program;
mod runtimes;
pub mod selftest;
mod trial;

pub use machine::can_open_driver;

use finding::{Finding, Level};
