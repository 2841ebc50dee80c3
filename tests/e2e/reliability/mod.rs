//! The promises of `docs/reliability.md`.

mod endings;
mod footprint;
mod hostile;
mod ledger;
mod long_runs;
mod memcheck;
mod privacy;
mod reader;
mod status;
mod storage;
pub mod torture;
