//! What a callback is given.

use crate::abi::*;
use crate::status::text;
use std::ffi::{CStr, c_char, c_int, c_void};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Of a moment.
    Only,
    Enter,
    Exit,
}

/// One phase of an operation. It lasts for the callback.
pub struct Call(pub(crate) rocprofiler_callback_tracing_record_t);

pub struct KernelSymbol<'a> {
    pub id: u64,
    /// Mangled, as in the code object, less its `.kd`.
    pub name: &'a str,
}

impl Call {
    pub fn phase(&self) -> Phase {
        match self.0.phase {
            ROCPROFILER_CALLBACK_PHASE_ENTER => Phase::Enter,
            ROCPROFILER_CALLBACK_PHASE_EXIT => Phase::Exit,
            _ => Phase::Only,
        }
    }

    pub fn name(&self) -> &'static str {
        let (mut name, no_length) = (std::ptr::null(), std::ptr::null_mut());
        // SAFETY: it gives a text that lasts for good, or leaves null.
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

    pub fn thread(&self) -> u64 {
        self.0.thread_id
    }

    pub fn correlation_id(&self) -> u64 {
        self.0.correlation_id.internal
    }

    /// Each argument's name, and its value as text. Only calls and OpenMP events have any.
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
