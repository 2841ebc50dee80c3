//! Stands in for AMD's profiling libraries on a machine whose ROCm lacks them.
//!
//! JAX's and CuPy's wheels do not load without libraries that they hardly call. The loader has no
//! list of places to try last: `LD_LIBRARY_PATH` comes before run paths and the system's cache. So
//! each of AMD's packages has a directory of its own, which is used only if that package is absent.

use super::inspect::locate;
use rocprof_settings::Variables;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The command of the ROCm that pip installs, whose libraries only run paths lead to.
const PIPS_ROCM: &str = "rocm-sdk";

/// Returns the directories to add to the end of the program's library path. `library` is ours.
pub(super) fn directories(
    library: &Path,
    program: &OsStr,
    variables: &impl Variables,
) -> Vec<PathBuf> {
    let rocm = PathBuf::from(variables.get("ROCM_PATH").unwrap_or("/opt/rocm".into()));
    let is_installed = |name: &CStr| {
        rocm.join("lib").join(OsStr::from_bytes(name.to_bytes())).exists() || loader_finds(name)
    };
    let has_pips_rocm = || {
        let beside_program = locate(program).map(|program| program.with_file_name(PIPS_ROCM));
        beside_program.is_some_and(|path| path.exists()) || locate(PIPS_ROCM.as_ref()).is_some()
    };
    let packages = [
        // Ours hides nothing, since it forwards to AMD's wherever a run path leads to that.
        ("roctracer", is_installed(c"libroctracer64.so.4")),
        ("rocprofiler-sdk", is_installed(c"librocprofiler-sdk.so.1") || has_pips_rocm()),
    ];
    let absent = packages.into_iter().filter(|(_, is_installed)| !is_installed);
    let directories = absent.map(|(package, _)| library.with_file_name("rocprof-rs").join(package));
    // A semicolon would end the entry, as a colon does.
    directories
        .filter(|path| path.is_dir() && !path.as_os_str().as_bytes().contains(&b';'))
        .collect()
}

/// Returns whether the loader would find a library of that name, without loading it.
fn loader_finds(name: &CStr) -> bool {
    // SAFETY: the name is a C string. With this flag, glibc reports an error only for a file that it
    // cannot find or cannot use.
    unsafe {
        libc::dlerror();
        libc::dlopen(name.as_ptr(), libc::RTLD_NOLOAD | libc::RTLD_LAZY);
        libc::dlerror().is_null()
    }
}
