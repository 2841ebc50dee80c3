//! The categories and the names of arguments that rocprofv3 has in its Perfetto trace.

use rocprof_record::Kind;
use std::borrow::Cow;

pub(super) fn category(kind: Kind) -> String {
    if kind == Kind::Ompt { "openmp".to_owned() } else { kind.info().sdk_domain.to_lowercase() }
}

macro_rules! derived_arguments {
    ($($argument:ident $name:literal)*) => {
        /// An argument whose value is not simply one field of the record.
        #[derive(Clone, Copy)]
        pub(super) enum Derived {
            $($argument,)*
        }

        impl Derived {
            pub(super) const NAMES: &[&str] = &[$($name,)*];
        }
    };
}

// TraceLens takes every slice that has an `agent` for a kernel, so other kinds have `on_agent`.
derived_arguments! {
    Begin "begin_ns" End "end_ns" Delta "delta_ns" Tid "tid" Kind "kind" Operation "operation"
    CorrelationId "corr_id" AncestorId "ancestor_id" Stream "stream_ID"
    Agent "agent" AgentType "agent_type" OnAgent "on_agent" SrcAgent "src_agent" DstAgent "dst_agent"
    VectorRegisters "VGPR_Count" AccumulationRegisters "Accum_VGPR_Count" ScalarRegisters "SGPR_Count"
    WorkgroupSize "workgroup_size" GridSize "grid_size"
}

/// Returns the name of the argument that has a field, or `None` if a [`Derived`] one replaces it.
pub(super) fn of_field(kind: Kind, field: &str) -> Option<Cow<'_, str>> {
    let is_call = kind.api().is_some();
    Some(match (kind, field) {
        // `hipMemcpy` has a parameter `kind`.
        _ if is_call && Derived::NAMES.contains(&field) => format!("arg_{field}").into(),
        _ if is_call => field.into(),
        (_, "agent" | "src_agent" | "dst_agent") => return None,
        (_, "stream") => "stream_ID".into(),
        (Kind::Copy, "bytes") => "copy_bytes".into(),
        (Kind::Kernel, "lds_bytes") => "LDS_Block_Size".into(),
        (Kind::Kernel, "scratch_bytes") => "Scratch_Size".into(),
        _ => field.into(),
    })
}
