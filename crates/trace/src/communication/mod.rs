//! Reads what a process's MPI and RCCL records say about its collectives, sends and receives.

mod fields;
mod progress;
mod rows;

pub use progress::{CommunicationProgress, Entered, ProgressTracker};
pub use rows::{Communication, CommunicationReader};
