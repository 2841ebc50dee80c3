//! The numbers of the operations.
//!
//! Definitions come first, then the events of `table.rs`, then the functions of each [`Family`],
//! and last the operations that only clients see. A trace describes the operations that it uses,
//! so all numbers but those of the definitions may change between releases.

use crate::table::EVENTS;
use crate::{ApiInfo, Header, Kind};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Every traced function is in one of these families. Those of one API are in the order of its
/// enum, and the APIs that claim GPU work are next to each other. The build checks both.
const FAMILIES: &[Family] = &numbered([
    HsaFunction::family("CoreApi", "HSA_CORE_API"),
    HsaFunction::family("AmdExt", "HSA_AMD_EXT_API"),
    HsaFunction::family("ImageExt", "HSA_IMAGE_EXT_API"),
    HsaFunction::family("FinalizerExt", "HSA_FINALIZE_EXT_API"),
    HipFunction::family("Runtime", "HIP_RUNTIME_API"),
    HipFunction::family("Compiler", "HIP_COMPILER_API"),
    RcclFunction::family("Listed", "RCCL_API"),
    RcclFunction::family("Unlisted", "RCCL_API"),
    MpiFunction::family("Mpi", "MPI_API"),
]);

/// The number of an operation: what a record is a record of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Op(pub u16);

impl Op {
    /// The first event. Lower numbers are [`crate::Definition`]s, fixed by the stored format.
    pub const FIRST_EVENT: Self = Self(32);
    /// The notice to a client that no further record will have a certain correlation ID.
    pub const RETIREMENT: Self = Self(Self::FIRST_EVENT.0 - 1);
    const FIRST_FUNCTION: u16 = Self::FIRST_EVENT.0 + EVENTS.len() as u16;
    pub(crate) const FIRST_UNSTORED: u16 = FAMILIES[FAMILIES.len() - 1].numbers().end;
    /// The number of operations, including those that no trace stores.
    pub const COUNT: usize = Self::VOID.0 as usize + 1;

    /// Returns whether this is an event, as opposed to a definition.
    #[inline(always)]
    pub const fn is_event(self) -> bool {
        self.0 >= Self::FIRST_EVENT.0
    }

    /// Returns every event that a trace can store, with its name and kind.
    pub fn events() -> impl Iterator<Item = (Self, &'static str, Kind)> {
        let rows = EVENTS.iter().map(|row| (row.op, row.name, row.kind));
        let functions = Family::all().iter().flat_map(|family| {
            family.ops().zip(family.names()).map(|(op, name)| (op, name, family.kind))
        });
        rows.chain(functions)
    }

    /// Returns the events of a kind that a trace can store.
    pub fn of_kind(kind: Kind) -> impl Iterator<Item = Self> {
        let rows = EVENTS.iter().filter(move |row| row.kind == kind);
        rows.map(|row| row.op).chain(functions_of(kind).map(Self))
    }

    /// Returns the name of an event that a trace can store, and an empty string for any other.
    pub fn name(self) -> &'static str {
        if let Some(row) = EVENTS.get(usize::from(self.0.wrapping_sub(Self::FIRST_EVENT.0))) {
            return row.name;
        }
        let family = Family::all().iter().find(|family| family.numbers().contains(&self.0));
        family.map_or("", |family| family.name(usize::from(self.0 - family.first_op)))
    }

    /// Returns whether GPU work takes this call's ID, even if the calls inside it are traced too.
    #[inline(always)]
    pub const fn claims_gpu_work(self) -> bool {
        const CLAIMING: Range<u16> = functions_that_claim_gpu_work();
        // A void record stands in for such a call on the thread that submits its work.
        self.0 >= CLAIMING.start && self.0 < CLAIMING.end || self.0 == Self::VOID.0
    }

    /// Returns whether this is GPU work, whose times are nanoseconds and not ticks.
    pub fn runs_on_gpu(self) -> bool {
        let row = EVENTS.get(self.0.wrapping_sub(Self::FIRST_EVENT.0) as usize);
        row.is_some_and(|row| row.shape == crate::Shape::Gpu)
    }
}

const _: () = assert!(Op::COUNT <= Header::MAX_OPS);

/// The functions of one of an API's dispatch tables, in the order of its slots. That is also the
/// order in which rocprofiler-sdk numbers them.
#[derive(Debug)]
pub struct Family {
    /// The kind of the records of its calls.
    pub kind: Kind,
    /// The name of the tracing kind that has these functions in rocprofiler-sdk.
    pub sdk_kind: &'static str,
    /// The names of all the API's functions. As one string, they have no pointers to relocate.
    names: &'static str,
    /// Where the name of each of the family's functions begins and ends in `names`.
    spans: &'static [(u16, u16)],
    /// The index of its first function in the API's enum.
    first_index: u16,
    first_op: u16,
}

impl Family {
    /// Returns every family, in the order of their operations.
    pub fn all() -> &'static [Self] {
        FAMILIES
    }

    /// Returns the operation of each function.
    pub fn ops(&self) -> impl Iterator<Item = Op> + use<> {
        self.numbers().map(Op)
    }

    /// Returns the name of each function.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        (0..self.spans.len()).map(|index| self.name(index))
    }

    const fn name(&self, index: usize) -> &'static str {
        cut(self.names, self.spans[index])
    }

    const fn numbers(&self) -> Range<u16> {
        self.first_op..self.first_op + self.spans.len() as u16
    }
}

