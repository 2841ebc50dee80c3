//! rocprofiler-sdk's C ABI, as `include/rocprofiler-sdk/rocprofiler.h` declares it.
//!
//! The runtime uses the types, and a plugin calls the functions too.
#![no_std]

#[rustfmt::skip]
#[allow(nonstandard_style, unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings;

pub use bindings::*;

/// The names of kinds, operations and arguments, as rows of tabs. Its first lines name the columns.
#[doc(hidden)]
pub const OPERATIONS: &str = include_str!("operations.tsv");
