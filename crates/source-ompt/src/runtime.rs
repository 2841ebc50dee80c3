//! What is known of the OpenMP runtime: whether it has asked for a tool, and how to call it.

use crate::abi::{Lookup, StartToolResult};
use rocprof_os::{Object, in_each_object};
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, Ordering::SeqCst};

/// The runtime's name and version, once we have become its tool.
pub(crate) static VERSION: OnceLock<String> = OnceLock::new();
/// Whether the runtime has called `ompt_start_tool`.
pub(crate) static HAS_ASKED_FOR_TOOL: AtomicBool = AtomicBool::new(false);
/// Whether the runtime has initialized us: 0, then -1 while that is in progress, then 1.
pub(crate) static INITIALIZED: AtomicI32 = AtomicI32::new(0);
/// Whether the runtime has finalized us, with the same values.
pub(crate) static FINALIZED: AtomicI32 = AtomicI32::new(0);
/// The tool that the runtime would have taken without us, or null.
pub(crate) static OTHER_TOOL: AtomicPtr<StartToolResult> = AtomicPtr::new(null_mut());

static LOOKUP: AtomicPtr<()> = AtomicPtr::new(null_mut());

/// Returns whether OpenMP has started without us. It takes no tool after that.
pub fn has_started_without_us() -> bool {
    HAS_ASKED_FOR_TOOL.load(SeqCst) && VERSION.get().is_none()
}

/// Returns whether the runtime has initialized us, and whether it has finalized us. Each is 0 for
/// no, -1 while in progress, and 1 for yes.
pub fn progress() -> [c_int; 2] {
    [INITIALIZED.load(SeqCst), FINALIZED.load(SeqCst)]
}

#[inline(always)]
pub(crate) fn is_finalized() -> bool {
    FINALIZED.load(SeqCst) != 0
}

pub(crate) fn has_second_tool() -> bool {
    !OTHER_TOOL.load(SeqCst).is_null()
}

pub(crate) fn is_libomp(object: &Object) -> bool {
    object.definition(c"__kmpc_fork_call").is_some()
}

/// Returns whether an address is in libomp, if that is a library of its own.
pub(crate) fn is_in_libomp(address: usize) -> bool {
    static LIBRARIES: OnceLock<Vec<Range<usize>>> = OnceLock::new();
    let code = |it: &Object| (!it.path.is_empty() && is_libomp(it)).then(|| it.constants());
    LIBRARIES.get_or_init(|| in_each_object(code)).iter().any(|code| code.contains(&address))
}

pub(crate) fn is_libomptarget(object: &Object) -> bool {
    object.definition(c"__tgt_target_mapper").is_some()
}

/// Sets the runtime's lookup function, or clears it when the runtime shuts down.
pub(crate) fn set_lookup(lookup: Option<Lookup>) {
    LOOKUP.store(lookup.map_or(null_mut(), |lookup| lookup as *mut ()), SeqCst);
}

/// Returns one of the runtime's entry points, or null.
pub(crate) fn look_up(name: &CStr) -> *mut c_void {
    // SAFETY: the pointer is null or the runtime's lookup function, which takes any C string.
    unsafe {
        let lookup: Option<Lookup> = std::mem::transmute(LOOKUP.load(SeqCst));
        lookup.map_or(null_mut(), |lookup| lookup(name.as_ptr()))
    }
}
