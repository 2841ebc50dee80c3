//! A wrapper for each HIP function, which passes the call on, or takes the fast or the general
//! path.

use crate::payload::Payload;
use crate::role::Role;
use crate::signature::types::*;
use crate::signature::{CopyParameters, Signature, parameters};
use crate::{copies, dispatch, fast_path, record, streams};
use rocprof_core::Callee;
use rocprof_os::address_of;
use rocprof_record::{HipFunction, hip_functions};
use rocprof_stacks::CallStack;
use std::mem::{MaybeUninit, offset_of};
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};

const COUNT: usize = HipFunction::ALL.len();

/// What each wrapper calls: another tool's function or the runtime's.
pub(crate) static WRAPPED: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; _];

macro_rules! wrappers {
    ($($table:ident $name:ident($($parameter:ident: $type:ident),*) -> $result:ident;)*) => {
        #[allow(non_snake_case, improper_ctypes_definitions)]
        mod wrapper {
            use super::*;
            $(
                pub(super) unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
                    const FUNCTION: HipFunction = HipFunction::$name;
                    type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;

                    #[inline(always)]
                    fn wrapped() -> Function {
                        // SAFETY: it is set, from this function's slot, before the wrapper goes in.
                        unsafe { std::mem::transmute(WRAPPED[FUNCTION as usize].load(Acquire)) }
                    }

                    #[inline(always)]
                    #[allow(clippy::too_many_arguments)]
                    unsafe fn fill(payload: *mut Payload, $($parameter: $type),*) {
                        // SAFETY: the caller's payload has room for them.
                        unsafe {
                            let _parameters = Payload::parameters::<parameters::$name>(payload);
                            $((&raw mut (*_parameters).$parameter).write($parameter);)*
                        }
                    }

                    #[inline(never)]
                    unsafe extern "C-unwind" fn traced($($parameter: $type),*) -> $result {
                        let mut payload = MaybeUninit::uninit();
                        let mut result = MaybeUninit::uninit();
                        let (payload, place) = (payload.as_mut_ptr(), &mut result);
                        // SAFETY: the program's own call, passed on. Its arguments and its result
                        // are copies that no client can reach.
                        unsafe {
                            fill(payload, $($parameter),*);
                            dispatch::trace(FUNCTION, payload, Callee::new(&mut move || {
                                Payload::set_result(payload, *place.write(wrapped()($($parameter),*)))
                            }));
                            result.assume_init()
                        }
                    }

                    #[inline(never)]
                    unsafe extern "C-unwind" fn wanted($($parameter: $type),*) -> $result {
                        const SIGNATURE: &Signature = Signature::of(FUNCTION);
                        const COPY: Option<CopyParameters> = CopyParameters::of(
                            FUNCTION,
                            &[$((stringify!($parameter), offset_of!(parameters::$name, $parameter))),*],
                        );
                        let mut payload = MaybeUninit::uninit();
                        let payload = payload.as_mut_ptr();
                        let stack = if const { SIGNATURE.has_stack() } {
                            Some(CallStack::enter(SIGNATURE.stack_use.contexts(FUNCTION)))
                        } else {
                            None
                        };
                        let stack = stack.as_ref().map(CallStack::id);
                        // SAFETY: the program's own call, passed on. The payload is filled before
                        // it is read.
                        unsafe {
                            let fill = || fill(payload, $($parameter),*);
                            let _copy = COPY.and_then(|parameters| {
                                fill();
                                copies::begin(parameters, payload)
                            });
                            let Some(contexts) = fast_path::contexts(FUNCTION) else {
                                return traced($($parameter),*);
                            };
                            let stream = SIGNATURE.stream.filter(|_| SIGNATURE.role == Role::UsesStream);
                            let _site = stream.map(|word| {
                                fill();
                                streams::enter_stream(Payload::word(payload, word))
                            });
                            let call = record::begin(FUNCTION, contexts, stack);
                            let result = wrapped()($($parameter),*);
                            if let Some(call) = call {
                                Payload::set_result(payload, result);
                                fast_path::end::<{ SIGNATURE.recorded_words() }>(call, FUNCTION, contexts, (payload, stack), fill);
                            }
                            result
                        }
                    }

                    let is_wanted = dispatch::is_wanted(FUNCTION, const { Signature::of(FUNCTION).role });
                    let next = if is_wanted { wanted } else { wrapped() };
                    // SAFETY: the program's own call, passed on.
                    unsafe { next($($parameter),*) }
                }
            )*
        }

        pub(crate) fn wrapper_of(function: HipFunction) -> usize {
            match function {
                $(HipFunction::$name => address_of!(wrapper::$name),)*
            }
            .expose_provenance()
        }
    };
}

hip_functions!(wrappers);
