//! The values that a callback receives.

use crate::abi::*;
use crate::status::text;
use std::ffi::{CStr, c_char, c_int, c_void};

/// The point in an operation at which a callback runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The only callback of an event that has no duration.
    Only,
    Enter,
    Exit,
}

/// One phase of an operation. It lasts for the callback.
pub struct Call(pub(crate) rocprofiler_callback_tracing_record_t);

/// A kernel that has been loaded.
pub struct KernelSymbol<'a> {
    pub id: u64,
    /// The mangled name, as in the code object but without its `.kd`.
    pub name: &'a str,
}

impl Call {
    /// Returns which of the operation's callbacks this is.
    pub fn phase(&self) -> Phase {
        match self.0.phase {
            ROCPROFILER_CALLBACK_PHASE_ENTER => Phase::Enter,
            ROCPROFILER_CALLBACK_PHASE_EXIT => Phase::Exit,
            _ => Phase::Only,
        }
    }

    /// Returns the operation's name.
    pub fn name(&self) -> &'static str {
        let (mut name, no_length) = (std::ptr::null(), std::ptr::null_mut());
        // SAFETY: the function writes a string that is never freed, or leaves the pointer null.
        unsafe {
            rocprofiler_query_callback_tracing_kind_operation_name(
                self.0.kind,
                self.0.operation,
                &mut name,
                no_length,
            );
            text(name)
        }
    }

    /// Returns the ID of the thread that the operation belongs to.
    pub fn thread(&self) -> u64 {
        self.0.thread_id
    }

    /// Returns the ID that the operation shares with the GPU work that it starts.
    pub fn correlation_id(&self) -> u64 {
        self.0.correlation_id.internal
    }

    /// Returns each argument's name, with its value as text. Only calls and OpenMP events have any.
    pub fn arguments(&self) -> Vec<(String, String)> {
        unsafe extern "C" fn add(
            _kind: u32,
            _operation: i32,
            _index: u32,
            _address: *const c_void,
            _indirections: i32,
            _c_type: *const c_char,
            name: *const c_char,
            value: *const c_char,
            _dereferences: i32,
            list: *mut c_void,
        ) -> c_int {
            // SAFETY: the runtime passes C strings, and the list below.
            unsafe {
                let [name, value] =
                    [name, value].map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
                (*list.cast::<Vec<(String, String)>>()).push((name, value));
            }
            0
        }

        let mut list = Vec::new();
        // SAFETY: the record's payload lasts as long as `self`.
        unsafe {
            rocprofiler_iterate_callback_tracing_kind_operation_args(
                self.0,
                Some(add),
                1,
                (&raw mut list).cast(),
            )
        };
        list
    }
}
