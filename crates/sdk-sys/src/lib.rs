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

/// The ELF note that `rocprofiler.h` puts in each file that includes it. It tells the library that
/// the code there knows the kinds and operations that were added after version 1.0.
#[repr(C)]
pub struct VersionNote([u8; 24], u32);

impl VersionNote {
    /// The note's sizes, type and owner, which come before the version.
    pub const HEAD: &[u8; 24] = b"\x0b\0\0\0\x04\0\0\0\x01\0\0\0rocprof-rs\0\0";
    /// The note of this version, for a static in the section `.note.rocprof-rs`.
    pub const CURRENT: Self = Self(*Self::HEAD, ROCPROFILER_VERSION);
}
