//! Loaded code objects and their kernels: what a packet's `kernel_object` is called.

mod cache;
mod inspect;
mod rules;

pub(crate) use cache::KernelCache;
pub use inspect::{CodeObject, KernelSymbol};
pub use rules::{KernelRules, rule_kernels};

use crate::blits::Blit;
use crate::calls::real;
use crate::session::Session;
use hsa_sys::*;
use rocprof_core::{Thread, clock, is_selected};
use rocprof_os::{lock, transparently};
use rocprof_record::{Op, TextId, definition};
use rules::KernelVerdict;
use rustc_hash::FxHashMap;
use std::ffi::c_char;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Mutex, OnceLock};

static OBSERVER: OnceLock<Observer> = OnceLock::new();

// Both count from 1 across the process; 0 is "unknown".
static LAST_CODE_OBJECT_ID: AtomicU64 = AtomicU64::new(0);
static LAST_KERNEL_ID: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Default)]
pub(crate) struct Kernel {
    pub(crate) id: u32,
    pub(crate) name: TextId,
    /// HIP slips it into the first launch that needs it, so it is no part of a graph.
    pub(crate) is_one_off: bool,
    /// It is set for the kernels with which HIP copies and fills memory.
    pub(crate) blit: Option<Blit>,
    pub(crate) verdict: Option<&'static KernelVerdict>,
}

/// Runs on the program's thread, outside every lock of ours.
pub struct Observer {
    /// There is a new one among the [`executables`].
    pub loaded: fn(),
    /// An executable is about to be destroyed.
    pub unloading: fn(ExecutableId),
}

/// The ID of its first code object. Unlike a handle, it is never used again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExecutableId(u64);

struct Executable {
    code_object_ids: Range<u64>,
    first_kernel_id: u64,
    kernel_objects: Vec<u64>,
}

#[derive(Default)]
struct Loaded {
    kernels: FxHashMap<u64, Kernel>,
    executables: FxHashMap<u64, Executable>,
}

#[derive(Default)]
pub(crate) struct CodeObjects {
    loaded: Mutex<Loaded>,
    /// Counts the executables destroyed, whose addresses may now name other kernels.
    unloads: AtomicU64,
}

pub fn observe_executables(observer: Observer) {
    let _ = OBSERVER.set(observer);
}

/// Those that are loaded, oldest first.
pub fn executables() -> Vec<ExecutableId> {
    let Some(session) = Session::current() else { return Vec::new() };
    let mut ids: Vec<_> =
        lock(&session.code_objects.loaded).executables.values().map(Executable::id).collect();
    ids.sort_unstable();
    ids
}

/// Empty if it is gone. The runtime is asked again, so that nobody else pays to keep all this.
pub fn code_objects_of(id: ExecutableId) -> Vec<CodeObject> {
    let Some(session) = Session::current() else { return Vec::new() };
    let loaded = lock(&session.code_objects.loaded);
    let found = loaded.executables.iter().find(|(_, executable)| executable.id() == id);
    found.map_or(Vec::new(), |(&handle, executable)| {
        let mut objects = inspect::code_objects(session, hsa_executable_t { handle });
        executable.number(&mut objects);
        objects
    })
}

impl Executable {
    fn new(objects: &[CodeObject]) -> Self {
        let kernels = objects.iter().flat_map(|object| &object.kernels);
        let kernel_objects: Vec<u64> = kernels.map(|kernel| kernel.facts.kernel_object).collect();
        let first = LAST_CODE_OBJECT_ID.fetch_add(objects.len() as u64, Relaxed) + 1;
        Self {
            code_object_ids: first..first + objects.len() as u64,
            first_kernel_id: LAST_KERNEL_ID.fetch_add(kernel_objects.len() as u64, Relaxed) + 1,
            kernel_objects,
        }
    }

    fn id(&self) -> ExecutableId {
        ExecutableId(self.code_object_ids.start)
    }

    /// A frozen executable lists its contents in the same order every time.
    fn number(&self, objects: &mut [CodeObject]) {
        let mut kernel_ids = self.first_kernel_id..;
        for (object, id) in objects.iter_mut().zip(self.code_object_ids.clone()) {
            object.facts.code_object_id = id;
            for (kernel, kernel_id) in object.kernels.iter_mut().zip(&mut kernel_ids) {
                (kernel.facts.code_object_id, kernel.facts.kernel_id) = (id, kernel_id);
            }
        }
    }
}

impl CodeObjects {
    pub(crate) fn are_wanted() -> bool {
        is_selected(Op::KERNEL) || is_selected(Op::CODE_OBJECT)
    }

