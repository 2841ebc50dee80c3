//! For each HIP function: its wrapper, and the facts that the shared path needs.

use crate::arguments::types::*;
use crate::calls::{self, Payload};
use crate::origins::{self, Role};
use crate::quiet;
use rocprof_core::{Call, Callee};
use rocprof_os::address_of;
use rocprof_record::{HipFunction, Op, hip_functions};
use std::mem::{MaybeUninit, offset_of};
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};

const COUNT: usize = HipFunction::ALL.len();

/// What each wrapper calls: another tool's function or the runtime's.
pub(crate) static WRAPPED: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; _];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HipTable {
    Runtime,
    Compiler,
}

impl HipTable {
    /// By slot, in the newest layout.
    #[inline]
    pub fn functions(self) -> &'static [HipFunction] {
        let (runtime, compiler) =
            HipFunction::ALL.split_at(HipFunction::__hipPopCallConfiguration as usize);
        if self == Self::Runtime { runtime } else { compiler }
    }

    /// Whether that is a call of one of its functions.
    #[inline]
    pub fn has(self, op: Op) -> bool {
        let functions = self.functions();
        (functions[0].op()..=functions[functions.len() - 1].op()).contains(&op)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Facts {
    /// How many its parameters take.
    pub(crate) words: u8,
    /// Which of those is a stream, and which a string.
    pub(crate) stream: Option<u8>,
    pub(crate) text: Option<u8>,
    pub(crate) has_wide_result: bool,
    pub(crate) role: Role,
}

impl Facts {
    #[inline(always)]
    pub(crate) const fn of(function: HipFunction) -> &'static Self {
        &FACTS[function as usize]
    }

    /// With arguments, if none is a string.
    const fn recorded_words(&self) -> usize {
        1 + self.words as usize + if self.has_wide_result { 2 } else { 0 }
    }

    const fn new(function: HipFunction, sizes: [usize; 2], parameters: &[(&str, usize)]) -> Self {
        const fn word_of(wanted: &str, parameters: &[(&str, usize)]) -> Option<u8> {
            match parameters {
                [] => None,
                [(name, offset), ..] if name.eq_ignore_ascii_case(wanted) => {
                    Some((*offset / 8) as u8)
                }
                [_, rest @ ..] => word_of(wanted, rest),
            }
        }
        let stream = word_of("Stream", parameters);
        Self {
            words: sizes[0].div_ceil(8) as u8,
            stream,
            text: word_of("Text", parameters),
            has_wide_result: sizes[1] > 8,
            role: Role::of(function, stream.is_some()),
        }
    }
}

/// The name of its result's type, and each parameter's name, type and offset.
pub(crate) fn signature(
    function: HipFunction,
) -> (&'static str, impl Iterator<Item = (&'static str, &'static str, usize)>) {
    let count = |line: &str| line.matches(':').count();
    let earlier = SIGNATURES.lines().take(function as usize).map(count).sum::<usize>();
    let mut words = SIGNATURES.lines().nth(function as usize).unwrap_or_default().split(' ');
    let result = words.next().unwrap_or_default();
    let parameters = words.filter_map(|word| word.split_once(':')).zip(&OFFSETS[earlier..]);
    (result, parameters.map(|((name, type_name), &offset)| (name, type_name, offset.into())))
}

macro_rules! functions {
    ($($table:ident $name:ident($($parameter:ident: $type:ident),*) -> $result:ident;)*) => {
        #[allow(non_snake_case, non_camel_case_types)]
        mod parameters {
            use super::*;
            $(
                #[repr(C)]
                pub(super) struct $name { $(pub(super) $parameter: $type),* }
            )*
        }

        static FACTS: [Facts; COUNT] = [$(Facts::new(
            HipFunction::$name,
            [size_of::<parameters::$name>(), size_of::<$result>()],
            &[$((stringify!($type), offset_of!(parameters::$name, $parameter))),*],
        )),*];

        /// A line for each function. One text has no pointers for the loader to relocate.
        const SIGNATURES: &str = concat!($(
            stringify!($result), $(" ", stringify!($parameter), ":", stringify!($type),)* "\n",
        )*);
        const OFFSETS: &[u8] = &[$($(offset_of!(parameters::$name, $parameter) as u8,)*)*];

        #[allow(non_snake_case, improper_ctypes_definitions)]
        mod wrapper {
            use super::*;
            $(
                pub(super) unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
                    const FUNCTION: HipFunction = HipFunction::$name;
                    type Signature = unsafe extern "C-unwind" fn($($type),*) -> $result;

                    #[inline(always)]
                    fn wrapped() -> Signature {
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
                            calls::trace(FUNCTION, payload, Callee::new(&mut move || {
                                Payload::set_result(payload, *place.write(wrapped()($($parameter),*)))
                            }));
                            result.assume_init()
                        }
                    }

                    #[inline(never)]
                    unsafe extern "C-unwind" fn wanted($($parameter: $type),*) -> $result {
                        const FACTS: &Facts = Facts::of(FUNCTION);
                        let mut payload = MaybeUninit::uninit();
                        let payload = payload.as_mut_ptr();
                        // SAFETY: the program's own call, passed on. The payload is filled before
                        // it is read.
                        unsafe {
                            let fill = || fill(payload, $($parameter),*);
                            let Some(contexts) = quiet::contexts(FUNCTION) else {
                                return traced($($parameter),*);
                            };
                            let stream = FACTS.stream.filter(|_| FACTS.role == Role::UsesStream);
                            let _outer = stream.map(|word| {
                                fill();
                                origins::enter_stream(Payload::word(payload, word))
                            });
                            let call = Call::begin(FUNCTION.op(), contexts);
                            let result = wrapped()($($parameter),*);
                            if let Some(call) = call {
                                Payload::set_result(payload, result);
                                quiet::end::<{ FACTS.recorded_words() }>(call, FUNCTION, contexts, payload, fill);
                            }
                            result
                        }
                    }

                    let is_wanted = calls::is_wanted(FUNCTION, const { Facts::of(FUNCTION).role });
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

hip_functions!(functions);
