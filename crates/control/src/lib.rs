//! How the command starts and stops the recording of a running process, with no signal, no `ptrace`
//! and no thread that waits for it.
//!
//! Each traced process has a [`Mailbox`] in a sealed `memfd`, which the command opens through
//! `/proc`. Nobody can shrink such a file, so a load from it cannot fault, and it goes with its
//! process. A process on standby also shares the table that its wrappers consult for each call. The
//! command sets the tracer's bit there, so the next call reads the mailbox.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `request`: what the command can ask for.
//! 2. `memory`: the layout of the shared memory.
//! 3. `standing`: the request that a job's later processes obey.
//! 4. `sharing`: the process's side.
//! 5. `target`: the command's side, for one process.
//! 6. `job`: the command's side, for a job.

#![deny(missing_docs)]

mod job;
mod memory;
mod request;
mod sharing;
mod standing;
mod target;

pub use job::{Error, RunningJob, Scope, Started, Stopped};
pub use memory::{Mailbox, Memory, Outcome, State};
pub use request::{Capture, Filters, Identity, OpSet, Request, Standby};
pub use standing::remove_stale_requests;
pub use target::Target;
