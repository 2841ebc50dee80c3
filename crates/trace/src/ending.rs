//! Encodes how a process ended, if it did not close its trace from `exit`.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// Says what is known of the end of such a process. Its encoding is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The process is gone, and nothing saw how it ended.
    Unobserved,
    /// The process called `exit`, and then a fault kept the trace from being closed.
    Exit,
    /// The process exited with this status and ran no exit handlers, as `_exit` and Go programs do.
    ImmediateExit(u8),
    /// This signal ended the process.
    Signal(u8),
    /// The trace is a snapshot, and its process had not ended.
    NotYet,
}

impl Ending {
    pub fn to_word(self) -> u64 {
        match self {
            Self::Unobserved => 0,
            Self::Exit => 1,
            Self::ImmediateExit(status) => 2 | u64::from(status) << 8,
            Self::Signal(signal) => 3 | u64::from(signal) << 8,
            Self::NotYet => 4,
        }
    }

    pub fn from_word(word: u64) -> Self {
        match (word as u8, (word >> 8) as u8) {
            (1, _) => Self::Exit,
            (2, status) => Self::ImmediateExit(status),
            (3, signal) => Self::Signal(signal),
            (4, _) => Self::NotYet,
            _ => Self::Unobserved,
        }
    }

    /// Adds what the process's parent learnt from `wait`.
    pub(crate) fn with_status(self, status: ExitStatus) -> Self {
        match (self, status.code(), status.signal()) {
            (Self::Unobserved, Some(code), _) => Self::ImmediateExit(code as u8),
            (_, _, Some(signal)) => Self::Signal(signal as u8),
            _ => self,
        }
    }
}
