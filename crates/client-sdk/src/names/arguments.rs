//! Lists a call's arguments for a client, each with its name, its type and its value as text.

use super::{Argument, find, operation};
use crate::kinds::{Kind, Producer};
use crate::status::{INVALID_ARGUMENT, Status, require, run_exported};
use rocprof_os::copy_if_readable;
use rocprof_sdk_sys::*;
use std::ffi::{CStr, CString, c_char, c_void};

/// The offset of the arguments in a payload, which begins with its size.
const ARGUMENTS_OFFSET: usize = 8;

/// Reads through one of the program's pointers, which may be invalid or point at an empty list.
fn read_through(address: u64, bytes: usize) -> Option<[u8; 12]> {
    let mut value = [0; 12];
    copy_if_readable(address as usize, value.get_mut(..bytes)?).then_some(value)
}

/// Returns the bytes that a value of this shape takes, or zero if it cannot be shown.
fn size_of_shape(shape: &str) -> usize {
    match shape {
        "" => 0,
        "bool" => 1,
        "dim3" => 12,
        _ if shape.starts_with('=') => 4,
        _ => shape.get(1..).and_then(|bits| bits.parse().ok()).map_or(8, |bits: usize| bits / 8),
    }
}

/// Returns the name of an enumeration's value, or the number of one that has no name.
fn enumerator(enumeration: &'static str, value: u32) -> String {
    let entry = find(enumeration, value as i32);
    entry.map_or_else(|| value.to_string(), |entry| entry.name.to_string_lossy().into_owned())
}

/// Formats a value as AMD's SDK does. Returns the text, and how many pointers were followed.
///
/// # Safety
/// If the shape is `text`, the value is null or a C string.
unsafe fn show(shape: &'static str, value: [u8; 12], dereferences: i32) -> (Vec<u8>, i32) {
    let part =
        |index: usize| u32::from_le_bytes(std::array::from_fn(|byte| value[4 * index + byte]));
    let word = u64::from(part(0)) | u64::from(part(1)) << 32;
    let text = match shape {
        "" => "{...}".to_owned(),
        "bool" => (word != 0).to_string(),
        "handle" => format!("{{handle={word}}}"),
        "bare_handle" => format!("handle={word}"),
        "dim3" => format!("{{z={}, y={}, x={}}}", part(2), part(1), part(0)),
        "location" => {
            format!("{{type={}, id={}}}", enumerator("hipMemLocationType", part(0)), part(1) as i32)
        }
        _ if shape.starts_with('=') => enumerator(&shape[1..], part(0)),
        "f32" => f32::from_bits(part(0)).to_string(),
        "f64" => f64::from_bits(word).to_string(),
        _ if shape.starts_with('u') => word.to_string(),
        _ if shape.starts_with('i') => {
            let unused = 64 - 8 * size_of_shape(shape);
            ((word << unused) as i64 >> unused).to_string()
        }
        _ if word == 0 => "(null)".to_owned(),
        "text" => {
            // SAFETY: the caller's promise.
            let text = unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(word as usize)) };
            return (text.to_bytes().to_vec(), 1);
        }
        _ => {
            // Behind a pointer, a text is an output that may not have been written yet.
            let inner = Some(&shape[1..]).filter(|inner| !inner.is_empty() && dereferences > 0);
            let inner = inner.map(|inner| if inner == "text" { "*" } else { inner });
            if let Some((inner, value)) =
                inner.and_then(|inner| Some((inner, read_through(word, size_of_shape(inner))?)))
            {
                // SAFETY: the shape is not `text`.
                let (text, followed) = unsafe { show(inner, value, dereferences - 1) };
                return (text, followed + 1);
            }
            format!("{word:#x}")
        }
    };
    (text.into_bytes(), 0)
}

impl Argument {
    /// # Safety
    /// `place` holds this argument.
    unsafe fn show(&self, place: *const u8, dereferences: i32) -> (CString, i32) {
        let mut value = [0; 12];
        // SAFETY: the caller's promise.
        let (text, followed) = unsafe {
            place.copy_to_nonoverlapping(value.as_mut_ptr(), size_of_shape(self.shape));
            show(self.shape, value, dereferences)
        };
        (CString::new(text).unwrap_or_default(), followed)
    }

    fn indirections(&self) -> i32 {
        (self.shape.matches('*').count() + usize::from(self.shape.ends_with("text"))) as i32
    }
}

