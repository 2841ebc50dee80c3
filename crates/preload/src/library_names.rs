//! Makes this one library answer to the names of AMD's libraries.
//!
//! A library has only one SONAME, and programs have already been linked with ours. So
//! each of AMD's names is a library of its own, which `packaging/link-forwarder` makes. Each of its
//! functions jumps to an alias here, whose name nobody else defines. When this library is preloaded,
//! the loader binds a program's calls to it directly, and they do not take that jump.

use crate::environment;
use rocprof_os::{in_each_object, open_library};
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

pub(crate) const SDK: [&CStr; 2] = [c"librocprofiler-sdk.so.1", c"librocprofiler-sdk.so"];
const ROCTX: [&CStr; 4] = [
    c"librocprofiler-sdk-roctx.so.1",
    c"librocprofiler-sdk-roctx.so.0",
    c"librocprofiler-sdk-roctx.so",
    c"libroctx64.so",
];

macro_rules! alias {
    ($function:ident) => {
        #[unsafe(naked)]
        #[unsafe(export_name = concat!("rocprof_rs_own_", stringify!($function)))]
        extern "C" fn $function() {
            std::arch::naked_asm!(concat!("jmp ", stringify!($function), "@PLT"));
        }
    };
}

#[allow(non_snake_case)]
mod aliases {
    include!(concat!(env!("OUT_DIR"), "/aliases.rs"));
}

/// Makes a later `dlopen` of AMD's names, or a library that needs them, find us whatever its own
/// search path is. The loader remembers each name that has led to a loaded file, and our run path
/// has links by these names to our files.
pub(crate) fn claim() {
    if !may_open_libraries() {
        return;
    }
    load_roctx64();
    for name in SDK.iter().chain(&ROCTX) {
        if open_library(name, libc::RTLD_NOLOAD | libc::RTLD_LAZY).is_err() && is_on_run_path(name)
        {
            _ = open_library(name, libc::RTLD_LAZY);
        }
    }
}

/// Returns whether the process has our `librocprofiler-sdk-tool.so`. rocprof-compute preloads a
/// library of that name in place of running rocprofv3.
pub(crate) fn is_tool_library_loaded() -> bool {
    let found = in_each_object(|object| {
        let has_name = object.file_name() == b"librocprofiler-sdk-tool.so";
        has_name.then(|| object.definition(c"rocprof_rs_tool"))?
    });
    !found.is_empty()
}

/// Returns whether any loaded object can open a library. Most of the small commands of a job script
/// cannot, and claiming the names takes a third of our start-up time.
fn may_open_libraries() -> bool {
    let mut may_open = false;
    in_each_object(|object| {
        let is_ours = || object.contains((claim as *const ()).addr());
        // libc opens only its own modules.
        may_open = may_open
            || !is_ours()
                && object.file_name() != b"libc.so.6"
                && object.uses_any(&[c"dlopen", c"dlmopen", c"dlsym", c"dlvsym"]);
        None::<()>
    });
    may_open
}

/// Loads our `libroctx64.so.4`. A link to this library would not do, since roctracer looks for a
/// loaded file of that name.
fn load_roctx64() -> Option<()> {
    let path = environment::library_path()?.with_file_name("rocprof-rs/libroctx64.so.4");
    let path = CString::new(path.into_os_string().into_vec()).ok()?;
    open_library(&path, libc::RTLD_LAZY).ok().map(drop)
}

/// Returns whether our run path has a file of that name. A wheel cannot hold links, so it has
/// forwarding libraries in their place, which have to be loaded.
fn is_on_run_path(name: &CStr) -> bool {
    let file = |ours: &Path| Some(ours.with_file_name("rocprof-rs").join(name.to_str().ok()?));
    environment::library_path().and_then(file).is_some_and(|file| file.exists())
}
