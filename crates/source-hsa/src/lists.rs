//! The runtime's iterators, which call back for each item, as lists.

use hsa_sys::{HSA_STATUS_SUCCESS, hsa_status_t};
use std::ffi::c_void;

/// A callback for the runtime's iterators, whose data is a `Vec<T>`.
pub(crate) unsafe extern "C" fn collect<T>(item: T, list: *mut c_void) -> hsa_status_t {
    // SAFETY: the caller of the iterator passed such a list.
    unsafe { (*list.cast::<Vec<T>>()).push(item) };
    HSA_STATUS_SUCCESS
}

/// Returns all the items that `iterate` passes to [`collect`].
pub(crate) fn collected<T>(iterate: impl FnOnce(*mut c_void) -> hsa_status_t) -> Vec<T> {
    let mut list = Vec::new();
    iterate((&raw mut list).cast());
    list
}
