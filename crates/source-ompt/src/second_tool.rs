//! Finds and serves a second OMPT tool. OpenMP takes only one, so towards the other we act as the
//! runtime.

use crate::abi::{EVENTS, SET_ALWAYS, SET_ERROR, StartTool, StartToolResult};
use crate::registration;
use crate::relay::{Receivers, inquiry, tool_data};
use crate::runtime::{self, OTHER_TOOL, has_second_tool, is_libomp};
use rocprof_os::{Object, in_each_object, open_library, patch_objects, symbol_in, transparently};
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStringExt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const START_TOOL: &CStr = c"ompt_start_tool";

static HAS_ACCEPTED: AtomicBool = AtomicBool::new(false);

/// Returns whether a second tool has been initialized, even if it has been finalized since.
pub(crate) fn has_been_present() -> bool {
    HAS_ACCEPTED.load(SeqCst)
}

/// Returns the `ompt_start_tool` of each loaded tool. The runtime's own definition only forwards
/// the call. So does ours, and rocprofiler-sdk's has no clients.
fn loaded_tools() -> Vec<usize> {
    let is_tool = |object: &Object| {
        !is_libomp(object) && object.definition(c"rocprofiler_set_api_table").is_none()
    };
    in_each_object(|object| object.definition(START_TOOL).filter(|_| is_tool(object)))
}

/// Returns whether the runtime may find another tool, or has been told to take none.
pub(crate) fn may_exist() -> bool {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    variable("OMP_TOOL").is_some_and(|value| !value.eq_ignore_ascii_case("enabled"))
        || variable("OMP_TOOL_LIBRARIES").is_some()
        || !loaded_tools().is_empty()
}

/// Makes each loaded runtime call `ours` first. A tool in the executable comes before us in the
/// loader's search, and the runtime would never ask us.
pub(crate) fn come_first(ours: StartTool) {
    // SAFETY: `ours` has the type of that function.
    patch_objects(is_libomp, |libomp| unsafe { libomp.redirect(START_TOOL, ours as usize) });
}

/// Returns the tool that the runtime would have found without us. `ours` is never taken for one.
///
/// # Safety
/// The versions are as the runtime passed them.
pub(crate) unsafe fn find(
    omp_version: c_uint,
    runtime_version: *const c_char,
    ours: *mut StartToolResult,
    opens_libraries: bool,
) -> Option<NonNull<StartToolResult>> {
    let listed = std::env::var_os("OMP_TOOL_LIBRARIES")
        .filter(|_| opens_libraries)
        .unwrap_or_default()
        .into_vec();
    let opened =
        listed.split(|&byte| byte == b':').filter(|path| !path.is_empty()).filter_map(|path| {
            let library = open_library(&CString::new(path).ok()?, libc::RTLD_LAZY).ok()?;
            // SAFETY: it is a handle.
            unsafe { symbol_in(library.as_ptr(), START_TOOL) }.map(|start| start.addr().get())
        });
    loaded_tools().into_iter().chain(opened).find_map(|start| {
        // SAFETY: OpenMP fixes the function's signature.
        let result =
            unsafe { std::mem::transmute::<usize, StartTool>(start)(omp_version, runtime_version) };
        NonNull::new(result).filter(|result| result.as_ptr() != ours)
    })
}

pub(crate) fn initialize(initial_device: c_int) {
    // SAFETY: a tool's result lasts, and its initializer has this signature.
    let has_accepted =
        unsafe { OTHER_TOOL.load(SeqCst).as_ref() }.is_some_and(|second_tool| unsafe {
            second_tool.initialize.is_some_and(|initialize| {
                initialize(look_up, initial_device, &second_tool.tool_data) != 0
            })
        });
    HAS_ACCEPTED.fetch_or(has_accepted, SeqCst);
    if !has_accepted {
        OTHER_TOOL.store(std::ptr::null_mut(), SeqCst);
        for event in 0..EVENTS as c_int {
            set_callback(event, std::ptr::null());
        }
    }
}

/// Finalizes the second tool. It gets no callback from here on, even if the runtime starts again.
pub(crate) fn finalize() {
    let second_tool = OTHER_TOOL.swap(std::ptr::null_mut(), SeqCst);
    for event in 0..EVENTS as c_int {
        Receivers::of(event).second_tool.store(std::ptr::null_mut(), SeqCst);
    }
    // SAFETY: as in `initialize`.
    if let Some(tool) = unsafe { second_tool.as_ref() }
        && let Some(finalize) = tool.finalize
    {
        // SAFETY: it is the tool's own finalizer, with its own data.
        unsafe { finalize(&tool.tool_data) };
    }
}

unsafe extern "C" fn look_up(name: *const c_char) -> *mut c_void {
    // SAFETY: a tool passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    match name.to_bytes() {
        b"ompt_set_callback" => set_callback as _,
        b"ompt_get_callback" => get_callback as _,
        b"ompt_get_parallel_info" => inquiry::parallel_info::<{ tool_data::SECOND_TOOL }> as _,
        b"ompt_get_task_info" => inquiry::task_info::<{ tool_data::SECOND_TOOL }> as _,
        _ => runtime::look_up(name),
    }
}

extern "C" fn set_callback(event: c_int, callback: *const ()) -> c_int {
    if !(0..EVENTS as c_int).contains(&event) || !has_second_tool() && !callback.is_null() {
        return SET_ERROR;
    }
    let before = Receivers::of(event).second_tool.swap(callback.cast_mut(), SeqCst);
    match (callback.is_null(), before.is_null()) {
        (false, _) => {
            transparently(registration::register).map_or(SET_ERROR, |all| all[event as usize])
        }
        (true, false) => registration::withdraw(event),
        (true, true) => SET_ALWAYS,
    }
}

extern "C" fn get_callback(event: c_int, callback: &mut *const ()) -> c_int {
    if !(0..EVENTS as c_int).contains(&event) {
        return 0;
    }
    let registered = Receivers::of(event).second_tool.load(SeqCst);
    if !registered.is_null() {
        *callback = registered;
    }
    (!registered.is_null()).into()
}
