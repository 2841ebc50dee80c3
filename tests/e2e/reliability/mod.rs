//! The promises of `docs/reliability.md`.

mod ledger;
mod long_runs;
mod memcheck;
mod privacy;
mod reader;
mod status;
mod torture;
