//! Finds clients: the libraries in `ROCP_TOOL_LIBRARIES`, and loaded objects that define
//! `rocprofiler_configure`.

use rocprof_os::{List, fast_local};
use rocprof_os::{Object, in_each_object, open_library, symbol_in, warn};
use rocprof_sdk_sys::{rocprofiler_client_id_t, rocprofiler_tool_configure_result_t};
use rocprof_settings::environment;
use rocprof_settings::vars::TOOL_LIBRARIES;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub(super) type Configure = unsafe extern "C" fn(
    u32,
    *const c_char,
    u32,
    *mut rocprofiler_client_id_t,
) -> *mut rocprofiler_tool_configure_result_t;

const CONFIGURE: &CStr = c"rocprofiler_configure";

// A library that we open may call in from its constructor, before it is ready to be configured.
fast_local!(fn is_finding_clients() -> &Cell<bool>);

// A linker exports an executable's definition only if a library refers to it.
std::arch::global_asm!(
    ".weak rocprofiler_configure",
    ".pushsection .data.rel.ro.rocprof_rs_configure,\"awR\",@progbits",
    ".quad rocprofiler_configure",
    ".popsection",
);

/// Returns the clients' entry points in the order of their priorities. One may appear twice.
pub(super) fn find(forced: Option<Configure>) -> Vec<Configure> {
    let mut addresses = Vec::new();
    if let Some(forced) = forced {
        keep_loaded(forced as usize);
    }
    if !is_finding_clients().replace(true) {
        addresses.extend(listed());
        addresses.extend(loaded().into_iter().filter(|&address| keep_loaded(address)));
        is_finding_clients().set(false);
    }
    // SAFETY: the ABI fixes the signature of a function of that name.
    let found = addresses
        .into_iter()
        .map(|address| unsafe { std::mem::transmute::<usize, Configure>(address) });
    forced.into_iter().chain(found).collect()
}

/// Returns whether there is a client to be found, without opening any library.
pub fn are_clients_expected() -> bool {
    TOOL_LIBRARIES.is_set(&environment) || !loaded().is_empty()
}

fn loaded() -> Vec<usize> {
    in_each_object(|object| object.definition(CONFIGURE))
}

/// Pins the library at `address`, since a client's code is called until the process ends, even
/// after a `dlclose`. This also runs the library's constructors, if they have not run yet.
fn keep_loaded(address: usize) -> bool {
    let path_of = |object: &Object| object.contains(address).then(|| object.path.to_owned());
    let path = in_each_object(path_of).pop();
    path.is_some_and(|path| {
        path.is_empty() || open_library(&path, libc::RTLD_NOLOAD | libc::RTLD_LAZY).is_ok()
    })
}

/// Returns the entry points of the listed libraries. They are opened once, so each failure is
/// reported once.
fn listed() -> Vec<usize> {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    static FOUND: List<usize> = List::new();
    if !IS_DONE.load(SeqCst) {
        let list = TOOL_LIBRARIES.get(&environment).unwrap_or_default().into_vec();
        let paths = list.split(|&byte| byte == b':').filter(|path| !path.is_empty());
        let results: Vec<_> =
            paths.filter_map(|path| CString::new(path).ok()).map(|path| open(&path)).collect();
        for &address in results.iter().flatten().flatten() {
            FOUND.push(address);
        }
        if !results.is_empty() && !IS_DONE.swap(true, SeqCst) {
            results.iter().filter_map(|result| result.as_ref().err()).for_each(warn);
        }
    }
    FOUND.iter().copied().collect()
}

fn open(path: &CStr) -> Result<Option<usize>, String> {
    let clients_before = super::CLIENTS.iter().count();
    // A function that is missing would kill the program when it is called, so it is looked for
    // now. But a plugin may count on the program to load HSA or HIP later.
    let may_come_later =
        |reason: &str| ["symbol: hsa_", "symbol: hip"].iter().any(|name| reason.contains(name));
    let library = match open_library(path, libc::RTLD_NOW) {
        Err(reason) if may_come_later(&reason) => open_library(path, libc::RTLD_LAZY),
        result => result,
    };
    let has_done_nothing = super::CLIENTS.iter().count() == clients_before;
    let name = path.to_string_lossy();
    let library = library.map_err(|reason| {
        format!("{TOOL_LIBRARIES}: cannot load {name:?}: {}", reason.replace('\n', " "))
    })?;
    // SAFETY: `library` is a handle from `dlopen`.
    match unsafe { symbol_in(library.as_ptr(), CONFIGURE) } {
        None if has_done_nothing => {
            Err(format!("{TOOL_LIBRARIES}: {name:?} has no rocprofiler_configure"))
        }
        // A library without the symbol has configured a client from its constructor.
        found => Ok(found.map(|configure| configure.addr().get())),
    }
}
