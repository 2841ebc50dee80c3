//! The parameters and the result of each HIP function, and the dispatch table that it is in.

use crate::role::{Role, StackUse};
use rocprof_record::{HipFunction, Op, hip_functions};
use std::mem::offset_of;
use types::*;

/// The parameter types that `hip_functions!` names. Each is passed as HIP's own type is.
pub(crate) mod types {
    pub(crate) type Pointer = u64;
    pub(crate) type Location = Structure<u32, 2>;
    pub(crate) type Void = ();
    pub(crate) type Dim3 = Structure<u32, 3>;
    pub(crate) type ChannelFormat = Structure<u32, 5>;
    pub(crate) type Extent = Structure<u64, 3>;
    pub(crate) type PitchedPointer = Structure<u64, 4>;
    pub(crate) type IpcHandle = Structure<u64, 8>;
    pub(crate) type Stream = u64;
    pub(crate) type Text = u64;

    #[derive(Clone, Copy)]
    #[repr(C)]
    pub(crate) struct Structure<T, const N: usize>([T; N]);
}

/// One of HIP's two dispatch tables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HipTable {
    Runtime,
    Compiler,
}

impl HipTable {
    /// Returns the table's functions, in the order of their slots in the newest layout.
    #[inline]
    pub fn functions(self) -> &'static [HipFunction] {
        let (runtime, compiler) =
            HipFunction::ALL.split_at(HipFunction::__hipPopCallConfiguration as usize);
        if self == Self::Runtime { runtime } else { compiler }
    }

    /// Returns whether an operation is a call of one of the table's functions.
    #[inline]
    pub fn has(self, op: Op) -> bool {
        let functions = self.functions();
        (functions[0].op()..=functions[functions.len() - 1].op()).contains(&op)
    }
}

/// Locates the parameters of a function that can copy to or from the host. Each is a word's index.
#[derive(Clone, Copy)]
pub(crate) struct CopyParameters {
    pub(crate) source: Option<u8>,
    pub(crate) destination: Option<u8>,
    pub(crate) kind: Option<u8>,
}

impl CopyParameters {
    /// Returns `None` unless the function has a parameter that may point to the host's end of a copy.
    pub(crate) const fn of(function: HipFunction, names: &[(&str, usize)]) -> Option<Self> {
        let [source, destination] = match function.name().as_bytes() {
            [b'h', b'i', b'p', b'M', b'e', b'm', b'c', b'p', b'y', rest @ ..] => match rest {
                [b'D', b't', b'o', b'D', ..] | [b'P', b'e', b'e', b'r', ..] => return None,
                [b'H', b't', b'o', ..] => [word_of("src", names), None],
                [b'D', b't', b'o', b'H', ..] => [None, word_of("dst", names)],
                _ => [word_of("src", names), word_of("dst", names)],
            },
            _ => return None,
        };
        // An array is a handle, which would pass for pageable memory.
        let has_array = word_of("wOffset", names).is_some()
            || word_of("wOffsetSrc", names).is_some()
            || word_of("wOffsetDst", names).is_some();
        if has_array || source.is_none() && destination.is_none() {
            return None;
        }
        Some(Self { source, destination, kind: word_of("kind", names) })
    }
}

/// Returns the word that holds the first of the parameters with that label.
const fn word_of(wanted: &str, parameters: &[(&str, usize)]) -> Option<u8> {
    match parameters {
        [] => None,
        [(label, offset), ..] if label.eq_ignore_ascii_case(wanted) => Some((*offset / 8) as u8),
        [_, rest @ ..] => word_of(wanted, rest),
    }
}

/// What the code that all wrappers share needs to know about one function.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    /// The number of 64-bit words that the parameters take.
    pub(crate) words: u8,
    /// The word that holds a stream, if one does.
    pub(crate) stream: Option<u8>,
    /// The word that holds a string, if one does.
    pub(crate) text: Option<u8>,
    pub(crate) has_wide_result: bool,
    pub(crate) role: Role,
    pub(crate) stack_use: StackUse,
}

impl Signature {
    #[inline(always)]
    pub(crate) const fn of(function: HipFunction) -> &'static Self {
        &SIGNATURES[function as usize]
    }

    /// Returns whether a record begins with the caller's stack.
    pub(crate) const fn has_stack(&self) -> bool {
        !matches!(self.stack_use, StackUse::None)
    }

    /// Returns the words of a record that has arguments, for a function with no string parameter.
    pub(crate) const fn recorded_words(&self) -> usize {
        self.has_stack() as usize
            + 1
            + self.words as usize
            + if self.has_wide_result { 2 } else { 0 }
    }

    const fn new(function: HipFunction, sizes: [usize; 2], parameters: &[(&str, usize)]) -> Self {
        let stream = word_of("Stream", parameters);
        Self {
            words: sizes[0].div_ceil(8) as u8,
            stream,
            text: word_of("Text", parameters),
            has_wide_result: sizes[1] > 8,
            role: Role::of(function, stream.is_some()),
            stack_use: StackUse::of(function),
        }
    }
}

/// Returns the name of a function's result type, and each parameter's name, type and offset.
pub(crate) fn declaration(
    function: HipFunction,
) -> (&'static str, impl Iterator<Item = (&'static str, &'static str, usize)>) {
    let count = |line: &str| line.matches(':').count();
    let earlier = DECLARATIONS.lines().take(function as usize).map(count).sum::<usize>();
    let mut words = DECLARATIONS.lines().nth(function as usize).unwrap_or_default().split(' ');
    let result = words.next().unwrap_or_default();
    let parameters = words.filter_map(|word| word.split_once(':')).zip(&OFFSETS[earlier..]);
    (result, parameters.map(|((name, type_name), &offset)| (name, type_name, offset.into())))
}

macro_rules! signatures {
    ($($table:ident $name:ident($($parameter:ident: $type:ident),*) -> $result:ident;)*) => {
        #[allow(non_snake_case, non_camel_case_types)]
        pub(crate) mod parameters {
            use super::*;
            $(
                #[repr(C)]
                pub(crate) struct $name { $(pub(crate) $parameter: $type),* }
            )*
        }

        static SIGNATURES: [Signature; HipFunction::ALL.len()] = [$(Signature::new(
            HipFunction::$name,
            [size_of::<parameters::$name>(), size_of::<$result>()],
            &[$((stringify!($type), offset_of!(parameters::$name, $parameter))),*],
        )),*];

        /// One line for each function. A single string has no pointers for the loader to relocate.
        const DECLARATIONS: &str = concat!($(
            stringify!($result), $(" ", stringify!($parameter), ":", stringify!($type),)* "\n",
        )*);
        const OFFSETS: &[u8] = &[$($(offset_of!(parameters::$name, $parameter) as u8,)*)*];
    };
}

hip_functions!(signatures);