/// Gives the families consecutive ranges of operations.
const fn numbered<const N: usize>(mut families: [Family; N]) -> [Family; N] {
    let (mut index, mut next_op, mut first_of_api) = (0, Op::FIRST_FUNCTION, 0);
    while index < N {
        if index == 0 || families[index].kind as u8 != families[index - 1].kind as u8 {
            first_of_api = next_op;
        }
        let family = &mut families[index];
        assert!(family.kind.api().is_some(), "a family's kind must be an API");
        assert!(next_op == first_of_api + family.first_index, "a family is out of order");
        family.first_op = next_op;
        (next_op, index) = (family.numbers().end, index + 1);
    }
    families
}

/// Returns the operations of a kind's functions.
const fn functions_of(kind: Kind) -> Range<u16> {
    let (mut index, mut found) = (0, 0..0);
    while index < FAMILIES.len() {
        if FAMILIES[index].kind as u8 == kind as u8 {
            found = joined(found, FAMILIES[index].numbers());
        }
        index += 1;
    }
    found
}

/// Returns one range, so that the core tests an operation with a single comparison.
const fn functions_that_claim_gpu_work() -> Range<u16> {
    let (mut index, mut found) = (0, 0..0);
    while index < FAMILIES.len() {
        if let Some(ApiInfo { claims_gpu_work: true, .. }) = FAMILIES[index].kind.info().api {
            found = joined(found, FAMILIES[index].numbers());
        }
        index += 1;
    }
    found
}

const fn joined(earlier: Range<u16>, next: Range<u16>) -> Range<u16> {
    if earlier.start == earlier.end {
        return next;
    }
    assert!(earlier.end == next.start, "these families must be next to each other");
    earlier.start..next.end
}

/// Returns where strings of these lengths begin and end when they are concatenated.
const fn spans<const N: usize>(lengths: [usize; N]) -> [(u16, u16); N] {
    let (mut spans, mut index, mut start) = ([(0, 0); N], 0, 0);
    while index < N {
        spans[index] = (start, start + lengths[index] as u16);
        (start, index) = (spans[index].1, index + 1);
    }
    spans
}

const fn cut(names: &str, (start, end): (u16, u16)) -> &str {
    names.split_at(end as usize).0.split_at(start as usize).1
}

/// Returns the first run of `wanted` in `tables`, which has the table of each function.
const fn run_of(wanted: &str, tables: &[&str]) -> Range<usize> {
    let mut start = 0;
    while !tables[start].eq_ignore_ascii_case(wanted) {
        start += 1;
    }
    let mut end = start;
    while end < tables.len() && tables[end].eq_ignore_ascii_case(wanted) {
        end += 1;
    }
    start..end
}

/// Declares the enum of an API's functions, from the table and the name of each.
macro_rules! function_enum {
    ($enum:ident, $kind:ident, $($table:ident $name:ident)*) => {
        #[doc = concat!("A function whose calls are of the kind [`Kind::", stringify!($kind), "`].")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types, missing_docs)]
        #[repr(u16)]
        pub enum $enum {
            $($name,)*
        }

        impl $enum {
            /// Every function, at the index that `function as usize` gives.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
            const NAMES: &str = concat!($(stringify!($name)),*);
            const SPANS: &[(u16, u16)] = &spans([$(stringify!($name).len()),*]);
            const FIRST_OP: u16 = {
                let Range { start, end } = functions_of(Kind::$kind);
                assert!((end - start) as usize == Self::ALL.len(), "a function is in no family");
                start
            };

            /// Returns the function's name.
            pub const fn name(self) -> &'static str {
                cut(Self::NAMES, Self::SPANS[self as usize])
            }

            /// Returns the operation of the function's calls.
            #[inline(always)]
            pub const fn op(self) -> Op {
                Op(Self::FIRST_OP + self as u16)
            }

            const fn family(table: &str, sdk_kind: &'static str) -> Family {
                let Range { start, end } = run_of(table, &[$(stringify!($table)),*]);
                Family {
                    kind: Kind::$kind,
                    sdk_kind,
                    names: Self::NAMES,
                    spans: Self::SPANS.split_at(end).0.split_at(start).1,
                    first_index: start as u16,
                    first_op: 0,
                }
            }
        }
    };
}

macro_rules! hsa_function_enum {
    ($($table:ident $slot:literal $name:ident $parameters:tt $(-> $result:ty)?;)*) => {
        function_enum!(HsaFunction, Hsa, $($table $name)*);
    };
}

macro_rules! hip_function_enum {
    ($($table:ident $name:ident $parameters:tt -> $result:ty;)*) => {
        function_enum!(HipFunction, Hip, $($table $name)*);
    };
}

macro_rules! mpi_function_enum {
    ($($layout:ident { $($name:ident)* })*) => {
        function_enum!(MpiFunction, Mpi, $($(Mpi $name)*)*);
    };
}

macro_rules! rccl_function_enum {
    ($($table:ident { $($name:ident)* })*) => {
        function_enum!(RcclFunction, Rccl, $($($table $name)*)*);
    };
}

crate::hsa_functions!(hsa_function_enum);
crate::hip_functions!(hip_function_enum);
crate::rccl_functions::rccl_functions!(rccl_function_enum);
crate::mpi_functions::mpi_functions!(mpi_function_enum);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_has_the_next_number_and_is_found_by_it() {
        for ((op, name, kind), number) in Op::events().zip(Op::FIRST_EVENT.0..) {
            assert_eq!((op.0, op.name()), (number, name));
            assert!(Op::of_kind(kind).any(|other| other == op), "{name}");
            let claims = kind.api().is_some_and(|api| api.info().claims_gpu_work);
            assert_eq!(op.claims_gpu_work(), claims, "{name}");
        }
        assert_eq!(Op(Op::FIRST_UNSTORED).name(), "");
        assert!(HsaFunction::ALL.iter().all(|function| function.op().name() == function.name()));
        assert!(HipFunction::ALL.iter().all(|function| function.op().name() == function.name()));
    }
}
