//! Recognizes RCCL as it is loaded, and wraps its functions once somebody wants them.

use crate::functions::{ORIGINAL_BCAST, ORIGINALS};
use crate::kernels::Observer;
use crate::wrappers::{wrapper_of, wrapper_of_bcast};
use crate::{datatypes, record};
use rocprof_core::{Thread, is_kind_selected};
use rocprof_os::{Hook, Library, Object};
use rocprof_record::{Kind, RcclFunction};
use std::ffi::CString;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// Has the first RCCL that was loaded, since a wrapper can serve only one.
static OBSERVER: OnceLock<Observer> = OnceLock::new();
static HAS_SECOND_LIBRARY: AtomicBool = AtomicBool::new(false);
static IS_WRAPPING_BEGUN: AtomicBool = AtomicBool::new(false);
/// The number of functions that are wrapped.
static WRAPPED: AtomicUsize = AtomicUsize::new(0);

/// Returns whether a loaded object is RCCL.
pub fn is_runtime(object: &Object) -> bool {
    // The symbol alone would not tell, since NCCL and other tools define it too.
    object.file_name().starts_with(b"librccl") && object.definition(c"ncclGetUniqueId").is_some()
}

/// Learns of an RCCL that has been loaded, and wraps its functions if they are wanted.
pub fn attach(library: &'static Library) {
    if OBSERVER.set(Observer(library)).is_ok() {
        wrap_if_wanted();
    } else if !HAS_SECOND_LIBRARY.swap(true, SeqCst) {
        Thread::describe_now(note_second_library);
    }
}

/// Wraps all functions, whichever are traced, since sequence numbers must count every call.
pub(crate) fn wrap_if_wanted() {
    let Some(observer) = OBSERVER.get() else { return };
    let is_wanted = is_kind_selected(Kind::Rccl) || record::awaits_first_call();
    if !is_wanted || IS_WRAPPING_BEGUN.swap(true, SeqCst) {
        return;
    }
    datatypes::prepare();
    rocprof_source_hsa::observe_kernels(observer);
    rocprof_source_hip::observe_graphs(observer);
    let name_of = |function: &RcclFunction| CString::new(function.name()).unwrap_or_default();
    let names = Vec::from_iter(RcclFunction::ALL.iter().map(name_of));
    let functions = RcclFunction::ALL.iter().zip(&names).zip(&ORIGINALS);
    let hooks = functions
        .map(|((&function, name), original)| Hook { name, wrapper: wrapper_of(function), original })
        .chain([Hook {
            name: c"ncclBcast",
            wrapper: wrapper_of_bcast(),
            original: &ORIGINAL_BCAST,
        }]);
    let hooks = Vec::from_iter(hooks);
    // SAFETY: each wrapper has the signature of its function.
    WRAPPED.store(unsafe { observer.0.interpose(&hooks) }, SeqCst);
    // RCCL's own threads call its exports too, and those calls are not the program's.
    let original_of = |bound| {
        hooks.iter().find(|hook| hook.wrapper == bound).map(|hook| hook.original.load(SeqCst))
    };
    // SAFETY: each wrapper is replaced by the function that it wraps.
    observer.0.inspect(|rccl| unsafe { rccl.rebind(original_of) });
    Thread::describe_now(describe_wrapped);
}

/// Notes in the trace what is traced of RCCL, if it is loaded.
pub(crate) fn describe(thread: &mut Thread) {
    describe_wrapped(thread);
    if HAS_SECOND_LIBRARY.load(SeqCst) {
        note_second_library(thread);
    }
}

fn describe_wrapped(thread: &mut Thread) {
    if let count @ 1.. = WRAPPED.load(SeqCst) {
        datatypes::names().for_each(|name| _ = thread.symbol(name));
        thread.note(Kind::Rccl.name(), true, &format!("{count} functions, through its symbols"));
    }
}

fn note_second_library(thread: &mut Thread) {
    thread.note(Kind::Rccl.name(), false, "a second RCCL is loaded, and only the first is traced");
}
