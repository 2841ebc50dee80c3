//! The numbers of the operations: definitions, then events, then HSA and HIP functions, then those
//! that only clients see.

use crate::table::EVENTS;
use crate::{Header, Kind};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Op(pub u16);

impl Op {
    /// Lower numbers are [`crate::Definition`]s, fixed by the stored format.
    pub const FIRST_EVENT: Self = Self(32);
    /// Not an operation of the program: the word that an ID will not be seen again.
    pub const RETIREMENT: Self = Self(Self::FIRST_EVENT.0 - 1);
    const FIRST_HSA_FUNCTION: u16 = Self::FIRST_EVENT.0 + EVENTS.len() as u16;
    const FIRST_HIP_FUNCTION: u16 = Self::FIRST_HSA_FUNCTION + HsaFunction::ALL.len() as u16;
    pub(crate) const FIRST_UNSTORED: u16 = Self::FIRST_HIP_FUNCTION + HipFunction::ALL.len() as u16;
    pub const COUNT: usize = Self::VOID.0 as usize + 1;

    #[inline(always)]
    pub const fn is_event(self) -> bool {
        self.0 >= Self::FIRST_EVENT.0
    }

    /// Every event that a trace can store, with its name and kind.
    pub fn events() -> impl Iterator<Item = (Self, &'static str, Kind)> {
        let rows = EVENTS.iter().map(|row| (row.op, row.name, row.kind));
        let hsa =
            HsaFunction::ALL.iter().map(|function| (function.op(), function.name(), Kind::Hsa));
        let hip =
            HipFunction::ALL.iter().map(|function| (function.op(), function.name(), Kind::Hip));
        rows.chain(hsa).chain(hip)
    }

    pub fn of_kind(kind: Kind) -> impl Iterator<Item = Self> {
        let functions = match kind {
            Kind::Hsa => Self::FIRST_HSA_FUNCTION..Self::FIRST_HIP_FUNCTION,
            Kind::Hip => Self::FIRST_HIP_FUNCTION..Self::FIRST_UNSTORED,
            _ => 0..0,
        };
        let rows = EVENTS.iter().filter(move |row| row.kind == kind);
        rows.map(|row| row.op).chain(functions.map(Self))
    }

    /// Empty unless it is an event that a trace can store.
    pub fn name(self) -> &'static str {
        let past = |first: u16| usize::from(self.0.wrapping_sub(first));
        let row = || EVENTS.get(past(Self::FIRST_EVENT.0)).map(|row| row.name);
        let hsa = || HsaFunction::ALL.get(past(Self::FIRST_HSA_FUNCTION)).map(|it| it.name());
        let hip = || HipFunction::ALL.get(past(Self::FIRST_HIP_FUNCTION)).map(|it| it.name());
        row().or_else(hsa).or_else(hip).unwrap_or_default()
    }

    /// Whether GPU work takes this call's ID even when the calls inside it are traced.
    #[inline(always)]
    pub const fn is_above_hsa(self) -> bool {
        // A void record stands for a HIP call on the thread that submits its work.
        self.0 >= Self::FIRST_HIP_FUNCTION && self.0 < Self::FIRST_UNSTORED
            || self.0 == Self::VOID.0
    }

    /// Whether the record's times are already nanoseconds.
    pub fn runs_on_gpu(self) -> bool {
        let row = EVENTS.get(self.0.wrapping_sub(Self::FIRST_EVENT.0) as usize);
        row.is_some_and(|row| row.shape == crate::Shape::Gpu)
    }
}

const _: () = assert!(Op::COUNT <= Header::MAX_OPS);

/// Where texts of these lengths begin and end, one after another.
const fn spans<const N: usize>(lengths: [usize; N]) -> [(u16, u16); N] {
    let (mut spans, mut index, mut start) = ([(0, 0); N], 0, 0);
    while index < N {
        spans[index] = (start, start + lengths[index] as u16);
        (start, index) = (spans[index].1, index + 1);
    }
    spans
}

macro_rules! function_enum {
    ($enum:ident, $first:ident, $($name:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types)]
        #[repr(u16)]
        pub enum $enum {
            $($name,)*
        }

        impl $enum {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub const fn name(self) -> &'static str {
                // One text has no pointers for the loader to relocate.
                const NAMES: &str = concat!($(stringify!($name)),*);
                const SPANS: &[(u16, u16)] = &spans([$(stringify!($name).len()),*]);
                let (start, end) = SPANS[self as usize];
                NAMES.split_at(end as usize).0.split_at(start as usize).1
            }

            #[inline(always)]
            pub const fn op(self) -> Op {
                Op(Op::$first + self as u16)
            }
        }
    };
}

macro_rules! hsa_function_enum {
    ($($table:ident $slot:literal $name:ident $parameters:tt $(-> $result:ty)?;)*) => {
        function_enum!(HsaFunction, FIRST_HSA_FUNCTION, $($name)*);
    };
}

macro_rules! hip_function_enum {
    ($($table:ident $name:ident $parameters:tt -> $result:ty;)*) => {
        function_enum!(HipFunction, FIRST_HIP_FUNCTION, $($name)*);
    };
}

crate::hsa_functions!(hsa_function_enum);
crate::hip_functions!(hip_function_enum);
