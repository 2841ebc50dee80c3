//! Has, for each HSA function, a wrapper that traces the call and a typed way to the real function.

use hsa_sys::*;
use rocprof_core::{Call, CallbackEvent, Callee, Event, SharedPayload, StackKind::Calls, Thread};
use rocprof_core::{has_callbacks, interest};
use rocprof_os::address_of;
use rocprof_record::{ContextSet, HsaFunction, Op, hsa_functions};
use rocprof_sdk_sys::rocprofiler_callback_tracing_hsa_api_data_t as Payload;
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire};

/// One of the runtime's tables of functions. They are in the order of the root table's pointers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HsaTable {
    CoreApi,
    AmdExt,
    FinalizerExt,
    ImageExt,
}

/// Where a function is in the newest layout of the tables.
#[derive(Clone, Copy)]
pub(crate) struct SlotPosition {
    pub(crate) table: HsaTable,
    pub(crate) slot: usize,
}

impl HsaTable {
    /// Returns the table's functions, in the order of their slots in the newest layout.
    pub fn functions(self) -> impl Iterator<Item = HsaFunction> {
        HsaFunction::ALL
            .iter()
            .copied()
            .filter(move |&function| SLOT_POSITIONS[function as usize].table == self)
    }
}

type Functions = [AtomicPtr<()>; HsaFunction::ALL.len()];

/// What each wrapper calls: our hook, another tool's function or the runtime's.
pub(crate) static WRAPPED: Functions = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
/// What was in each slot before we touched it.
pub(crate) static REAL: Functions = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

/// Makes a call for which plugins have callbacks. `A` has its parameters, as the ABI's union does.
#[inline(always)]
fn call_with_callbacks<A, R>(op: Op, args: A, mut call: impl FnMut() -> R) -> R {
    const { assert!(size_of::<A>() + 16 <= size_of::<Payload>() && size_of::<R>() <= 8) };
    let mut payload = MaybeUninit::<Payload>::uninit();
    let payload = payload.as_mut_ptr();
    let mut result = MaybeUninit::uninit();
    let place = &mut result;
    // SAFETY: both fit their places. The program gets a copy of the result that no client can
    // reach.
    unsafe {
        (&raw mut (*payload).args).cast::<A>().write(args);
        let mut make = move || {
            (&raw mut (*payload).retval).cast::<R>().copy_from(place.write(call()), 1);
        };
        make_with_callbacks(op, payload, Callee::new(&mut make));
        result.assume_init()
    }
}

/// Makes a call between its callbacks. All wrappers share this copy, which keeps the library small.
///
/// # Safety
/// The payload has the call's arguments, and the callee puts its result there.
#[inline(never)]
unsafe fn make_with_callbacks(op: Op, payload: *mut Payload, mut callee: Callee) {
    // SAFETY: these are the payload's own fields.
    unsafe {
        ((*payload).size, (*payload).retval.uint64_t_retval) = (size_of::<Payload>() as u64, 0)
    };
    let describe = move |_: &mut Thread, keeping| (Event::new(op, keeping, []), 0);
    // SAFETY: it is the payload of an HSA call, and outlives the callbacks.
    let shared = unsafe { SharedPayload::new(payload) };
    let Some(callbacks) = CallbackEvent::open(op, Calls, interest(op), (shared, None), describe)
    else {
        return callee.call();
    };
    Call::make_with_callbacks(op, shared, callee);
    callbacks.close::<0>(Calls, shared, |_| ());
}

macro_rules! functions {
    ($($table:ident $slot:literal $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// The type of each function.
        #[allow(non_camel_case_types)]
        pub(crate) mod signature {
            use super::*;
            $(pub(crate) type $name = unsafe extern "C-unwind" fn($($type),*) $(-> $result)?;)*
        }

        /// Calls to the runtime that go through none of our wrappers and hooks.
        ///
        /// # Safety
        /// The attached runtime must have the function, and the arguments must suit it.
        #[allow(dead_code, clippy::too_many_arguments)]
        pub(crate) mod real {
            use super::*;
            $(
                #[inline(always)]
                pub(crate) unsafe fn $name($($parameter: $type),*) $(-> $result)? {
                    let function = REAL[HsaFunction::$name as usize].load(Acquire);
                    // SAFETY: the caller's promise; the pointer came from this function's slot.
                    unsafe { std::mem::transmute::<*mut (), signature::$name>(function)($($parameter),*) }
                }
            )*
        }

        mod wrapper {
            use super::*;
            $(
                pub(super) unsafe extern "C-unwind" fn $name($($parameter: $type),*) $(-> $result)? {
                    #[inline(always)]
                    fn wrapped() -> signature::$name {
                        // SAFETY: it is set, from this function's slot, before the wrapper goes in.
                        unsafe { std::mem::transmute(WRAPPED[HsaFunction::$name as usize].load(Acquire)) }
                    }

                    const OP: Op = HsaFunction::$name.op();

                    #[inline(never)]
                    unsafe extern "C-unwind" fn with_callbacks($($parameter: $type),*) $(-> $result)? {
                        #[repr(C)]
                        struct Args {
                            $($parameter: $type),*
                        }

                        // SAFETY: the program's own call, passed on.
                        let call = move || unsafe { wrapped()($($parameter),*) };
                        call_with_callbacks(OP, Args { $($parameter),* }, call)
                    }

                    #[inline(never)]
                    unsafe extern "C-unwind" fn traced($($parameter: $type),*) $(-> $result)? {
                        let call = Call::begin(OP, interest(OP));
                        // SAFETY: the program's own call, passed on.
                        let result = unsafe { wrapped()($($parameter),*) };
                        call.map(Call::end);
                        result
                    }

                    let next = match interest(OP) {
                        ContextSet::NONE => wrapped(),
                        contexts if has_callbacks(OP, contexts) => with_callbacks,
                        _ => traced,
                    };
                    // SAFETY: the program's own call, passed on.
                    unsafe { next($($parameter),*) }
                }
            )*
        }

        pub(crate) fn wrapper_of(function: HsaFunction) -> *mut () {
            match function {
                $(HsaFunction::$name => address_of!(wrapper::$name),)*
            }
        }

        /// The position of each [`HsaFunction`].
        pub(crate) const SLOT_POSITIONS: &[SlotPosition] = &[$(SlotPosition { table: HsaTable::$table, slot: $slot },)*];
    };
}

hsa_functions!(functions);
