//! The version, the clock and the thread.

use crate::status::{Status, give};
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
    give(major, VERSION.major);
    give(minor, VERSION.minor);
    give(patch, VERSION.patch);
    ROCPROFILER_STATUS_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_version_triplet(
    version: Option<&mut rocprofiler_version_triplet_t>,
) -> Status {
    give(version, VERSION)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_timestamp(now: Option<&mut rocprofiler_timestamp_t>) -> Status {
    give(now, clock::boottime().0)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_thread_id(thread: Option<&mut rocprofiler_thread_id_t>) -> Status {
    give(thread, current_tid().0.into())
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_ompt_is_initialized(status: Option<&mut c_int>) -> Status {
    give(status, rocprof_source_ompt::progress()[0])
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_ompt_is_finalized(status: Option<&mut c_int>) -> Status {
    give(status, rocprof_source_ompt::progress()[1])
}
