//! For each HSA function: a wrapper that traces the call, and a typed way to the real one.

use crate::table::{Place, Table};
use hsa_sys::*;
use rocprof_abi::rocprofiler_callback_tracing_hsa_api_data_t as Payload;
use rocprof_core::{Event, Hearing, StackKind::Calls, Thread, clock, interest, is_attentive};
use rocprof_record::{ContextSet, HsaFunction, Op, hsa_functions};
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire};

type Functions = [AtomicPtr<()>; HsaFunction::ALL.len()];

/// What each wrapper calls: our hook, another tool's function or the runtime's.
pub(crate) static WRAPPED: Functions = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
/// What was in each slot before we touched it.
pub(crate) static REAL: Functions = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

/// Ends the call's record, even if a callback of the program's throws or the thread is cancelled.
struct Call {
    is_open: bool,
}

impl Call {
    #[inline(never)]
    fn begin(op: Op, contexts: ContextSet) -> Self {
        let slot = Thread::with(contexts, |thread, contexts| {
            if contexts.is_empty() {
                None
            } else {
                thread.begin(Calls, Event::new(op, contexts, []))
            }
        });
        Self { is_open: slot.flatten().is_some() }
    }

    #[inline(never)]
    fn end() {
        Thread::with_own(|thread| thread.end::<0>(Calls, clock::now()));
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_open {
            Self::end();
        }
    }
}

/// Makes a call that clients hear of. `A` has its parameters in order, as the ABI's union does.
#[inline(always)]
fn call_aloud<A, R>(op: Op, args: A, mut call: impl FnMut() -> R) -> R {
    const { assert!(size_of::<A>() + 16 <= size_of::<Payload>() && size_of::<R>() <= 8) };
    let mut payload = MaybeUninit::<Payload>::uninit();
    let payload = payload.as_mut_ptr();
    let mut result = MaybeUninit::uninit();
    let place = &mut result;
    // SAFETY: both fit their places. The program gets a copy of the result that no client can reach.
    unsafe {
        (&raw mut (*payload).args).cast::<A>().write(args);
        hear(op, payload, &mut move || {
            (&raw mut (*payload).retval).cast::<R>().copy_from(place.write(call()), 1);
        });
        result.assume_init()
    }
}

/// Shared by all functions, to keep the library small.
///
/// # Safety
/// The payload has the call's arguments, and `make` puts its result there.
#[inline(never)]
unsafe fn hear(op: Op, payload: *mut Payload, make: &mut dyn FnMut()) {
    /// Ends the call if it unwinds. It takes the hearing up again, which keeps that in registers.
    struct Unwinding(Op, *mut Payload);

    impl Drop for Unwinding {
        #[inline(always)]
        fn drop(&mut self) {
            #[cold]
            #[inline(never)]
            fn close(op: Op, payload: *mut Payload) {
                let hearing = Thread::with_own(|thread| Hearing::resume(op, thread, Calls).0);
                hearing.inspect(|hearing| hearing.close::<0>(Calls, payload, |_| ()));
            }

            close(self.0, self.1);
        }
    }

    // SAFETY: these are the payload's own fields.
    unsafe {
        ((*payload).size, (*payload).retval.uint64_t_retval) = (size_of::<Payload>() as u64, 0)
    };
    let describe = move |_: &mut Thread, keeping| (Event::new(op, keeping, []), 0);
    let Some(hearing) = Hearing::open(op, Calls, interest(op), (payload, None), describe) else {
        return make();
    };
    let unwinding = Unwinding(op, payload);
    make();
    std::mem::forget(unwinding);
    hearing.close::<0>(Calls, payload, |_| ());
}

macro_rules! functions {
    ($($table:ident $slot:literal $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// The type of each function.
        #[allow(non_camel_case_types)]
        pub(crate) mod signature {
            use super::*;
            $(pub(crate) type $name = unsafe extern "C-unwind" fn($($type),*) $(-> $result)?;)*
        }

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
                    unsafe extern "C-unwind" fn heard($($parameter: $type),*) $(-> $result)? {
                        #[repr(C)]
                        struct Args {
                            $($parameter: $type),*
                        }

                        // SAFETY: the program's own call, passed on.
                        let call = move || unsafe { wrapped()($($parameter),*) };
                        call_aloud(OP, Args { $($parameter),* }, call)
                    }

                    #[inline(never)]
                    unsafe extern "C-unwind" fn traced($($parameter: $type),*) $(-> $result)? {
                        let _call = Call::begin(OP, interest(OP));
                        // SAFETY: the program's own call, passed on.
                        unsafe { wrapped()($($parameter),*) }
                    }

                    let next = match interest(OP) {
                        ContextSet::NONE => wrapped(),
                        contexts if is_attentive(OP, contexts) => heard,
                        _ => traced,
                    };
                    // SAFETY: the program's own call, passed on.
                    unsafe { next($($parameter),*) }
                }
            )*
        }

        pub(crate) fn wrapper_of(function: HsaFunction) -> *mut () {
            match function {
                $(HsaFunction::$name => wrapper::$name as signature::$name as *mut (),)*
            }
        }

        /// By [`HsaFunction`], in the newest layout.
        pub(crate) const PLACES: &[Place] = &[$(Place { table: Table::$table, slot: $slot },)*];
    };
}

hsa_functions!(functions);
