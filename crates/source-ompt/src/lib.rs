//! OpenMP events, through the OMPT interface of LLVM's libomp.
//!
//! Begin and end callbacks become one record on the thread's stack of scopes. OpenMP does not
//! always pair them: an end may be missing, late, or on another thread. All of that is normal.
//! Nothing is allocated for a task, so nothing can leak.
//!
//! That is the tracer's view. Clients and a second tool get the callbacks themselves, through the
//! [`relay`].

mod abi;
mod callbacks;
mod guest;
mod ledger;
mod libgomp;
mod libomp;
mod mutex;
mod offload;
mod region;
mod relay;
mod scope;
mod task;
mod work;

pub use abi::StartToolResult;
pub use libgomp::warn_about_libgomp;
pub use offload::connection::register_images;
pub use relay::words::{FIRST_CLIENT, MAX_TOOLS};

use abi::{Data, Lookup, StartTool};
use rocprof_core::{Source, Thread, interest, is_kind_selected, is_selected};
use rocprof_os::fast_local;
use rocprof_os::transparently;
use rocprof_record::Kind;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

static RUNTIME_VERSION: OnceLock<String> = OnceLock::new();
static WAS_ASKED: AtomicBool = AtomicBool::new(false);
/// Each is 0, then -1 while it is in progress, then 1.
static INITIALIZED: AtomicI32 = AtomicI32::new(0);
static FINALIZED: AtomicI32 = AtomicI32::new(0);

fast_local!(fn is_searching_for_tool() -> &Cell<bool>);

pub struct Ompt;

impl Source for Ompt {
    fn selection_changed(&self) {
        callbacks::register();
    }

    fn describe(&self, thread: &mut Thread) {
        let source = Kind::Ompt.name();
        if let Some(version) = RUNTIME_VERSION.get() {
            thread.note(source, true, version);
        } else if libgomp::was_found() {
            thread.note(source, false, "GCC's libgomp has no OMPT");
        }
        libomp::describe(thread);
        offload::device::describe(thread);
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

fn is_wanted() -> bool {
    is_kind_selected(Kind::Ompt) || relay::ops().any(is_selected)
}

/// Makes sure that the OpenMP runtimes that are loaded will call `ours`, and report their devices.
pub fn come_first(ours: StartTool) {
    guest::come_first(ours);
    offload::connection::assist();
}

/// Whether OpenMP has started without us. It takes no tool after that.
pub fn has_started_without_us() -> bool {
    WAS_ASKED.load(SeqCst) && RUNTIME_VERSION.get().is_none()
}

/// Whether the runtime has initialized us, and whether it has finalized us.
pub fn progress() -> [c_int; 2] {
    [INITIALIZED.load(SeqCst), FINALIZED.load(SeqCst)]
}

/// To be called after a client's context has started.
pub fn client_has_started() {
    if relay::ops().any(|op| !interest(op).is_empty()) {
        callbacks::admit_clients();
        if callbacks::is_connected() {
            relay::announce_functions();
        }
        callbacks::register();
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

    WAS_ASKED.store(true, SeqCst);
    let ours =
        if is_wanted() { std::ptr::from_ref(&TOOL).cast_mut() } else { std::ptr::null_mut() };
    // The other tool may be a client, which comes back through `rocprofiler_ompt_start_tool`.
    if is_searching_for_tool().replace(true) {
        return ours;
    }
    // If we decline, the runtime goes through `OMP_TOOL_LIBRARIES` itself.
    // SAFETY: the caller's own arguments.
    let other = transparently(|| unsafe {
        guest::find(omp_version, runtime_version, ours, !ours.is_null())
    })
    .flatten();
    is_searching_for_tool().set(false);
    if ours.is_null() {
        return other.map_or(ours, |other| other.as_ptr());
    }
    other.inspect(|&other| guest::invite(other));

    let version = if runtime_version.is_null() { c"OMPT".as_ptr() } else { runtime_version };
    // SAFETY: the caller's promise.
    let version = unsafe { CStr::from_ptr(version) };
    transparently(|| {
        RUNTIME_VERSION.get_or_init(|| version.to_string_lossy().into_owned());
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
            relay::clients::make_way_for_tracer();
        }
        libomp::prepare(lookup);
        callbacks::connect(lookup);
        relay::inquiry::connect();
        guest::initialize(initial_device);
        callbacks::register();
        relay::announce_functions();
        callbacks::is_connected()
    };
    let is_connected = transparently(connect).unwrap_or(false);
    INITIALIZED.store(1, SeqCst);
    is_connected.into()
}

/// libomp has reported its last ends by now. `ompt_finalize_tool` would bring this about sooner,
/// but it shuts OpenMP down under the program's feet.
///
/// This is the process's exit, or a hard pause, after which libomp may start again.
extern "C" fn finalize(_tool_data: *const Data) {
    FINALIZED.store(-1, SeqCst);
    guest::finalize();
    transparently(|| {
        callbacks::disconnect();
        relay::inquiry::connect();
        libomp::has_shut_down();
    });
    FINALIZED.store(1, SeqCst);
}

#[inline(always)]
fn is_finalized() -> bool {
    FINALIZED.load(SeqCst) != 0
}

/// Takes up a runtime that starts again. The tracer and the clients carry on where they were.
fn resume(lookup: Lookup) {
    FINALIZED.store(0, SeqCst);
    callbacks::connect(lookup);
    relay::inquiry::connect();
    callbacks::register();
}
