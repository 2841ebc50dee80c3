//! Leaves the launcher word of the runtimes that this process had, in case its trace is empty.

use crate::exit::on_exit;
use rocprof_core::is_kind_selected;
use rocprof_os::{in_each_object, transparently};
use rocprof_record::Kind;
use rocprof_settings::{RuntimeFlag, RuntimeFlags};
use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_MET_ROCR: AtomicBool = AtomicBool::new(false);

struct Addressee {
    directory: PathBuf,
    /// A forked child may have inherited the dynamic loader's lock.
    pid: u32,
}

pub(crate) fn leave_at_exit(directory: PathBuf) {
    let addressee = Box::new(Addressee { directory, pid: std::process::id() });
    // SAFETY: the library is never unloaded, and the box is never freed.
    unsafe { on_exit(at_exit, Box::into_raw(addressee).cast()) };
}

/// By the exit it may have been shut down and unloaded.
pub(crate) fn rocr_has_started() {
    HAS_MET_ROCR.store(true, Relaxed);
}

extern "C" fn at_exit(_: c_int, addressee: *mut c_void) {
    // SAFETY: it is the box from above.
    let addressee = unsafe { &*addressee.cast::<Addressee>() };
    if addressee.pid == std::process::id() {
        transparently(|| look().save_in(&addressee.directory));
    }
}

fn look() -> RuntimeFlags {
    let is_loaded = |name: &[u8]| {
        !in_each_object(|object| object.file_name().starts_with(name).then_some(())).is_empty()
    };
    let has_met_rocr = HAS_MET_ROCR.load(Relaxed);
    RuntimeFlags::default()
        .with(RuntimeFlag::Exit, true)
        .with(RuntimeFlag::WantsAny, Kind::ALL.into_iter().any(is_kind_selected))
        .with(RuntimeFlag::WantsGpu, rocprof_source_hsa::is_wanted() || is_kind_selected(Kind::Hip))
        .with(RuntimeFlag::RocrLoaded, has_met_rocr || is_loaded(b"libhsa-runtime64"))
        .with(RuntimeFlag::RocrAttached, has_met_rocr)
        .with(RuntimeFlag::WantsOpenMp, is_kind_selected(Kind::Ompt))
        .with(RuntimeFlag::LibgompLoaded, is_loaded(b"libgomp"))
        .with(RuntimeFlag::LibompLoaded, is_loaded(b"libomp.") || is_loaded(b"libiomp5"))
        .with(RuntimeFlag::OpenMpAttached, rocprof_source_ompt::progress()[0] != 0)
        .with(RuntimeFlag::WantsMarkers, is_kind_selected(Kind::Marker))
        .with(RuntimeFlag::ClientStarted, rocprof_client_sdk::has_clients())
        .with(RuntimeFlag::ClientOfOtherSdk, crate::clients::has_client_of_other_sdk())
}
