//! Answers a client's queries for the version, the time, its thread and the state of OMPT.

use crate::status::{Status, write_output};
use rocprof_core::{clock, current_tid};
use rocprof_sdk_sys::*;
use std::ffi::c_int;

const VERSION: rocprofiler_version_triplet_t = rocprofiler_version_triplet_t {
    major: ROCPROFILER_VERSION_MAJOR,
    minor: ROCPROFILER_VERSION_MINOR,
    patch: ROCPROFILER_VERSION_PATCH,
};

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_version(
    major: Option<&mut u32>,
    minor: Option<&mut u32>,
    patch: Option<&mut u32>,
) -> Status {
    write_output(major, VERSION.major);
    write_output(minor, VERSION.minor);
    write_output(patch, VERSION.patch);
    ROCPROFILER_STATUS_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_version_triplet(
    version: Option<&mut rocprofiler_version_triplet_t>,
) -> Status {
    write_output(version, VERSION)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_timestamp(now: Option<&mut rocprofiler_timestamp_t>) -> Status {
    write_output(now, clock::boottime().0)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_thread_id(thread: Option<&mut rocprofiler_thread_id_t>) -> Status {
    write_output(thread, current_tid().0.into())
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_ompt_is_initialized(status: Option<&mut c_int>) -> Status {
    write_output(status, rocprof_source_ompt::progress()[0])
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_ompt_is_finalized(status: Option<&mut c_int>) -> Status {
    write_output(status, rocprof_source_ompt::progress()[1])
}
