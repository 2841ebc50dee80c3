//! The promises of `docs/reliability.md`.

mod accounting;
mod endings;
mod footprint;
mod hostile;
mod long_runs;
mod memcheck;
mod privacy;
mod reader;
mod status;
mod storage;
pub mod torture;
