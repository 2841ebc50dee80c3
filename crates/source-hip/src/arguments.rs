//! Describes the fields of a HIP call's record, and turns a record back into a call's parameters.
//!
//! A record has the result, then the parameters as the ABI's union lays them out, then the text ID
//! of a string parameter or the rest of a wide result. Without arguments it has only the first. If
//! the function's calls have stacks, the stack comes before all of these.

use crate::payload::{PARAMETER_WORDS, RESULT_WORDS};
use crate::signature::{self, Signature};
use rocprof_record::FieldType::{self, Float, Hex, Number, Signed};
use rocprof_record::{Field, HipFunction, Kind, Operation, Shape};
use rocprof_sdk_sys::{rocprofiler_hip_api_args_t, rocprofiler_hip_api_retval_t};

/// Returns the field type, the bits and the name suffixes of the parts of a parameter's type.
fn parts(type_name: &str) -> (FieldType, u8, &'static [&'static str]) {
    match type_name {
        "u8" => (Number, 8, &[""]),
        "u16" => (Number, 16, &[""]),
        "u32" | "ChannelFormat" => (Number, 32, &[""]),
        "i32" => (Signed, 32, &[""]),
        "u64" => (Number, 64, &[""]),
        "f32" => (Float, 32, &[""]),
        "Void" => (Number, 64, &[]),
        "Location" => (Signed, 32, &[".type", ".id"]),
        "Dim3" => (Number, 32, &[".x", ".y", ".z"]),
        "Extent" => (Number, 64, &[".width", ".height", ".depth"]),
        "PitchedPointer" => (Hex, 64, &[".ptr", ".pitch", ".xsize", ".ysize"]),
        "IpcHandle" => (Hex, 64, &[".0", ".1", ".2", ".3", ".4", ".5", ".6", ".7"]),
        _ => (Hex, 64, &[""]),
    }
}

/// Returns the description of a function's records, which the trace stores.
pub(crate) fn describe(function: HipFunction) -> Operation {
    let signature = Signature::of(function);
    let stack =
        || Field { name: "stack".into(), r#type: FieldType::Stack, arg: 0, shift: 0, bits: 64 };
    let mut fields = Vec::from_iter(signature.has_stack().then(stack));
    let first = fields.len() as u8;
    let mut add = |name: &str, type_name, byte: usize| {
        let (r#type, bits, suffixes) = parts(type_name);
        for (suffix, bit) in suffixes.iter().zip((8 * byte..).step_by(bits.into())) {
            let (arg, shift) = (first + (bit / 64) as u8, (bit % 64) as u8);
            let name = format!("{}{suffix}", name.trim_start_matches("r#")).into();
            fields.push(match type_name {
                "Text" => Field {
                    name,
                    r#type: FieldType::Text,
                    arg: first + 1 + signature.words,
                    shift,
                    bits,
                },
                _ => Field { name, r#type, arg, shift, bits },
            });
        }
    };
    let (result, parameters) = signature::declaration(function);
    add("result", result, 0);
    parameters.for_each(|(name, type_name, offset)| add(name, type_name, 8 + offset));
    let (op, name) = (function.op(), function.name().into());
    Operation { op, name, kind: Kind::Hip, shape: Shape::Span, variants: Vec::new(), fields }
}

/// Returns the parameters and the result in a record of `function`, as the plugin ABI's unions.
pub fn recorded_call(
    function: HipFunction,
    args: &[u64],
) -> (rocprofiler_hip_api_args_t, rocprofiler_hip_api_retval_t) {
    let signature = Signature::of(function);
    let args = args.get(signature.has_stack().into()..).unwrap_or_default();
    let (words, arg) =
        (usize::from(signature.words), |index| args.get(index).copied().unwrap_or(0));
    let parameters: [u64; PARAMETER_WORDS] =
        std::array::from_fn(|index| if index < words { arg(1 + index) } else { 0 });
    let result: [u64; RESULT_WORDS] = std::array::from_fn(|index| match index {
        0 => arg(0),
        _ if signature.has_wide_result => arg(words + index),
        _ => 0,
    });
    // SAFETY: both are unions of plain data.
    unsafe {
        (
            std::mem::transmute::<[u64; PARAMETER_WORDS], rocprofiler_hip_api_args_t>(parameters),
            std::mem::transmute::<[u64; RESULT_WORDS], rocprofiler_hip_api_retval_t>(result),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_record::layout::MAX_STORED_ARGS;

    #[test]
    fn the_fields_of_each_function_are_apart_and_fit_a_record() {
        for operation in HipFunction::ALL.iter().map(|&function| describe(function)) {
            let mut used = [0u64; MAX_STORED_ARGS];
            for field in &operation.fields {
                assert!(field.shift + field.bits <= 64, "{}: {field:?}", operation.name);
                let bits = u64::MAX >> (64 - field.bits) << field.shift;
                assert_eq!(used[usize::from(field.arg)] & bits, 0, "{}: {field:?}", operation.name);
                used[usize::from(field.arg)] |= bits;
                assert_eq!(operation.field(&field.name), Some(field), "{}", operation.name);
            }
        }
    }
}
