//! One instance under rocprofiler-sdk's names.
//!
//! A library has one SONAME, and ours is in programs that have been linked already. So
//! `librocprofiler-sdk.so.1` is a library of its own, which `scripts/install` makes: each of its
//! functions jumps to a twin here, under a name that nobody else defines.

use rocprof_core::os::open_library;
use std::ffi::CStr;

pub(crate) const SDK: [&CStr; 2] = [c"librocprofiler-sdk.so.1", c"librocprofiler-sdk.so"];

macro_rules! twin {
    ($function:ident) => {
        #[unsafe(naked)]
        #[unsafe(export_name = concat!("rocprof_rs_own_", stringify!($function)))]
        extern "C" fn $function() {
            std::arch::naked_asm!(concat!("jmp ", stringify!($function), "@PLT"));
        }
    };
}

#[allow(non_snake_case)]
mod twins {
    include!(concat!(env!("OUT_DIR"), "/twins.rs"));
}

/// Makes a later `dlopen` of those names, or a library that needs them, find us whatever its own
/// search path. The loader remembers each name that has led to a loaded file, and our run path
/// has links by these names to this one.
pub(crate) fn claim() {
    SDK.iter().for_each(|name| _ = open_library(name, libc::RTLD_NOLOAD | libc::RTLD_LAZY));
}
