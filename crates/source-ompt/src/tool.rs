//! The OMPT tool itself: what the runtime calls to find, initialize and finalize it.

use crate::abi::{Data, Lookup, StartTool, StartToolResult};
use crate::relay::{self, is_wanted};
use crate::runtime::{self, FINALIZED, INITIALIZED};
use crate::{libgomp, libomp, libomptarget, offload, region, registration};
use crate::{restart, scope, second_tool};
use rocprof_core::{Source, Thread, interest, is_kind_selected};
use rocprof_os::{fast_local, transparently};
use rocprof_record::{Kind, Record, Ticks};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::atomic::Ordering::SeqCst;

fast_local!(fn is_searching_for_tool() -> &Cell<bool>);

/// Gives the core this source's hooks.
pub struct Ompt;

impl Source for Ompt {
    fn selection_changed(&self) {
        registration::register();
    }

    fn describe(&self, thread: &mut Thread) {
        if let Some(version) = runtime::VERSION.get() {
            thread.note(Kind::Ompt.name(), true, version);
        }
        libgomp::describe(thread);
        libomp::describe(thread);
        restart::describe(thread);
        offload::device::describe(thread);
    }

    fn unreported_end(&self, record: &Record) -> Option<Ticks> {
        libgomp::unreported_end(record)
    }

    fn thread_exits(&self) {
        region::thread_exits();
    }

    fn forked(&self) {
        relay::clients::forked();
        scope::forked();
        region::forked();
    }
}

/// Makes sure that the OpenMP runtimes that are loaded will call `ours`, and report their devices.
pub fn come_first(ours: StartTool) {
    second_tool::come_first(ours);
    libomptarget::hook_libomptarget();
}

/// Registers the callbacks that clients need. Call it after a client's context has started.
pub fn client_has_started() {
    if relay::ops().any(|op| !interest(op).is_empty()) {
        registration::note_client_start();
        if registration::is_connected() {
            relay::deliver_entry_points();
        }
        registration::register();
    }
}

/// Answers the OpenMP runtime's search for a tool. If nobody wants its events, another tool does.
///
/// # Safety
/// `runtime_version` is a C string, or null.
pub unsafe fn start_tool(
    omp_version: c_uint,
    runtime_version: *const c_char,
) -> *mut StartToolResult {
    static TOOL: StartToolResult = StartToolResult {
        initialize: Some(initialize),
        finalize: Some(finalize),
        tool_data: Data::new(0),
    };

    runtime::HAS_ASKED_FOR_TOOL.store(true, SeqCst);
    let ours =
        if is_wanted() { std::ptr::from_ref(&TOOL).cast_mut() } else { std::ptr::null_mut() };
    // The other tool may be a client, which comes back through `rocprofiler_ompt_start_tool`.
    if is_searching_for_tool().replace(true) {
        return ours;
    }
    // If we decline, the runtime goes through `OMP_TOOL_LIBRARIES` itself.
    // SAFETY: the caller's own arguments.
    let other = transparently(|| unsafe {
        second_tool::find(omp_version, runtime_version, ours, !ours.is_null())
    })
    .flatten();
    is_searching_for_tool().set(false);
    if ours.is_null() {
        return other.map_or(ours, |other| other.as_ptr());
    }
    if let Some(other) = other {
        runtime::OTHER_TOOL.store(other.as_ptr(), SeqCst);
    }

    let version = if runtime_version.is_null() { c"OMPT".as_ptr() } else { runtime_version };
    // SAFETY: the caller's promise.
    let version = unsafe { CStr::from_ptr(version) };
    transparently(|| {
        runtime::VERSION.get_or_init(|| version.to_string_lossy().into_owned());
        tracing::info!("attached to {version:?}");
        Thread::describe_now(|thread| Ompt.describe(thread));
    });
    ours
}

extern "C" fn initialize(lookup: Lookup, initial_device: c_int, _tool_data: *const Data) -> c_int {
    INITIALIZED.store(-1, SeqCst);
    FINALIZED.store(0, SeqCst);
    let connect = || {
        if is_kind_selected(Kind::Ompt) {
            relay::clients::use_detached_scopes();
        }
        libomp::prepare(lookup);
        restart::watch(lookup);
        runtime::set_lookup(Some(lookup));
        relay::inquiry::connect();
        second_tool::initialize(initial_device);
        registration::register();
        relay::deliver_entry_points();
        registration::is_connected()
    };
    let is_connected = transparently(connect).unwrap_or(false);
    INITIALIZED.store(1, SeqCst);
    is_connected.into()
}

/// Runs at the process's exit, or at a hard pause, after which libomp may start again.
///
/// libomp has reported its last ends by now. `ompt_finalize_tool` would bring this about sooner,
/// but it shuts OpenMP down while the program may still use it.
extern "C" fn finalize(_tool_data: *const Data) {
    FINALIZED.store(-1, SeqCst);
    second_tool::finalize();
    transparently(|| {
        registration::disconnect();
        relay::inquiry::connect();
        libomp::has_shut_down();
    });
    FINALIZED.store(1, SeqCst);
}
