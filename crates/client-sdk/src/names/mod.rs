//! Answers a client's queries for the names of kinds, operations and statuses.
//!
//! The SDK's table is turned into C strings at the first query, so a process that makes none pays
//! nothing.

mod arguments;

use crate::kinds::{Kind, Numbering, Operation};
use crate::known_ids::{BUFFER_KINDS, CALLBACK_KINDS, KnownIds};
use crate::status::{DESCRIPTIONS, INVALID_ARGUMENT, Result, Status, require, run_exported};
use rocprof_os::transparently;
use rocprof_sdk_sys::names::{self as sdk_names, Parameter};
use rocprof_sdk_sys::*;
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;

pub(crate) struct Entry {
    pub(crate) name: CString,
    arguments: Vec<Argument>,
}

struct Argument {
    name: CString,
    c_type: CString,
    offset: usize,
    shape: &'static str,
}

static ENTRIES: LazyLock<FxHashMap<(&str, i32), Entry>> = LazyLock::new(|| {
    let c_string = |text: &str| CString::new(text).unwrap_or_default();
    let argument = |Parameter { name, c_type, offset, shape }| Argument {
        name: c_string(name),
        c_type: c_string(c_type),
        offset,
        shape,
    };
    let entry = |value: sdk_names::Name| {
        let arguments = value.parameters().map(argument).collect();
        ((value.enumeration, value.number), Entry { name: c_string(value.name), arguments })
    };
    sdk_names::Name::all().map(entry).collect()
});

pub(crate) fn find(enumeration: &'static str, number: i32) -> Option<&'static Entry> {
    ENTRIES.get(&(enumeration, number))
}

fn pointer_to(enumeration: &'static str, number: u32) -> *const c_char {
    let entry = transparently(|| find(enumeration, number as i32)).flatten();
    entry.map_or(std::ptr::null(), |entry| entry.name.as_ptr())
}

type Name<'a> = Option<&'a mut *const c_char>;
type Length<'a> = Option<&'a mut u64>;

fn write_name(name: Name, length: Length, find: impl FnOnce() -> Result<&'static CStr>) -> Status {
    run_exported(|| {
        let text = find()?;
        if let Some(name) = name {
            *name = text.as_ptr();
        }
        if let Some(length) = length {
            *length = text.count_bytes() as u64;
        }
        Ok(())
    })
}

fn kind_name(enumeration: &'static str, kind: u32) -> Result<&'static CStr> {
    Ok(&find(enumeration, kind as i32).ok_or(ROCPROFILER_STATUS_ERROR_KIND_NOT_FOUND)?.name)
}

fn kind_with_operations(numbering: Numbering, kind: u32) -> Result<Kind> {
    require(kind != 0, INVALID_ARGUMENT)?;
    let kind = Kind::find(numbering, kind)?;
    require(!kind.sdk.operations.is_empty(), ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED)
        .map(|()| kind)
}

fn operation(numbering: Numbering, kind: u32, operation: Operation) -> Result<&'static Entry> {
    kind_with_operations(numbering, kind)?
        .name_of(operation)
        .ok_or(ROCPROFILER_STATUS_ERROR_OPERATION_NOT_FOUND)
}

/// Defines the four query functions that callback tracing and buffer tracing each have.
macro_rules! kind_queries {
    ($numbering:ident, $enumeration:literal, $limits:ident, $kind_name:ident, $operation_name:ident, $kinds:ident, $operations:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $kind_name(kind: u32, name: Name, length: Length) -> Status {
            write_name(name, length, || kind_name($enumeration, kind))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $operation_name(
            kind: u32,
            id: Operation,
            name: Name,
            length: Length,
        ) -> Status {
            write_name(name, length, || Ok(&operation(|kind| kind.$numbering, kind, id)?.name))
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $kinds(
            visit: Option<extern "C-unwind" fn(u32, *mut c_void) -> i32>,
            data: *mut c_void,
        ) -> Status {
            let Some(visit) = visit else { return INVALID_ARGUMENT };
            let count = transparently(|| KnownIds::of_code_at(visit as usize).kinds(&$limits));
            (0..count.unwrap_or(0)).all(|kind| visit(kind, data) == 0);
            ROCPROFILER_STATUS_SUCCESS
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $operations(
            kind: u32,
            visit: Option<extern "C-unwind" fn(u32, Operation, *mut c_void) -> i32>,
            data: *mut c_void,
        ) -> Status {
            match (kind_with_operations(|kind| kind.$numbering, kind), visit) {
                (Err(status), _) => status,
                (_, None) => INVALID_ARGUMENT,
                (Ok(found), Some(visit)) => {
                    let known = || KnownIds::of_code_at(visit as usize).operations(found.sdk);
                    let count = transparently(known).unwrap_or(0);
                    (0..count).all(|operation| visit(kind, operation, data) == 0);
                    ROCPROFILER_STATUS_SUCCESS
                }
            }
        }
    };
}

kind_queries!(
    callback,
    "callback_tracing_kind",
    CALLBACK_KINDS,
    rocprofiler_query_callback_tracing_kind_name,
    rocprofiler_query_callback_tracing_kind_operation_name,
    rocprofiler_iterate_callback_tracing_kinds,
    rocprofiler_iterate_callback_tracing_kind_operations
);

kind_queries!(
    buffer,
    "buffer_tracing_kind",
    BUFFER_KINDS,
    rocprofiler_query_buffer_tracing_kind_name,
    rocprofiler_query_buffer_tracing_kind_operation_name,
    rocprofiler_iterate_buffer_tracing_kinds,
    rocprofiler_iterate_buffer_tracing_kind_operations
);

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_external_correlation_id_request_kind_name(
    kind: u32,
    name: Name,
    length: Length,
) -> Status {
    write_name(name, length, || kind_name("external_correlation_id_request_kind", kind))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_intercept_table_name(
    table: u32,
    name: Name,
    length: Length,
) -> Status {
    /// The name of each table, by the position of its bit.
    const TABLES: [&CStr; 11] = [
        c"HSA",
        c"HIP (runtime)",
        c"HIP (compiler)",
        c"MARKER (ROCTx)",
        c"MARKER (ROCTx Control)",
        c"MARKER (ROCTx Name)",
        c"RCCL",
        c"rocDecode",
        c"rocJPEG",
        c"rocSHMEM",
        c"hipFILE",
    ];
    let found = TABLES.get(table.trailing_zeros() as usize).filter(|_| table.is_power_of_two());
    write_name(name, length, || found.copied().ok_or(ROCPROFILER_STATUS_ERROR_KIND_NOT_FOUND))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_status_name(status: Status) -> *const c_char {
    pointer_to("status", status)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_status_string(status: Status) -> *const c_char {
    DESCRIPTIONS.get(status as usize).map_or(std::ptr::null(), |meaning| meaning.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_pc_sampling_instruction_type_name(number: u32) -> *const c_char {
    pointer_to("pc_sampling_instruction_type", number)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_pc_sampling_instruction_not_issued_reason_name(
    number: u32,
) -> *const c_char {
    pointer_to("pc_sampling_instruction_not_issued_reason", number)
}
