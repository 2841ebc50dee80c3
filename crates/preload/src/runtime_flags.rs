//! Saves at exit which runtimes this process had, so that the launcher can explain an empty trace.

use crate::exit::on_exit;
use rocprof_core::is_kind_selected;
use rocprof_os::{in_each_object, transparently};
use rocprof_record::Kind;
use rocprof_settings::{RuntimeFlag, RuntimeFlags};
use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_ROCR_STARTED: AtomicBool = AtomicBool::new(false);

/// Holds the argument of the exit handler.
struct Destination {
    directory: PathBuf,
    /// The process that is to save the flags. A forked child must not look for libraries, since it
    /// may have inherited the dynamic loader's lock.
    pid: u32,
}

/// Registers the exit handler that saves the flags in the launcher's directory.
pub(crate) fn save_at_exit(directory: PathBuf) {
    let destination = Box::new(Destination { directory, pid: std::process::id() });
    // SAFETY: the library is never unloaded, and the box is never freed.
    unsafe { on_exit(at_exit, Box::into_raw(destination).cast()) };
}

/// Notes that ROCr has started. By the exit it may have been shut down and unloaded.
pub(crate) fn rocr_has_started() {
    HAS_ROCR_STARTED.store(true, Relaxed);
}

extern "C" fn at_exit(_: c_int, destination: *mut c_void) {
    // SAFETY: it is the box from above.
    let destination = unsafe { &*destination.cast::<Destination>() };
    if destination.pid == std::process::id() {
        transparently(|| current_flags().save_in(&destination.directory));
    }
}

fn current_flags() -> RuntimeFlags {
    let is_loaded = |name: &[u8]| {
        !in_each_object(|object| object.file_name().starts_with(name).then_some(())).is_empty()
    };
    let has_rocr_started = HAS_ROCR_STARTED.load(Relaxed);
    let has_openmp_started =
        rocprof_source_ompt::progress()[0] != 0 || rocprof_source_ompt::has_libgomp_run();
    RuntimeFlags::default()
        .with(RuntimeFlag::Exit, true)
        .with(RuntimeFlag::WantsAny, Kind::ALL.into_iter().any(is_kind_selected))
        .with(RuntimeFlag::WantsGpu, rocprof_source_hsa::is_wanted() || is_kind_selected(Kind::Hip))
        .with(RuntimeFlag::RocrLoaded, has_rocr_started || is_loaded(b"libhsa-runtime64"))
        .with(RuntimeFlag::RocrAttached, has_rocr_started)
        .with(RuntimeFlag::WantsOpenMp, is_kind_selected(Kind::Ompt))
        .with(RuntimeFlag::LibgompLoaded, is_loaded(b"libgomp"))
        .with(RuntimeFlag::LibompLoaded, is_loaded(b"libomp.") || is_loaded(b"libiomp5"))
        .with(RuntimeFlag::OpenMpAttached, has_openmp_started)
        .with(RuntimeFlag::MpiAttached, rocprof_source_mpi::libraries().any(|is_traced| is_traced))
        .with(RuntimeFlag::MpiLeftAlone, rocprof_source_mpi::libraries().any(|traced| !traced))
        .with(RuntimeFlag::WantsMarkers, is_kind_selected(Kind::Marker))
        .with(RuntimeFlag::ClientStarted, rocprof_client_sdk::has_clients())
        .with(RuntimeFlag::ClientOfOtherSdk, crate::clients::has_client_of_other_sdk())
}
