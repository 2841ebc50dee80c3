//! Follows the calls that copy or pin host memory, so that each copy can say if its memory is pinned.

use crate::payload::Payload;
use crate::record::record;
use crate::signature::CopyParameters;
use rocprof_core::Callee;
use rocprof_record::HipFunction;
use rocprof_source_hsa::{CopyCall, set_registered};

// The values of `hipMemcpyKind` that say where each pointer is.
const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_HOST: u32 = 2;
const DEVICE_TO_DEVICE: u32 = 3;

/// Begins a call that copies.
///
/// # Safety
/// The payload has the parameters of the function that `parameters` describes.
#[inline(always)]
pub(crate) unsafe fn begin(parameters: CopyParameters, payload: *mut Payload) -> Option<CopyCall> {
    // SAFETY: the caller's promise.
    let [source, destination, kind] = [parameters.source, parameters.destination, parameters.kind]
        .map(|index| Some(unsafe { Payload::word(payload, index?) }));
    // The kind follows a parameter of 64 bits, so it is the low half of its word.
    CopyCall::begin(match kind.map(|word| word as u32) {
        Some(HOST_TO_DEVICE) => [source, None],
        Some(DEVICE_TO_HOST) => [None, destination],
        Some(DEVICE_TO_DEVICE) => [None; 2],
        _ => [source, destination],
    })
}

/// Makes and records a call of `hipHostRegister` or `hipHostUnregister`.
///
/// # Safety
/// The payload has the call's parameters, and the callee puts its result there.
pub(crate) unsafe fn follow_registration(
    function: HipFunction,
    payload: *mut Payload,
    mut callee: Callee,
) {
    // SAFETY: the caller's promise. Both take the address first, and one then takes the size.
    unsafe {
        let address = Payload::word(payload, 0);
        let bytes = (function == HipFunction::hipHostRegister).then(|| Payload::word(payload, 1));
        let mut make = || {
            callee.call();
            if Payload::result_word(payload) == 0 {
                set_registered(address, bytes);
            }
        };
        record(function, payload, Callee::new(&mut make));
    }
}
