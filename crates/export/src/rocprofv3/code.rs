//! Code objects and kernel symbols, as JSON. The database has the same in its `extdata`.

use super::Agents;
use crate::syntax::json::{Object, set_handle};
use rocprof_record::definition::CodeObject;
use rocprof_symbols::{KernelNames, Symbols, kernel_name};
use rocprof_trace::{Kernel, Texts};

pub(super) fn is_in_memory(uri: &str) -> bool {
    uri.starts_with("memory:")
}

pub(super) fn describe_object(
    object: &mut Object,
    code: &CodeObject,
    agents: &Agents,
    texts: &Texts,
) {
    let uri = texts.get(code.uri).unwrap_or_default();
    let agent = agents.get(code.agent).map_or(0, |agent| agent.handle());
    set_handle(object.set("code_object_id", code.id), "agent_id", agent);
    object.set("uri", uri).set("load_base", code.load_base).set("load_size", code.load_size);
    object.set("storage_type", 1 + u64::from(is_in_memory(uri)));
}

pub(super) fn describe_kernel(
    object: &mut Object,
    Kernel { symbol, registers }: &Kernel,
    symbols: &mut Symbols,
    texts: &Texts,
) {
    let mangled = texts.get(symbol.name).unwrap_or_default();
    object.set("kernel_id", symbol.id).set("code_object_id", symbol.code_object);
    object
        .set("kernel_name", &*descriptor_name(mangled))
        .set("kernel_object", symbol.kernel_object);
    object.set("kernarg_segment_size", symbol.kernarg_bytes);
    object.set("group_segment_size", symbol.lds_bytes);
    object.set("private_segment_size", symbol.scratch_bytes);
    object.set("sgpr_count", registers.scalar).set("arch_vgpr_count", registers.vector);
    object.set("accum_vgpr_count", registers.accumulation);
    object.set("formatted_kernel_name", symbols.kernel(symbol.name).unwrap_or_default());
    object.set("demangled_kernel_name", &*kernel_name(mangled, KernelNames::Full));
    object.set("truncated_kernel_name", &*kernel_name(mangled, KernelNames::Truncated));
}

/// The symbol as the code object has it.
pub(super) fn descriptor_name(mangled: &str) -> String {
    if mangled.is_empty() { String::new() } else { format!("{mangled}.kd") }
}
