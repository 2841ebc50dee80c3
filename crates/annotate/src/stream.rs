use std::ffi::c_void;

/// A `hipStream_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Stream(usize);

impl Stream {
    /// The null stream of the current device.
    pub const NULL: Self = Self(0);

    /// # Safety
    /// It is a stream of the loaded HIP runtime, and is not destroyed while this value, or a range
    /// or interval that was given it, is in use.
    pub unsafe fn from_raw(stream: *mut c_void) -> Self {
        Self(stream.expose_provenance())
    }
}

/// What a marker waits for, while it would be recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Nothing,
    Stream(Stream),
    /// The current device.
    Device,
}

impl Wait {
    /// A `rocprof_rs_sync_t`, and its stream.
    pub(crate) fn raw(self) -> (i32, Stream) {
        match self {
            Self::Nothing => (0, Stream::NULL),
            Self::Stream(stream) => (1, stream),
            Self::Device => (2, Stream::NULL),
        }
    }
}
