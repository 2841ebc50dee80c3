//! Loaded code objects and their kernels: what a packet's `kernel_object` is called.

use crate::agents::{collect, collected};
use crate::calls::real;
use crate::session::Session;
use hsa_sys::*;
use rocprof_core::os::{guarded, lock};
use rocprof_core::{Thread, clock};
use rocprof_record::TextId;
use rocprof_record::definition::{CodeObject, CodeObjectUnload, KernelSymbol};
use rustc_hash::FxHashMap;
use std::ffi::{c_char, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

// Both count from 1 across the process; 0 is "unknown".
static LAST_CODE_OBJECT_ID: AtomicU64 = AtomicU64::new(0);
static LAST_KERNEL_ID: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, Default)]
pub(crate) struct Kernel {
    pub(crate) id: u32,
    pub(crate) name: TextId,
}

#[derive(Default)]
struct Executable {
    code_object_ids: Vec<u64>,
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

/// One queue's copy of the kernels that it has run, so that a dispatch takes no lock.
#[derive(Default)]
pub(crate) struct KernelCache {
    kernels: FxHashMap<u64, Kernel>,
    unloads: u64,
}

impl KernelCache {
    pub(crate) fn with_capacity(kernels: usize) -> Self {
        Self {
            kernels: FxHashMap::with_capacity_and_hasher(kernels, Default::default()),
            unloads: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn find(&mut self, kernel_object: u64, all: &CodeObjects) -> Kernel {
        match self.kernels.get(&kernel_object) {
            Some(&kernel) if self.unloads == all.unloads.load(Acquire) => kernel,
            _ => guarded(|| self.learn(kernel_object, all)).flatten().unwrap_or_default(),
        }
    }

    #[cold]
    fn learn(&mut self, kernel_object: u64, all: &CodeObjects) -> Option<Kernel> {
        let loaded = lock(&all.loaded);
        if std::mem::replace(&mut self.unloads, all.unloads.load(Acquire)) != self.unloads {
            self.kernels.clear();
        }
        loaded.kernels.get(&kernel_object).copied().inspect(|&kernel| {
            self.kernels.insert(kernel_object, kernel);
        })
    }
}

pub(crate) unsafe extern "C-unwind" fn freeze(
    executable: hsa_executable_t,
    options: *const c_char,
) -> hsa_status_t {
    // SAFETY: the program's own call, passed on.
    let status = unsafe { real::hsa_executable_freeze(executable, options) };
    if let Some(session) = Session::current().filter(|_| status == HSA_STATUS_SUCCESS) {
        guarded(|| Thread::with_own(|thread| register(session, thread, executable)));
    }
    status
}

pub(crate) unsafe extern "C-unwind" fn destroy(executable: hsa_executable_t) -> hsa_status_t {
    if let Some(session) = Session::current() {
        guarded(|| unregister(&session.code_objects, executable));
    }
    // SAFETY: the program's own call, passed on.
    unsafe { real::hsa_executable_destroy(executable) }
}

fn unregister(all: &CodeObjects, executable: hsa_executable_t) -> Option<()> {
    let mut loaded = lock(&all.loaded);
    let gone = loaded.executables.remove(&executable.handle)?;
    for kernel_object in &gone.kernel_objects {
        loaded.kernels.remove(kernel_object);
    }
    all.unloads.fetch_add(1, Release);
    drop(loaded);
    let unloaded = clock::now();
    Thread::with_own(|thread| {
        gone.code_object_ids.iter().for_each(|&id| thread.define(CodeObjectUnload { id, unloaded }))
    })
}

fn register(session: &Session, thread: &mut Thread, executable: hsa_executable_t) {
    let mut entry = Executable::default();
    let mut kernels = Vec::new();
    for (agent, code_object) in code_objects_of(session, thread, executable).unwrap_or_default() {
        thread.define(code_object);
        entry.code_object_ids.push(code_object.id);
        let addresses = code_object.load_base..code_object.load_base + code_object.load_size;
        for symbol in symbols_of(executable, agent) {
            if let Some(symbol) = kernel_symbol(thread, symbol, code_object.id, &addresses) {
                thread.define(symbol);
                entry.kernel_objects.push(symbol.kernel_object);
                kernels.push((
                    symbol.kernel_object,
                    Kernel { id: symbol.id as u32, name: symbol.name },
                ));
            }
        }
    }
    let mut loaded = lock(&session.code_objects.loaded);
    loaded.kernels.extend(kernels);
    loaded.executables.insert(executable.handle, entry);
}

fn code_objects_of(
    session: &Session,
    thread: &mut Thread,
    executable: hsa_executable_t,
) -> Option<Vec<(hsa_agent_t, CodeObject)>> {
    unsafe extern "C" fn add(
        _: hsa_executable_t,
        object: hsa_loaded_code_object_t,
        list: *mut c_void,
    ) -> hsa_status_t {
        // SAFETY: the list below has this type.
        unsafe { collect(object, list) }
    }

    let mut loader = hsa_ven_amd_loader_1_01_pfn_t::default();
    // SAFETY: the runtime fills in at most the size given.
    unsafe {
        let table = (&raw mut loader).cast();
        real::hsa_system_get_major_extension_table(
            HSA_EXTENSION_AMD_LOADER as u16,
            1,
            size_of_val(&loader),
            table,
        )
    };
    let iterate = loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects?;
    let get_info = loader.hsa_ven_amd_loader_loaded_code_object_get_info?;
    // SAFETY: the executable is frozen, and the list has the callback's type.
    let objects: Vec<hsa_loaded_code_object_t> =
        collected(|list| unsafe { iterate(executable, Some(add), list) });

    let describe = |object| {
        let (mut agent, mut load_base, mut load_size, mut uri_length) =
            (hsa_agent_t::default(), 0u64, 0u64, 0u32);
        // SAFETY: each place has the size that the runtime documents for its attribute.
        let uri = unsafe {
            get_info(
                object,
                HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT,
                (&raw mut agent).cast(),
            );
            get_info(
                object,
                HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE,
                (&raw mut load_base).cast(),
            );
            get_info(
                object,
                HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE,
                (&raw mut load_size).cast(),
            );
            get_info(
                object,
                HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH,
                (&raw mut uri_length).cast(),
            );
            read_text(uri_length, |text| {
                get_info(object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI, text)
            })
        };
        let code_object = CodeObject {
            agent: session.agents.find(agent)?.index.0.into(),
            id: LAST_CODE_OBJECT_ID.fetch_add(1, Relaxed) + 1,
            uri: thread.symbol(&uri),
            load_base,
            load_size,
            loaded: clock::now(),
        };
        Some((agent, code_object))
    };
    Some(objects.into_iter().filter_map(describe).collect())
}

fn symbols_of(executable: hsa_executable_t, agent: hsa_agent_t) -> Vec<hsa_executable_symbol_t> {
    unsafe extern "C" fn add(
        _: hsa_executable_t,
        _: hsa_agent_t,
        symbol: hsa_executable_symbol_t,
        list: *mut c_void,
    ) -> hsa_status_t {
        // SAFETY: the list below has this type.
        unsafe { collect(symbol, list) }
    }

    // SAFETY: the executable is frozen, and the list has the callback's type.
    collected(|list| unsafe {
        real::hsa_executable_iterate_agent_symbols(executable, agent, Some(add), list)
    })
}

/// `None` unless the symbol is a kernel within `addresses`.
fn kernel_symbol(
    thread: &mut Thread,
    symbol: hsa_executable_symbol_t,
    code_object: u64,
    addresses: &std::ops::Range<u64>,
) -> Option<KernelSymbol> {
    let number = |attribute| {
        let mut value = 0u64;
        // SAFETY: these attributes are little-endian numbers of at most eight bytes.
        unsafe { real::hsa_executable_symbol_get_info(symbol, attribute, (&raw mut value).cast()) };
        value
    };
    let is_kernel = number(HSA_EXECUTABLE_SYMBOL_INFO_TYPE) == u64::from(HSA_SYMBOL_KIND_KERNEL);
    let kernel_object = is_kernel.then(|| number(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT))?;
    if !addresses.contains(&kernel_object) {
        return None;
    }
    // SAFETY: the buffer has the length that the runtime gave.
    let name = read_text(number(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH) as u32, |text| unsafe {
        real::hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME, text)
    });
    Some(KernelSymbol {
        id: (LAST_KERNEL_ID.fetch_add(1, Relaxed) + 1).into(),
        code_object,
        name: thread.symbol(name.strip_suffix(b".kd").unwrap_or(&name)),
        kernel_object,
        kernarg_bytes: number(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE),
        lds_bytes: number(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE),
        scratch_bytes: number(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE),
    })
}

/// The runtime's texts come with a length, and may or may not have a terminator.
fn read_text(length: u32, read: impl FnOnce(*mut c_void) -> hsa_status_t) -> Vec<u8> {
    let mut text = vec![0u8; length as usize + 1];
    read(text.as_mut_ptr().cast());
    text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(length as usize));
    text
}
