//! For each HSA function: a wrapper that traces the call, and a typed way to the real one.

use crate::table::{Place, Table};
use hsa_sys::*;
use rocprof_core::{Event, StackKind::Calls, Thread, clock, interest};
use rocprof_record::{ContextSet, HsaFunction, Op, hsa_functions};
use std::ffi::{c_char, c_int, c_void};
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

                    #[inline(never)]
                    unsafe extern "C-unwind" fn traced($($parameter: $type),*) $(-> $result)? {
                        const OP: Op = HsaFunction::$name.op();
                        let _call = Call::begin(OP, interest(OP));
                        // SAFETY: the program's own call, passed on.
                        unsafe { wrapped()($($parameter),*) }
                    }

                    let next = if interest(HsaFunction::$name.op()).is_empty() { wrapped() } else { traced };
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
