//! Detects a runtime's library before the program's first call, however and whenever it is loaded.

use crate::{ensure_started, hip};
use rocprof_os::{Library, List, Object, in_each_object, transparently};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Says which libraries a source needs to hear of.
struct Watcher {
    /// Returns whether a loaded object is one of them. Each object of every process is put to it.
    is_wanted: fn(&Object) -> bool,
    /// Is called once for each of them, which then stays loaded. It usually runs under the loader's
    /// lock and before the library's constructors, so it must call nothing that needs those.
    attach: fn(&'static Library),
}

#[rustfmt::skip]
const WATCHERS: &[Watcher] = &[
    Watcher { is_wanted: rocprof_source_rccl::is_runtime, attach: attach_to_rccl },
    Watcher { is_wanted: rocprof_source_ompt::is_libgomp, attach: rocprof_source_ompt::attach_to_libgomp },
    Watcher { is_wanted: rocprof_source_mpi::is_runtime, attach: rocprof_source_mpi::attach },
    Watcher { is_wanted: rocprof_source_torch::is_runtime, attach: rocprof_source_torch::attach },
    Watcher { is_wanted: rocprof_stacks::Python::is_runtime, attach: rocprof_stacks::Python::attach },
];

/// The libraries that have been given to a watcher.
static ANNOUNCED: List<Library> = List::new();
/// Whether [`announce_loaded`] is to run when the executable starts.
static IS_POSTPONED: AtomicBool = AtomicBool::new(false);

/// Runs just before the constructors of each library that is loaded. Every library's `_init` calls
/// a function of this name if there is one. The name is gprof's, whose own definition in an
/// executable wins. Interposing `dlopen` instead would change whose search path it uses.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym library_starts);
}

extern "C" fn library_starts(caller: usize) {
    rocprof_stacks::library_loaded();
    transparently(|| {
        let (mut is_hip, mut is_executable) = (false, false);
        announce(|object| {
            let is_starting = object.contains(caller);
            is_hip |= is_starting && rocprof_source_hip::is_runtime(object);
            is_executable |= is_starting && object.path.is_empty();
            is_starting
        });
        if is_executable && IS_POSTPONED.swap(false, Relaxed) {
            announce(|_| true);
        }
        if is_hip {
            hip::runtime_starts();
        }
    });
}

/// Announces the libraries whose start we could not see: those that were there before this library
/// was opened, or all that a program has linked if it has a `__gmon_start__` of its own.
pub(crate) fn announce_loaded() {
    transparently(|| announce(|_| true));
}

/// Does that once all linked libraries are initialized. Announcing one sooner would run its
/// constructors out of their order.
pub(crate) fn announce_loaded_later() {
    IS_POSTPONED.store(true, Relaxed);
}

fn attach_to_rccl(library: &'static Library) {
    if !crate::environment::is_privileged() && rocprof_client_sdk::are_clients_expected() {
        rocprof_source_rccl::at_first_call(crate::clients::discover);
    }
    rocprof_source_rccl::attach(library);
}

fn announce(mut is_candidate: impl FnMut(&Object) -> bool) {
    let found = in_each_object(|object| {
        let is_wanted = |watcher: &&Watcher| (watcher.is_wanted)(object);
        let watchers: Vec<_> =
            is_candidate(object).then(|| WATCHERS.iter().filter(is_wanted).collect())?;
        (!watchers.is_empty()).then(|| (Library::of(object), watchers))
    });
    for (library, watchers) in found {
        if ANNOUNCED.iter().any(|known| known.extent == library.extent) {
            continue;
        }
        let library = ANNOUNCED.push(library);
        if library.keep_loaded() {
            ensure_started();
            watchers.iter().for_each(|watcher| (watcher.attach)(library));
        }
    }
}
