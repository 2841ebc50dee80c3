//! Turns the statuses of the C interface into Rust errors.

use crate::abi::*;
use std::ffi::{CStr, c_char};
use std::fmt;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// A status other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub rocprofiler_status_t);

pub(crate) fn check(status: rocprofiler_status_t) -> Result {
    if status == ROCPROFILER_STATUS_SUCCESS { Ok(()) } else { Err(Error(status)) }
}

/// Returns a C string as text, which is empty if it is null or not UTF-8.
///
/// # Safety
/// It is null, or a C string that lasts for `'a`.
pub(crate) unsafe fn text<'a>(text: *const c_char) -> &'a str {
    // SAFETY: the caller's promise.
    unsafe { text.as_ref().and_then(|_| CStr::from_ptr(text).to_str().ok()).unwrap_or_default() }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // SAFETY: the function takes any number, and its strings are never freed.
        let meaning = unsafe { text(rocprofiler_get_status_string(self.0)) };
        write!(formatter, "{meaning} (status {})", self.0)
    }
}

impl std::error::Error for Error {}
