//! OpenMP events, through the OMPT interface of LLVM's libomp.
//!
//! Begin and end callbacks become one record on the thread's stack of scopes. OpenMP does not
//! always pair them: an end may be missing, late, or on another thread. All of that is normal.
//! Nothing is allocated for a task, so nothing can leak.

mod abi;
mod callbacks;
mod libgomp;
mod mutex;
mod region;
mod scope;
mod task;
mod work;

pub use abi::StartToolResult;
pub use libgomp::warn_about_libgomp;

use abi::{Data, Lookup};
use rocprof_core::os::{guarded, next_symbol};
use rocprof_core::{Source, Thread, is_kind_selected};
use rocprof_record::Kind;
use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::OnceLock;

static RUNTIME_VERSION: OnceLock<String> = OnceLock::new();

pub struct Ompt;

impl Source for Ompt {
    fn selection_changed(&self) {
        callbacks::register();
    }

    fn describe(&self, thread: &mut Thread) {
        let source = Kind::Ompt.name();
        if let Some(version) = RUNTIME_VERSION.get() {
            thread.note(source, true, version);
            if std::env::var_os("OMP_TOOL_LIBRARIES").is_some_and(|tools| !tools.is_empty()) {
                thread.note(
                    source,
                    false,
                    "OMP_TOOL_LIBRARIES was not loaded: OpenMP takes one tool",
                );
            }
        } else if libgomp::was_found() {
            thread.note(source, false, "GCC's libgomp has no OMPT");
        }
    }

    fn thread_exits(&self) {
        region::thread_exits();
    }

    fn forked(&self) {
        scope::forked();
        region::forked();
    }
}

fn is_wanted() -> bool {
    is_kind_selected(Kind::Ompt)
}

/// Answers the OpenMP runtime's search for a tool. If nobody wants its events, the next tool does.
///
/// # Safety
/// `runtime_version` is a C string, or null.
pub unsafe fn start_tool(
    omp_version: c_uint,
    runtime_version: *const c_char,
) -> *mut StartToolResult {
    struct Shared(UnsafeCell<StartToolResult>);
    // SAFETY: only the OpenMP runtime uses it, under its own lock.
    unsafe impl Sync for Shared {}
    static TOOL: Shared =
        Shared(UnsafeCell::new(StartToolResult { initialize, finalize, tool_data: 0 }));

    if !is_wanted() {
        type StartTool = unsafe extern "C" fn(c_uint, *const c_char) -> *mut StartToolResult;
        let next = guarded(|| next_symbol(c"ompt_start_tool")).flatten();
        // SAFETY: OpenMP fixes the function's signature.
        return unsafe {
            let next: Option<StartTool> = std::mem::transmute(next);
            next.map_or(std::ptr::null_mut(), |next| next(omp_version, runtime_version))
        };
    }
    let version = if runtime_version.is_null() { c"OMPT".as_ptr() } else { runtime_version };
    // SAFETY: the caller's promise.
    let version = unsafe { CStr::from_ptr(version) };
    guarded(|| {
        RUNTIME_VERSION.get_or_init(|| version.to_string_lossy().into_owned());
        tracing::info!("attached to {version:?}");
        Thread::describe_now(|thread| Ompt.describe(thread));
    });
    TOOL.0.get()
}

extern "C" fn initialize(lookup: Lookup, _initial_device: c_int, _tool_data: *const Data) -> c_int {
    guarded(|| callbacks::connect(lookup)).unwrap_or(false).into()
}

/// libomp has reported its last ends by now. `ompt_finalize_tool` would bring this about sooner,
/// but it shuts OpenMP down under the program's feet.
extern "C" fn finalize(_tool_data: *const Data) {
    callbacks::disconnect();
}
