//! The status that the timer's C functions return.

use crate::timer::hip;
use std::ffi::CStr;

/// A `rocprof_rs_status_t`: one of these constants, or a `hipError_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub(crate) i32);

impl Status {
    pub const OK: Self = Self(0);
    pub const INVALID_ARGUMENT: Self = Self(-1);
    pub const NO_HIP: Self = Self(-2);
    pub const CAPTURING: Self = Self(-3);
    pub const INTERNAL_ERROR: Self = Self(-4);

    pub(crate) fn into_result(self) -> Result<(), Self> {
        if self == Self::OK { Ok(()) } else { Err(self) }
    }

    pub fn text(self) -> &'static CStr {
        match self {
            Self::OK => c"success",
            Self::INVALID_ARGUMENT => c"an argument is null, unknown or out of range",
            Self::NO_HIP => c"no HIP runtime is loaded",
            Self::CAPTURING => c"a stream is being captured into a graph",
            Self::INTERNAL_ERROR => c"a fault in rocprof-rs",
            Self(1..) => hip::with(|hip| Ok(hip.error_name(self))).unwrap_or(c"a HIP call failed"),
            _ => c"unknown status",
        }
    }
}