type Visit = unsafe extern "C" fn(
    u32,
    i32,
    u32,
    *const c_void,
    i32,
    *const c_char,
    *const c_char,
    *const c_char,
    i32,
    *mut c_void,
) -> i32;

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_iterate_callback_tracing_kind_operation_args(
    record: rocprofiler_callback_tracing_record_t,
    visit: Option<Visit>,
    dereferences: i32,
    data: *mut c_void,
) -> Status {
    run_exported(|| {
        let entry = operation(|kind| kind.callback, record.kind, record.operation)?;
        let producer = Kind::find(|kind| kind.callback, record.kind)?.producer;
        let has_arguments = matches!(
            producer,
            Producer::Calls(_) | Producer::Roctx(_) | Producer::Ranges | Producer::Ompt
        );
        require(has_arguments, ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED)?;
        let visit = visit.filter(|_| !record.payload.is_null()).ok_or(INVALID_ARGUMENT)?;
        for (index, argument) in (0..).zip(&entry.arguments) {
            // SAFETY: the payload is that of the record's operation, and the function the client's.
            let stop = unsafe {
                let place = record.payload.cast::<u8>().add(ARGUMENTS_OFFSET + argument.offset);
                let (text, followed) = argument.show(place, dereferences);
                let [c_type, name, text] =
                    [&argument.c_type, &argument.name, &text].map(|text| text.as_ptr());
                visit(
                    record.kind,
                    record.operation,
                    index,
                    place.cast(),
                    argument.indirections(),
                    c_type,
                    name,
                    text,
                    followed,
                    data,
                )
            };
            if stop != 0 {
                break;
            }
        }
        Ok(())
    })
}

/// Lists the arguments of a buffered record. Only those of the `_EXT` kinds have any.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_iterate_buffer_tracing_record_args(
    header: rocprofiler_record_header_t,
    visit: rocprofiler_buffer_tracing_operation_args_cb_t,
    data: *mut c_void,
) -> Status {
    run_exported(|| {
        // SAFETY: both views of that word are plain numbers.
        let label = unsafe { header.__bindgen_anon_1.__bindgen_anon_1 };
        let is_traced = label.category == ROCPROFILER_BUFFER_CATEGORY_TRACING;
        let kind = Kind::find(|kind| kind.buffer, label.kind).ok().filter(|_| is_traced);
        let has_arguments =
            kind.is_some_and(|kind| matches!(kind.producer, Producer::HipWithArguments(_)));
        require(has_arguments, ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED)?;
        let record = header.payload.cast::<rocprofiler_buffer_tracing_hip_api_ext_record_t>();
        // SAFETY: the payload is the record of its kind, or null.
        let (visit, record) = visit.zip(unsafe { record.as_ref() }).ok_or(INVALID_ARGUMENT)?;
        let entry = operation(|kind| kind.buffer, label.kind, record.operation)?;
        for (index, argument) in (0..).zip(&entry.arguments) {
            // SAFETY: the record is of that operation, and has a lasting copy of any text. Other
            // pointers are stale by now, and are not followed.
            let stop = unsafe {
                let place = (&raw const record.args).cast::<u8>().add(argument.offset);
                let (text, _) = argument.show(place, 0);
                let [c_type, name, text] =
                    [&argument.c_type, &argument.name, &text].map(|text| text.as_ptr());
                visit(
                    label.kind,
                    record.operation,
                    index,
                    place.cast(),
                    argument.indirections(),
                    c_type,
                    name,
                    text,
                    data,
                )
            };
            if stop != 0 {
                break;
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(shape: &'static str, word: u64, dereferences: i32) -> (String, i32) {
        let mut value = [0; 12];
        value[..8].copy_from_slice(&word.to_le_bytes());
        // SAFETY: the only text below is a C string.
        let (text, followed) = unsafe { show(shape, value, dereferences) };
        (String::from_utf8(text).unwrap(), followed)
    }

    #[test]
    fn an_enumerator_is_shown_by_name_if_it_has_one() {
        let text = |shape, word| shown(shape, word, 0).0;
        assert_eq!(text("=hipMemcpyKind", 1024), "DeviceToDeviceNoCU");
        assert_eq!(text("=hipMemcpyKind", 77), "77");
        assert_eq!(text("=hsa_access_permission_t", 3), "READ_WRITE");
        assert_eq!(text("=ompt_thread_t", 2), "worker");
        assert_eq!(text("location", 5 << 32 | 1), "{type=Device, id=5}");
    }

    #[test]
    fn pointers_are_followed_only_as_far_as_asked_and_only_if_they_are_good() {
        let number = -7i32;
        let pointer = (&raw const number).expose_provenance() as u64;
        let outer = (&raw const pointer).expose_provenance() as u64;
        assert_eq!(shown("**i32", outer, 2), ("-7".into(), 2));
        assert_eq!(shown("**i32", outer, 1), (format!("{pointer:#x}"), 1));
        assert_eq!(shown("*i32", 0, 1), ("(null)".into(), 0));
        assert_eq!(shown("*handle", 0x10, 1), ("0x10".into(), 0));
        assert_eq!(
            shown("text", c"a, b".as_ptr().expose_provenance() as u64, 0),
            ("a, b".into(), 1)
        );
    }
}
