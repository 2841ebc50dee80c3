//! Describes code objects, kernel symbols and host functions as JSON. The database has the first
//! two in its `extdata`.

use super::Agents;
use super::agents::Dim3;
use crate::syntax::json::handle;
use rocprof_record::definition::{CodeObject, KernelSymbol};
use rocprof_sdk_sys::{
    rocprofiler_callback_tracing_code_object_host_kernel_symbol_register_data_t as HostFunctionData,
    rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t as KernelData,
    rocprofiler_callback_tracing_code_object_load_data_t as CodeObjectData,
};
use rocprof_symbols::{KernelNames, Symbols, kernel_name};
use rocprof_trace::{Kernel, Texts};
use serde_json::{Value, json};

pub(super) fn is_in_memory(uri: &str) -> bool {
    uri.starts_with("memory:")
}

/// Returns the address and the size in a URI such as `memory://7#offset=0x5000&size=64`.
fn place_in_memory(uri: &str) -> Option<(u64, u64)> {
    let (_, place) = uri.strip_prefix("memory:")?.split_once("#offset=0x")?;
    let (address, size) = place.split_once("&size=")?;
    u64::from_str_radix(address, 16).ok().zip(size.parse().ok())
}

pub(super) fn describe_object(code: &CodeObject, agents: &Agents, texts: &Texts) -> Value {
    let uri = texts.get(code.uri).unwrap_or_default();
    let mut object = json!({
        "size": size_of::<CodeObjectData>(),
        "code_object_id": code.id,
        "agent_id": agents.handle_of(Some(code.agent)),
        "uri": uri,
        "load_base": code.load_base,
        "load_size": code.load_size,
        // A code object is a shared object, whose own addresses begin at zero.
        "load_delta": code.load_base,
        "storage_type": 1 + u64::from(is_in_memory(uri)),
    });
    if let Some((address, size)) = place_in_memory(uri) {
        (object["memory_base"], object["memory_size"]) = (address.into(), size.into());
    }
    object
}

/// Returns a symbol's name in the chosen style, in which a mangled one is its descriptor's.
pub(super) fn formatted_name(symbol: &KernelSymbol, symbols: &mut Symbols) -> String {
    let is_mangled = symbols.kernel_names() == KernelNames::Mangled;
    let name = symbols.kernel(symbol.name).unwrap_or_default();
    if is_mangled { descriptor_name(name) } else { name.to_owned() }
}

pub(super) fn describe_kernel(kernel: &Kernel, symbols: &mut Symbols, texts: &Texts) -> Value {
    let Kernel { symbol, registers } = kernel;
    let mangled = texts.get(symbol.name).unwrap_or_default();
    json!({
        "size": size_of::<KernelData>(),
        "kernel_id": symbol.id,
        "code_object_id": symbol.code_object,
        "kernel_name": descriptor_name(mangled),
        "kernel_object": symbol.kernel_object,
        "kernarg_segment_size": symbol.kernarg_bytes,
        "kernarg_segment_alignment": symbol.kernarg_alignment,
        "kernel_code_entry_byte_offset": symbol.entry_offset as i64,
        "kernel_address": handle(symbol.kernel_object.wrapping_add(symbol.entry_offset)),
        "group_segment_size": symbol.lds_bytes,
        "private_segment_size": symbol.scratch_bytes,
        "sgpr_count": registers.scalar,
        "arch_vgpr_count": registers.vector,
        "accum_vgpr_count": registers.accumulation,
        "formatted_kernel_name": formatted_name(symbol, symbols),
        "demangled_kernel_name": kernel_name(mangled, KernelNames::Full),
        "truncated_kernel_name": kernel_name(mangled, KernelNames::Truncated),
    })
}

/// Describes the function that stands for a kernel in the host's code. Compilers register it with
/// no limit on threads, and with no dimensions.
pub(super) fn describe_host_function(
    id: u64,
    symbol: &KernelSymbol,
    symbols: &mut Symbols,
    texts: &Texts,
) -> Value {
    let (mangled, none) = (texts.get(symbol.name).unwrap_or_default(), Dim3::from([0; 3]));
    json!({
        "size": size_of::<HostFunctionData>(),
        "host_function_id": id,
        "kernel_id": symbol.id,
        "code_object_id": symbol.code_object,
        "host_function": handle(symbol.host_function),
        "modules": handle(symbol.host_modules),
        "device_function": mangled,
        "thread_limit": u32::MAX,
        "thread_ids": none,
        "block_ids": none,
        "block_dims": none,
        "grid_dims": none,
        "workgroup_size": 0,
        "formatted_host_function_name": symbols.kernel(symbol.name).unwrap_or_default(),
        "demangled_host_function_name": kernel_name(mangled, KernelNames::Full),
        "truncated_host_function_name": kernel_name(mangled, KernelNames::Truncated),
    })
}

/// Returns a kernel's symbol as the code object has it.
pub(super) fn descriptor_name(mangled: &str) -> String {
    if mangled.is_empty() { String::new() } else { format!("{mangled}.kd") }
}
