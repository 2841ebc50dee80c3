//! Keeps track of the loaded code objects, so that a packet's `kernel_object` has a name and an ID.

mod cache;
mod host_functions;
mod inspect;
mod rename;
mod rules;

pub(crate) use cache::KernelCache;
pub use host_functions::HostFunction;
pub use inspect::{CodeObject, KernelSymbol};
pub(crate) use rename::forget_marks;
pub use rename::name_next_kernels;
pub use rules::{KernelRules, KernelTests, set_capture_tests, set_kernel_rules};

use crate::blits::Blit;
use crate::calls::real;
use crate::runtime::Runtime;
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

// Both IDs count from 1 across the process, and zero means that the kernel is not known.
static LAST_CODE_OBJECT_ID: AtomicU64 = AtomicU64::new(0);
static LAST_KERNEL_ID: AtomicU64 = AtomicU64::new(0);

/// What a launch needs to know about its kernel.
#[derive(Clone, Copy, Default)]
pub(crate) struct Kernel {
    pub(crate) id: u32,
    pub(crate) name: TextId,
    /// Whether HIP adds it before the first launch that needs it, so that it is no node of a graph.
    pub(crate) is_one_off: bool,
    /// Whether the [`KernelObserver`](crate::KernelObserver) is to see its launches.
    pub(crate) is_observed: bool,
    /// What the kernel does, if it is one of those with which HIP copies and fills memory.
    pub(crate) blit: Option<Blit>,
    pub(crate) verdict: Option<&'static KernelVerdict>,
}

/// Callbacks for changes to the executables. They run on the program's thread, with no lock of
/// ours.
pub struct Observer {
    /// Is called when there is a new one among the [`executables`].
    pub loaded: fn(),
    /// Is called just before an executable is destroyed.
    pub unloading: fn(ExecutableId),
}

/// Names an executable by the ID of its first code object. Unlike a handle, it is never used again.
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

/// Sets the process's one observer of executables.
pub fn observe_executables(observer: Observer) {
    let _ = OBSERVER.set(observer);
}

/// Returns the executables that are loaded, oldest first.
pub fn executables() -> Vec<ExecutableId> {
    let Some(runtime) = Runtime::current() else { return Vec::new() };
    let mut ids: Vec<_> =
        lock(&CodeObjects::of(runtime).loaded).executables.values().map(Executable::id).collect();
    ids.sort_unstable();
    ids
}

/// Returns an executable's code objects, or none if it has been destroyed. It asks the runtime
/// again, so that a process with no plugin does not pay to keep all these details.
pub fn code_objects_of(id: ExecutableId) -> Vec<CodeObject> {
    let Some(runtime) = Runtime::current() else { return Vec::new() };
    let loaded = lock(&CodeObjects::of(runtime).loaded);
    let found = loaded.executables.iter().find(|(_, executable)| executable.id() == id);
    found.map_or(Vec::new(), |(&handle, executable)| {
        let mut objects = inspect::code_objects(runtime, hsa_executable_t { handle });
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

    /// Fills in the IDs. A frozen executable lists its contents in the same order every time.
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
    pub(crate) fn of(runtime: &Runtime) -> &'static Self {
        runtime.state(Self::default)
    }

    pub(crate) fn are_wanted() -> bool {
        [Op::KERNEL, Op::GRAPH_LAUNCH, Op::CODE_OBJECT].into_iter().any(is_selected)
    }

    /// Registers the executables that were loaded before any context wanted them.
    pub(crate) fn catch_up(&self, runtime: &Runtime) {
        for executable in inspect::frozen_executables() {
            self.register(runtime, executable);
        }
    }

    /// Reports every executable as unloaded, since the runtime is shutting down.
    pub(crate) fn close(&self) {
        let loaded = std::mem::take(&mut *lock(&self.loaded));
        let mut ids: Vec<_> = loaded.executables.values().map(Executable::id).collect();
        ids.sort_unstable();
        if let Some(observer) = OBSERVER.get() {
            ids.into_iter().rev().for_each(observer.unloading);
        }
    }

    fn register(&self, runtime: &Runtime, handle: hsa_executable_t) {
        let mut objects = inspect::code_objects(runtime, handle);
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

/// Writes the definitions of a code object to the trace, and returns its kernels by address.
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
        let host = HostFunction::of(symbol).unwrap_or_default();
        thread.define(definition::KernelSymbol {
            id: facts.kernel_id,
            code_object: facts.code_object_id,
            name,
            kernel_object: facts.kernel_object,
            kernarg_bytes: facts.kernarg_segment_size.into(),
            lds_bytes: facts.group_segment_size.into(),
            scratch_bytes: facts.private_segment_size.into(),
            kernarg_alignment: facts.kernarg_segment_alignment.into(),
            entry_offset: facts.kernel_code_entry_byte_offset as u64,
            host_function: host.address,
            host_modules: host.modules,
        });
        thread.define(definition::KernelRegisters {
            id: facts.kernel_id,
            scalar: facts.sgpr_count.into(),
            vector: facts.arch_vgpr_count.into(),
            accumulation: facts.accum_vgpr_count.into(),
        });
        let (id, blit) = (facts.kernel_id as u32, Blit::named(symbol));
        let is_observed = crate::kernel_observer::is_observed(symbol, host.address);
        (facts.kernel_object, Kernel { id, name, is_one_off, is_observed, blit, verdict })
    };
    object.kernels.iter().map(define_kernel).collect()
}

pub(crate) unsafe extern "C-unwind" fn freeze(
    executable: hsa_executable_t,
    options: *const c_char,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    let status = unsafe { real::hsa_executable_freeze(executable, options) };
    if let Some(runtime) = Runtime::current().filter(|_| status == HSA_STATUS_SUCCESS) {
        transparently(|| {
            CodeObjects::of(runtime).register(runtime, executable);
            if let Some(observer) = OBSERVER.get() {
                (observer.loaded)();
            }
        });
    }
    status
}

pub(crate) unsafe extern "C-unwind" fn destroy(executable: hsa_executable_t) -> hsa_status_t {
    if let Some(runtime) = Runtime::current() {
        transparently(|| {
            CodeObjects::of(runtime).unregister(executable).map(OBSERVER.get()?.unloading)
        });
    }
    // SAFETY: the program's own call, passed on.
    unsafe { real::hsa_executable_destroy(executable) }
}
