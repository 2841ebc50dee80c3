//! The settings that come from rocprofv3: its tracing switches, kernel filters and exports.

use super::ConfigReader;
use rocprof_client_tracer::{Export, KernelFilter};
use rocprof_record::{Kind, Op};
use rocprof_settings::{OpenMpGroup, Setting, Variables, find_unsupported, skipped_line, vars};
use rocprof_source_hip::HipTable;
use rocprof_source_hsa::HsaTable;

/// The operations that one tracing switch turns on or off.
#[derive(Clone, Copy)]
enum Family {
    Whole(Kind),
    Hip(HipTable),
    Hsa(HsaTable),
}

const SWITCHES: [(Setting<bool>, Family); 14] = [
    (vars::KERNEL_TRACE, Family::Whole(Kind::Kernel)),
    (vars::MEMORY_COPY_TRACE, Family::Whole(Kind::Copy)),
    (vars::MEMORY_ALLOCATION_TRACE, Family::Whole(Kind::Memory)),
    (vars::SCRATCH_MEMORY_TRACE, Family::Whole(Kind::Scratch)),
    (vars::MARKER_API_TRACE, Family::Whole(Kind::Marker)),
    (vars::OMPT_TRACE, Family::Whole(Kind::Ompt)),
    (vars::HIP_RUNTIME_API_TRACE, Family::Hip(HipTable::Runtime)),
    (vars::HIP_COMPILER_API_TRACE, Family::Hip(HipTable::Compiler)),
    (vars::HIP_GRAPH_TRACE, Family::Whole(Kind::Graph)),
    (vars::RCCL_API_TRACE, Family::Whole(Kind::Rccl)),
    (vars::HSA_CORE_API_TRACE, Family::Hsa(HsaTable::CoreApi)),
    (vars::HSA_AMD_EXT_API_TRACE, Family::Hsa(HsaTable::AmdExt)),
    (vars::HSA_IMAGE_EXT_API_TRACE, Family::Hsa(HsaTable::ImageExt)),
    (vars::HSA_FINALIZER_EXT_API_TRACE, Family::Hsa(HsaTable::FinalizerExt)),
];

/// Holds what the tracing switches say of each operation.
pub(super) struct Switches {
    by_op: Vec<Option<bool>>,
    /// Whether a switch is on. The operations that no switch covers are then off by default.
    pub(super) replace_default: bool,
}

impl Switches {
    /// Returns whether a switch turns the operation on or off, or `None` if none covers it.
    pub(super) fn of(&self, op: Op) -> Option<bool> {
        self.by_op[usize::from(op.0)]
    }

    fn set(&mut self, ops: impl IntoIterator<Item = Op>, is_on: bool) {
        for op in ops {
            self.by_op[usize::from(op.0)] = Some(is_on);
        }
    }
}

impl Family {
    fn ops(self) -> Vec<Op> {
        match self {
            Self::Whole(kind) => Op::of_kind(kind).collect(),
            Self::Hsa(table) => table.functions().map(|function| function.op()).collect(),
            Self::Hip(table) => table.functions().iter().map(|function| function.op()).collect(),
        }
    }
}

fn openmp_group(op: Op) -> OpenMpGroup {
    let name = op.name().trim_start_matches("omp_");
    match name.split('_').next().unwrap_or(name) {
        "thread" => OpenMpGroup::Thread,
        "task" | "dependences" => OpenMpGroup::Task,
        "sync" | "flush" | "cancel" => OpenMpGroup::Sync,
        "mutex" | "lock" | "nest" => OpenMpGroup::Mutex,
        "target" => OpenMpGroup::Target,
        "device" => OpenMpGroup::Device,
        "error" => OpenMpGroup::Error,
        _ => OpenMpGroup::Parallel,
    }
}

impl<V: Variables> ConfigReader<V> {
    pub(super) fn switches(&mut self) -> Switches {
        let mut switches = Switches { by_op: vec![None; Op::COUNT], replace_default: false };
        for (switch, family) in SWITCHES {
            if let Some(is_on) = self.optional(switch) {
                switches.replace_default |= is_on;
                switches.set(family.ops(), is_on);
            }
        }
        if let Some(groups) = self.optional(vars::OMPT_TRACE_OPERATIONS)
            && !groups.contains(&OpenMpGroup::All)
        {
            let others = Op::of_kind(Kind::Ompt).filter(|&op| !groups.contains(&openmp_group(op)));
            switches.set(others, false);
        }
        // Renamed kernels take their names from the records of ranges and marks.
        if vars::KERNEL_RENAME.is_on(&self.variables) {
            switches.set([Op::RANGE, Op::MARK], true);
        }
        switches
    }

    pub(super) fn kernel_filter(&mut self) -> KernelFilter {
        KernelFilter {
            include: self.optional(vars::KERNEL_INCLUDE_REGEX),
            exclude: self.optional(vars::KERNEL_EXCLUDE_REGEX),
            iterations: self.optional(vars::KERNEL_ITERATIONS),
            takes_range_name: self.value(vars::KERNEL_RENAME),
        }
    }

    /// Returns whether to export at exit. As with rocprofv3, a tracing switch asks for files too.
    pub(super) fn export(&mut self, switches: &Switches) -> Export {
        let writes_config = self.value(vars::OUTPUT_CONFIG);
        let is_implied = self.value(vars::STATS)
            || writes_config
            || vars::OUTPUT_FILE_NAME.is_set(&self.variables)
            || switches.replace_default;
        match self.optional(vars::OUTPUT_FORMAT) {
            Some(formats) if formats.is_empty() && !writes_config => Export::Never,
            None if !is_implied => Export::IfCheap,
            _ => Export::AsVariablesSay,
        }
    }

    pub(super) fn warn_of_unsupported(&mut self) {
        let unsupported = find_unsupported(&self.variables);
        self.warnings.extend(unsupported.iter().map(|item| skipped_line(&item.cause)));
        let asks_for_samples = vars::SAMPLE_HZ.get(&self.variables).is_some_and(|rate| rate > 0);
        if asks_for_samples && !vars::LAUNCH_DIRECTORY.is_set(&self.variables) {
            let cure =
                "needs the launcher, which takes the samples: rocprof-rs --sample -- PROGRAM";
            self.warnings.push(skipped_line(&format!("{} {cure}", vars::SAMPLE_HZ)));
        }
    }
}
