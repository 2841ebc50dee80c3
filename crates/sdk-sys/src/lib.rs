//! rocprofiler-sdk's C ABI, as `include/rocprofiler-sdk/rocprofiler.h` declares it.
//!
//! The runtime uses the types, and a plugin calls the functions too.
#![no_std]

#[rustfmt::skip]
#[allow(nonstandard_style, unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings;
#[doc(hidden)]
pub mod names;

pub use bindings::*;
