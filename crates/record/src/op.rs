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
        Self::events().filter(move |event| event.2 == kind).map(|event| event.0)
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
                match self {
                    $(Self::$name => stringify!($name),)*
                }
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
