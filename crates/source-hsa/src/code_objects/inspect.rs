//! Asks the runtime's loader about an executable, and fills in the structures of the plugin ABI.

use crate::agents::{Agent, AgentIndex};
use crate::calls::real;
use crate::lists::{collect, collected};
use crate::payloads;
use crate::runtime::Runtime;
use hsa_sys::*;
use rocprof_sdk_sys::rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t as KernelFacts;
use rocprof_sdk_sys::rocprofiler_callback_tracing_code_object_load_data_t as CodeObjectFacts;
use std::ffi::{CString, c_void};

/// A loaded code object. The IDs and the pointers to text in `facts` are left for the caller to
/// fill.
pub struct CodeObject {
    pub facts: CodeObjectFacts,
    pub uri: CString,
    pub kernels: Vec<KernelSymbol>,
    pub(super) agent: AgentIndex,
}

pub struct KernelSymbol {
    pub facts: KernelFacts,
    /// The symbol as the code object has it, ending in `.kd`.
    pub name: CString,
}

type Loader = hsa_ven_amd_loader_1_03_pfn_t;

fn loader() -> Loader {
    let mut loader = Loader::default();
    let (extension, table) = (HSA_EXTENSION_AMD_LOADER as u16, (&raw mut loader).cast());
    // SAFETY: the runtime fills in at most the size given.
    unsafe { real::hsa_system_get_major_extension_table(extension, 1, size_of::<Loader>(), table) };
    loader
}

/// Reads an attribute that is a little-endian number of at most eight bytes.
fn number(read: impl FnOnce(*mut c_void) -> hsa_status_t) -> u64 {
    let mut value = 0u64;
    read((&raw mut value).cast());
    value
}

/// Reads an attribute that is a text of that length, with or without a terminator.
fn text(length: u64, read: impl FnOnce(*mut c_void) -> hsa_status_t) -> CString {
    let mut text = vec![0u8; length as usize + 1];
    read(text.as_mut_ptr().cast());
    text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(length as usize));
    CString::new(text).unwrap_or_default()
}

pub(super) fn frozen_executables() -> Vec<hsa_executable_t> {
    let Some(iterate) = loader().hsa_ven_amd_loader_iterate_executables else { return Vec::new() };
    // SAFETY: the list has the callback's type.
    let mut all: Vec<hsa_executable_t> = collected(|list| unsafe { iterate(Some(collect), list) });
    all.retain(|&executable| {
        // SAFETY: the state is a number.
        let state = number(|state| unsafe {
            real::hsa_executable_get_info(executable, HSA_EXECUTABLE_INFO_STATE, state)
        });
        state == u64::from(HSA_EXECUTABLE_STATE_FROZEN)
    });
    all
}

pub(super) fn code_objects(runtime: &Runtime, executable: hsa_executable_t) -> Vec<CodeObject> {
    unsafe extern "C" fn add(
        _: hsa_executable_t,
        object: hsa_loaded_code_object_t,
        list: *mut c_void,
    ) -> hsa_status_t {
        // SAFETY: the list below has this type.
        unsafe { collect(object, list) }
    }

    let loader = loader();
    let Some(iterate) = loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects else {
        return Vec::new();
    };
    // SAFETY: the executable is frozen, and the list has the callback's type.
    let objects: Vec<hsa_loaded_code_object_t> =
        collected(|list| unsafe { iterate(executable, Some(add), list) });
    objects
        .into_iter()
        .filter_map(|object| code_object(runtime, &loader, executable, object))
        .collect()
}

fn code_object(
    runtime: &Runtime,
    loader: &Loader,
    executable: hsa_executable_t,
    object: hsa_loaded_code_object_t,
) -> Option<CodeObject> {
    let get_info = loader.hsa_ven_amd_loader_loaded_code_object_get_info?;
    // SAFETY: each place has the size that the runtime documents for its attribute.
    let read = |attribute| move |place| unsafe { get_info(object, attribute, place) };
    let get = |attribute| number(read(attribute));

    let handle = get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT);
    let agent = runtime.agents.find(hsa_agent_t { handle })?;
    // SAFETY: it is plain data.
    let mut facts: CodeObjectFacts = unsafe { std::mem::zeroed() };
    facts.size = size_of_val(&facts) as u64;
    facts.__bindgen_anon_1.agent_id = payloads::agent_id(agent.index.0.into());
    facts.hsa_agent.handle = handle;
    facts.load_base = get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE);
    facts.load_size = get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE);
    facts.load_delta = get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA) as i64;
    // The ABI numbers the kinds of storage as the loader does.
    facts.storage_type =
        get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_TYPE) as u32;
    if facts.storage_type == HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_FILE {
        facts.__bindgen_anon_2.storage_file =
            get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_FILE) as i32;
    } else {
        facts.__bindgen_anon_2.memory_base =
            get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE);
        facts.memory_size =
            get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE);
    }
    let uri_length = get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH);
    let uri = text(uri_length, read(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI));

    let symbols = symbols_of(executable, agent.handle).into_iter();
    let kernels = symbols.filter_map(|symbol| kernel(loader, agent, &facts, symbol)).collect();
    Some(CodeObject { facts, uri, kernels, agent: agent.index })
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

