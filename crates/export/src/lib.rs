//! Stored traces in other tools' formats. Events stream through, so memory does not grow with them.

pub mod chrome;
mod tracks;

/// Reading the trace failed, or writing the output did.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] rocprof_trace::Error),
    #[error(transparent)]
    Write(#[from] std::io::Error),
}
