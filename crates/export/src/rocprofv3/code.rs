//! Describes code objects and kernel symbols as JSON. The database has the same in its `extdata`.

use super::Agents;
use rocprof_record::definition::CodeObject;
use rocprof_symbols::{KernelNames, Symbols, kernel_name};
use rocprof_trace::{Kernel, Texts};
use serde_json::{Value, json};

pub(super) fn is_in_memory(uri: &str) -> bool {
    uri.starts_with("memory:")
}

pub(super) fn describe_object(code: &CodeObject, agents: &Agents, texts: &Texts) -> Value {
    let uri = texts.get(code.uri).unwrap_or_default();
    json!({
        "code_object_id": code.id,
        "agent_id": agents.handle_of(Some(code.agent)),
        "uri": uri,
        "load_base": code.load_base,
        "load_size": code.load_size,
        "storage_type": 1 + u64::from(is_in_memory(uri)),
    })
}

pub(super) fn describe_kernel(kernel: &Kernel, symbols: &mut Symbols, texts: &Texts) -> Value {
    let Kernel { symbol, registers } = kernel;
    let mangled = texts.get(symbol.name).unwrap_or_default();
    json!({
        "kernel_id": symbol.id,
        "code_object_id": symbol.code_object,
        "kernel_name": descriptor_name(mangled),
        "kernel_object": symbol.kernel_object,
        "kernarg_segment_size": symbol.kernarg_bytes,
        "group_segment_size": symbol.lds_bytes,
        "private_segment_size": symbol.scratch_bytes,
        "sgpr_count": registers.scalar,
        "arch_vgpr_count": registers.vector,
        "accum_vgpr_count": registers.accumulation,
        "formatted_kernel_name": symbols.kernel(symbol.name).unwrap_or_default(),
        "demangled_kernel_name": kernel_name(mangled, KernelNames::Full),
        "truncated_kernel_name": kernel_name(mangled, KernelNames::Truncated),
    })
}

/// Returns a kernel's symbol as the code object has it.
pub(super) fn descriptor_name(mangled: &str) -> String {
    if mangled.is_empty() { String::new() } else { format!("{mangled}.kd") }
}
