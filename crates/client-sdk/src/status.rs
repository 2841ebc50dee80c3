//! Helpers with which exported functions check their arguments and return a status.

use rocprof_os::{stop_exceptions, transparently};
use rocprof_sdk_sys::*;
use std::ffi::CStr;

pub(crate) type Status = rocprofiler_status_t;
pub(crate) type Result<T = ()> = std::result::Result<T, Status>;

pub(crate) const INVALID_ARGUMENT: Status = ROCPROFILER_STATUS_ERROR_INVALID_ARGUMENT;

/// Runs the body of an exported function. It leaves `errno` alone, and neither a panic nor
/// an exception of a client's leaves it.
pub(crate) fn run_exported(body: impl FnOnce() -> Result) -> Status {
    transparently(|| stop_exceptions(body)).map_or(ROCPROFILER_STATUS_ERROR, |result| {
        result.err().unwrap_or(ROCPROFILER_STATUS_SUCCESS)
    })
}

/// Returns the error `otherwise` unless the condition holds.
pub(crate) fn require(holds: bool, otherwise: Status) -> Result {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Writes a value to a client's output parameter, and fails if that is null.
pub(crate) fn write_output<T>(output: Option<&mut T>, value: T) -> Status {
    let Some(output) = output else { return INVALID_ARGUMENT };
    *output = value;
    ROCPROFILER_STATUS_SUCCESS
}

/// Returns a client's array as a slice.
///
/// # Safety
/// `items` is null, or has `count` items that last for the call.
pub(crate) unsafe fn list<'a, T>(items: *const T, count: usize) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if items.is_null() || count > u32::MAX as usize => Err(INVALID_ARGUMENT),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(items, count) }),
    }
}

/// The description of each status, by its number.
pub(crate) const DESCRIPTIONS: [&CStr; ROCPROFILER_STATUS_LAST as usize] = [
    c"Success",
    c"An error with no more specific status",
    c"There is no such context",
    c"There is no such buffer",
    c"There is no such kind",
    c"The kind has no such operation",
    c"There is no such callback thread",
    c"There is no such agent",
    c"There is no such counter",
    c"The context has failed",
    c"The context is not set up for this",
    c"The context has not been started",
    c"The context conflicts with one that is active",
    c"A new context's handle must come in as zero",
    c"The buffer is being delivered",
    c"The context has that service already",
    c"This can be done only while a client is initialized",
    c"rocprof-rs does not implement this",
    c"The caller's structures are newer than the runtime's",
    c"An argument is null or out of range",
    c"The agent has no such metric",
    c"The client has been finalized",
    c"The HSA runtime is not loaded",
    c"The counter has no such dimension",
    c"The configuration has no such counter",
    c"A counter's expression cannot be parsed",
    c"A counter has no expression",
    c"A counter's hardware event has no coordinates",
    c"The kernel driver is too old for this",
    c"There is no room for another",
    c"There is no such counter configuration",
    c"A context cannot count both dispatches and a whole device",
    c"The agent has no counting context",
    c"The last sample is still being taken",
    c"The agent has no queue for counting",
    c"No hardware counter was asked for",
    c"The configuration is for another agent",
    c"The service is not available here",
    c"The hardware cannot count all of that at once",
    c"The agent's architecture is not supported",
    c"The process lacks the permission",
    c"rocprofiler-register is too old for this",
];
