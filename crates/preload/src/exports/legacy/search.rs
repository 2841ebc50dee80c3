//! Finds the roctracer that the loader would have taken, had ours not come first.

use super::DROP_IN;
use crate::environment;
use rocprof_os::{in_each_object, open_library, symbol_in, warn};
use std::ffi::{CStr, CString, OsStr, c_char, c_uint, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

/// A symbol that every version of roctracer defines.
pub(super) const ROCTRACER_SYMBOL: &CStr = c"roctracer_open_pool_expl";
/// The names of AMD's library. Python wheels use the second.
const FILE_NAMES: [&str; 2] = ["libroctracer64.so.4", "libroctracer64.so"];

pub(super) fn open_roctracer() -> Option<NonNull<c_void>> {
    if environment::is_privileged() {
        return None;
    }
    let mut directories = Vec::new();
    for directory in beside_runtimes().into_iter().chain(search_paths()) {
        if !directories.contains(&directory) {
            directories.push(directory);
        }
    }
    let files =
        directories.iter().flat_map(|directory| FILE_NAMES.map(|name| directory.join(name)));
    files.filter(|file| file.exists()).find_map(|file| {
        let path = CString::new(file.into_os_string().into_vec()).ok()?;
        let library = open_library(&path, libc::RTLD_LAZY)
            .inspect_err(|error| warn(format_args!("AMD's roctracer does not load: {error}")))
            .ok()?;
        // SAFETY: the handle is `dlopen`'s.
        unsafe { symbol_in(library.as_ptr(), DROP_IN) }.is_none().then_some(library)
    })
}

fn path_of(name: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(name.to_bytes()))
}

/// Returns the directories of HIP and ROCr. roctracer has to match those, and they may have come
/// from the loader's cache, which no search path shows.
fn beside_runtimes() -> Vec<PathBuf> {
    in_each_object(|object| {
        let is_runtime = |name: &&str| object.file_name().starts_with(name.as_bytes());
        ["libamdhip64", "libhsa-runtime64"].into_iter().find(is_runtime)?;
        path_of(object.path).parent().map(Path::to_owned)
    })
}

/// A `Dl_serinfo`, which its entries and their texts follow.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct SearchPath {
    bytes: usize,
    count: c_uint,
}

#[repr(C)]
struct SearchEntry {
    directory: *const c_char,
    flags: c_uint,
}

/// Returns each loaded object's run path, `LD_LIBRARY_PATH` and the system's directories.
fn search_paths() -> Vec<PathBuf> {
    // Each object is found by an address in it, since opening one would run its constructors too
    // early.
    let addresses = in_each_object(|object| Some(object.writable_segments().first()?.start));
    addresses.into_iter().filter_map(search_path_at).flatten().collect()
}

fn search_path_at(address: usize) -> Option<Vec<PathBuf>> {
    const RTLD_DL_LINKMAP: i32 = 2;
    // SAFETY: glibc's handles are link maps. The buffer has the size that the loader asked for,
    // and starts with its answer; it fills in the entries and their C strings.
    unsafe {
        let (mut info, mut map) = (std::mem::zeroed(), std::ptr::null_mut());
        let address = std::ptr::without_provenance(address);
        if libc::dladdr1(address, &mut info, &mut map, RTLD_DL_LINKMAP) == 0 {
            return None;
        }
        let mut head = SearchPath::default();
        if libc::dlinfo(map, libc::RTLD_DI_SERINFOSIZE, (&raw mut head).cast()) != 0 {
            return None;
        }
        let mut buffer = vec![head; head.bytes / size_of::<SearchPath>() + 1];
        let list = buffer.as_mut_ptr();
        if libc::dlinfo(map, libc::RTLD_DI_SERINFO, list.cast()) != 0 {
            return None;
        }
        let entries: &[SearchEntry] =
            std::slice::from_raw_parts(list.add(1).cast(), head.count as usize);
        Some(entries.iter().map(|entry| path_of(CStr::from_ptr(entry.directory)).into()).collect())
    }
}
