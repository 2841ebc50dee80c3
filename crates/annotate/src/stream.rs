//! Names HIP streams, and the GPU work that a marker can wait for.

use std::ffi::c_void;

/// A `hipStream_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Stream(usize);

impl Stream {
    /// The null stream of the current device.
    pub const NULL: Self = Self(0);

    /// Wraps a `hipStream_t`.
    ///
    /// # Safety
    /// `stream` must be a stream of the loaded HIP runtime. It must not be destroyed while this
    /// value, or a range or interval that was given it, is in use.
    pub unsafe fn from_raw(stream: *mut c_void) -> Self {
        Self(stream.expose_provenance())
    }
}

/// The GPU work that a marker waits for. A marker that is not being recorded does not wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Nothing,
    Stream(Stream),
    /// All work on the current device.
    Device,
}

impl Wait {
    /// Returns the `rocprof_rs_sync_t` and the stream for the C functions.
    pub(crate) fn raw(self) -> (i32, Stream) {
        match self {
            Self::Nothing => (0, Stream::NULL),
            Self::Stream(stream) => (1, stream),
            Self::Device => (2, Stream::NULL),
        }
    }
}