/// Describes a symbol, or returns `None` unless it is a kernel of that code object.
fn kernel(
    loader: &Loader,
    agent: &Agent,
    object: &CodeObjectFacts,
    symbol: hsa_executable_symbol_t,
) -> Option<KernelSymbol> {
    let read = |attribute| {
        // SAFETY: each place has the size that the runtime documents for its attribute.
        move |place| unsafe { real::hsa_executable_symbol_get_info(symbol, attribute, place) }
    };
    let get = |attribute| number(read(attribute));

    let is_kernel = get(HSA_EXECUTABLE_SYMBOL_INFO_TYPE) == u64::from(HSA_SYMBOL_KIND_KERNEL);
    let kernel_object = is_kernel.then(|| get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT))?;
    if !(object.load_base..object.load_base + object.load_size).contains(&kernel_object) {
        return None;
    }
    let descriptor = Descriptor::read(loader, kernel_object).unwrap_or_default();
    let [sgpr_count, arch_vgpr_count, accum_vgpr_count] = descriptor.registers(&agent.name);
    let facts = KernelFacts {
        size: size_of::<KernelFacts>() as u64,
        kernel_id: 0,
        code_object_id: 0,
        kernel_name: std::ptr::null(),
        kernel_object,
        kernarg_segment_size: get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE) as u32,
        kernarg_segment_alignment: get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT)
            as u32,
        group_segment_size: get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE) as u32,
        private_segment_size: get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE) as u32,
        sgpr_count,
        arch_vgpr_count,
        accum_vgpr_count,
        kernel_code_entry_byte_offset: descriptor.entry_offset,
        kernel_address: rocprof_sdk_sys::rocprofiler_address_t {
            handle: kernel_object.wrapping_add_signed(descriptor.entry_offset),
        },
    };
    let name =
        text(get(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH), read(HSA_EXECUTABLE_SYMBOL_INFO_NAME));
    Some(KernelSymbol { facts, name })
}

/// The kernel descriptor of LLVM's AMDGPU ABI.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Descriptor {
    _sizes: [u32; 4],
    entry_offset: i64,
    _reserved: [u32; 5],
    resources_3: u32,
    resources_1: u32,
    _resources_2: u32,
    properties: u16,
}

impl Descriptor {
    const WAVE_32: u16 = 1 << 10;

    fn read(loader: &Loader, kernel_object: u64) -> Option<Self> {
        let mut copy: *const c_void = std::ptr::null();
        // SAFETY: the loader keeps a copy of the code object on the host, and gives the address
        // there.
        unsafe {
            loader.hsa_ven_amd_loader_query_host_address?(
                std::ptr::without_provenance(kernel_object as usize),
                &mut copy,
            );
            (!copy.is_null()).then(|| copy.cast::<Self>().read_unaligned())
        }
    }

    /// Returns the scalar, vector and accumulation registers that a wave is given on that target.
    fn registers(&self, target: &[u8]) -> [u32; 3] {
        let is =
            |prefixes: &[&str]| prefixes.iter().any(|prefix| target.starts_with(prefix.as_bytes()));
        let (vector_blocks, scalar_field) =
            ((self.resources_1 & 0x3f) + 1, self.resources_1 >> 6 & 0xf);
        let scalar = if is(&["gfx1"]) { 128 } else { (scalar_field / 2 + 1) * 16 };
        if is(&["gfx90a", "gfx94", "gfx95"]) {
            // One register file holds both kinds, and the accumulation registers begin at an
            // offset.
            let vector = ((self.resources_3 & 0x3f) + 1) * 4;
            return [scalar, vector, (vector_blocks * 8).saturating_sub(vector)];
        }
        let vector = vector_blocks * if self.properties & Self::WAVE_32 != 0 { 8 } else { 4 };
        [scalar, vector, if is(&["gfx908"]) { vector } else { 0 }]
    }
}
