//! The types and constants of the HSA runtime. There are no functions: nothing links ROCr.
#![no_std]

#[rustfmt::skip]
#[allow(nonstandard_style, unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings;

pub use bindings::*;