    /// Finds those that were loaded before anybody asked.
    pub(crate) fn catch_up(&self, session: &Session) {
        inspect::frozen_executables()
            .into_iter()
            .for_each(|executable| self.register(session, executable));
    }

    /// The runtime is shutting down.
    pub(crate) fn close(&self) {
        let loaded = std::mem::take(&mut *lock(&self.loaded));
        let mut ids: Vec<_> = loaded.executables.values().map(Executable::id).collect();
        ids.sort_unstable();
        OBSERVER.get().inspect(|observer| ids.into_iter().rev().for_each(observer.unloading));
    }

    fn register(&self, session: &Session, handle: hsa_executable_t) {
        let mut objects = inspect::code_objects(session, handle);
        if objects.is_empty() || lock(&self.loaded).executables.contains_key(&handle.handle) {
            return;
        }
        let executable = Executable::new(&objects);
        executable.number(&mut objects);
        let define = |thread: &mut Thread| {
            objects.iter().flat_map(|object| define(thread, object)).collect()
        };
        let kernels: Vec<_> = Thread::with_own(define).unwrap_or_default();
        let mut loaded = lock(&self.loaded);
        loaded.kernels.extend(kernels);
        loaded.executables.insert(handle.handle, executable);
    }

    fn unregister(&self, handle: hsa_executable_t) -> Option<ExecutableId> {
        let mut loaded = lock(&self.loaded);
        let gone = loaded.executables.remove(&handle.handle)?;
        for kernel_object in &gone.kernel_objects {
            loaded.kernels.remove(kernel_object);
        }
        self.unloads.fetch_add(1, Release);
        drop(loaded);
        let (ids, unloaded) = (gone.code_object_ids.clone(), clock::now());
        Thread::with_own(|thread| {
            ids.for_each(|id| thread.define(definition::CodeObjectUnload { id, unloaded }))
        });
        Some(gone.id())
    }
}

/// Tells the trace of a code object. Returns its kernels, by address.
fn define(thread: &mut Thread, object: &CodeObject) -> Vec<(u64, Kernel)> {
    let uri = thread.symbol(object.uri.to_bytes());
    thread.define(definition::CodeObject {
        agent: object.agent.0.into(),
        id: object.facts.code_object_id,
        uri,
        load_base: object.facts.load_base,
        load_size: object.facts.load_size,
        loaded: clock::now(),
    });
    let define_kernel = |KernelSymbol { facts, name }: &KernelSymbol| {
        let is_one_off = name.to_bytes().starts_with(b"__amd_rocclr_initHeap");
        let symbol = name.to_bytes().strip_suffix(b".kd").unwrap_or(name.to_bytes());
        let (name, verdict) = (thread.symbol(symbol), KernelVerdict::on(symbol));
        thread.define(definition::KernelSymbol {
            id: facts.kernel_id,
            code_object: facts.code_object_id,
            name,
            kernel_object: facts.kernel_object,
            kernarg_bytes: facts.kernarg_segment_size.into(),
            lds_bytes: facts.group_segment_size.into(),
            scratch_bytes: facts.private_segment_size.into(),
        });
        thread.define(definition::KernelRegisters {
            id: facts.kernel_id,
            scalar: facts.sgpr_count.into(),
            vector: facts.arch_vgpr_count.into(),
            accumulation: facts.accum_vgpr_count.into(),
        });
        let (id, blit) = (facts.kernel_id as u32, Blit::named(symbol));
        (facts.kernel_object, Kernel { id, name, is_one_off, blit, verdict })
    };
    object.kernels.iter().map(define_kernel).collect()
}

pub(crate) unsafe extern "C-unwind" fn freeze(
    executable: hsa_executable_t,
    options: *const c_char,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    let status = unsafe { real::hsa_executable_freeze(executable, options) };
    if let Some(session) = Session::current().filter(|_| status == HSA_STATUS_SUCCESS) {
        transparently(|| {
            session.code_objects.register(session, executable);
            OBSERVER.get().inspect(|observer| (observer.loaded)());
        });
    }
    status
}

pub(crate) unsafe extern "C-unwind" fn destroy(executable: hsa_executable_t) -> hsa_status_t {
    if let Some(session) = Session::current() {
        transparently(|| {
            session.code_objects.unregister(executable).map(OBSERVER.get()?.unloading)
        });
    }
    // SAFETY: the program's own call, passed on.
    unsafe { real::hsa_executable_destroy(executable) }
}
