//! Traces MPI calls, for any MPI that has the ABI of Open MPI, of MPICH or of the MPI 5 standard.
//!
//! The library exports no MPI name. When an MPI library is loaded, we wrap its own `MPI_` and
//! `PMPI_` symbols, which also covers the Fortran bindings and anything that calls `dlsym`. Only a
//! thread's outermost call is recorded. Another PMPI tool comes before us, and we see the calls
//! that it passes on.
//!
//! These functions take only integers and pointers, so one wrapper that forwards 64-bit words
//! serves every ABI. We never communicate, since other ranks may be untraced. And we ask MPI only
//! about handles that it has just given out, since a bad one would run the program's error handler.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `abi`: the constants by which the implementations differ.
//! 2. `queries`: the questions that we ask of MPI.
//! 3. `definitions`: facts that the trace must have once it begins.
//! 4. `handles`: maps from MPI's handles, and counters that threads may share.
//! 5. `args`: a record's arguments.
//! 6. `datatypes`: the size and name of each datatype.
//! 7. `communicators`: the identity of each communicator, and its sequence numbers.
//! 8. `requests`: what each unfinished request is for.
//! 9. `call`: a call of the program's, and passing it on.
//! 10. `status`: what a receive has received.
//! 11. `record`: opening and closing a call's record.
//! 12. `polling`: merging the calls of a polling loop.
//! 13. `outermost`: telling a thread's outermost call from those inside it.
//! 14. `transfers`: sends, receives, probes, one-sided calls and file I/O.
//! 15. `collectives`: collective operations.
//! 16. `completions`: starts, waits and tests.
//! 17. `lifetimes`: the calls that make and free handles.
//! 18. `wrappers`: the table of wrappers.
//! 19. `attach`: recognizing an MPI library, and wrapping it.

#![deny(missing_docs)]

mod abi;
mod args;
mod attach;
mod call;
mod collectives;
mod communicators;
mod completions;
mod datatypes;
mod definitions;
mod handles;
mod lifetimes;
mod outermost;
mod polling;
mod queries;
mod record;
mod requests;
mod status;
mod transfers;
mod wrappers;

pub use attach::{attach, is_runtime, libraries};

use rocprof_core::{Polled, Source, Thread};

/// The source of MPI's records.
pub struct Mpi;

impl Source for Mpi {
    fn describe(&self, thread: &mut Thread) {
        attach::describe(thread);
        definitions::write_waiting(thread);
    }

    fn poll(&self) -> Polled {
        Polled { in_flight: polling::withdraw_abandoned(), ..Polled::default() }
    }

    fn thread_exits(&self) {
        polling::thread_exits();
    }

    fn forked(&self) {
        record::forked();
        polling::forked();
    }
}
