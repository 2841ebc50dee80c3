//! Works out which operations the settings choose. The library does so for a whole run, and the
//! command for a capture.

use crate::{DEFAULT_KINDS, OpenMpGroup, Setting, Variables, items, vars};
use rocprof_record::{Family, HipFunction, Kind, Op};
use wildmatch::WildMatch;

/// The operations that one of rocprofv3's tracing switches turns on or off.
#[derive(Clone, Copy)]
enum Covered {
    Whole(Kind),
    /// The functions of one dispatch table, by the name that rocprofiler-sdk has for it.
    Table(&'static str),
}

const SWITCHES: [(Setting<bool>, Covered); 14] = [
    (vars::KERNEL_TRACE, Covered::Whole(Kind::Kernel)),
    (vars::MEMORY_COPY_TRACE, Covered::Whole(Kind::Copy)),
    (vars::MEMORY_ALLOCATION_TRACE, Covered::Whole(Kind::Memory)),
    (vars::SCRATCH_MEMORY_TRACE, Covered::Whole(Kind::Scratch)),
    (vars::MARKER_API_TRACE, Covered::Whole(Kind::Marker)),
    (vars::OMPT_TRACE, Covered::Whole(Kind::Ompt)),
    (vars::HIP_RUNTIME_API_TRACE, Covered::Table("HIP_RUNTIME_API")),
    (vars::HIP_COMPILER_API_TRACE, Covered::Table("HIP_COMPILER_API")),
    (vars::HIP_GRAPH_TRACE, Covered::Whole(Kind::Graph)),
    (vars::RCCL_API_TRACE, Covered::Whole(Kind::Rccl)),
    (vars::HSA_CORE_API_TRACE, Covered::Table("HSA_CORE_API")),
    (vars::HSA_AMD_EXT_API_TRACE, Covered::Table("HSA_AMD_EXT_API")),
    (vars::HSA_IMAGE_EXT_API_TRACE, Covered::Table("HSA_IMAGE_EXT_API")),
    (vars::HSA_FINALIZER_EXT_API_TRACE, Covered::Table("HSA_FINALIZE_EXT_API")),
];

/// Holds the kinds and the operations that are to be traced.
pub struct Selection {
    /// The kinds that were chosen, even those whose every operation a pattern leaves out.
    pub kinds: Vec<Kind>,
    /// The operations.
    pub ops: Vec<Op>,
    /// Whether a list of kinds is given.
    pub has_list: bool,
    /// Whether a tracing switch is on. The operations that no switch covers are then off by default.
    pub has_switch: bool,
}

/// Holds what the tracing switches say of each operation.
struct Switches {
    by_op: Vec<Option<bool>>,
    is_any_on: bool,
}

impl Covered {
    fn ops(self) -> Vec<Op> {
        match self {
            Self::Whole(kind) => Op::of_kind(kind).collect(),
            Self::Table(name) => Family::all()
                .iter()
                .filter(|it| it.sdk_kind == name)
                .flat_map(Family::ops)
                .collect(),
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

/// Returns whether an operation is one of the HIP calls that the compiler adds, which come last.
fn is_added_by_compiler(op: Op) -> bool {
    let last = HipFunction::ALL[HipFunction::ALL.len() - 1];
    (HipFunction::__hipPopCallConfiguration.op()..=last.op()).contains(&op)
}

impl Switches {
    fn read(variables: &impl Variables, warnings: &mut Vec<String>) -> Self {
        let mut switches = Self { by_op: vec![None; Op::COUNT], is_any_on: false };
        for (switch, covered) in SWITCHES {
            if let Some(is_on) = switch.read(variables, warnings) {
                switches.is_any_on |= is_on;
                switches.set(covered.ops(), is_on);
            }
        }
        if let Some(groups) = vars::OMPT_TRACE_OPERATIONS.read(variables, warnings)
            && !groups.contains(&OpenMpGroup::All)
        {
            let others = Op::of_kind(Kind::Ompt).filter(|&op| !groups.contains(&openmp_group(op)));
            switches.set(others, false);
        }
        // Renamed kernels take their names from the records of ranges and marks.
        if vars::KERNEL_RENAME.is_on(variables) {
            switches.set([Op::RANGE, Op::MARK], true);
        }
        switches
    }

    fn set(&mut self, ops: impl IntoIterator<Item = Op>, is_on: bool) {
        for op in ops {
            self.by_op[usize::from(op.0)] = Some(is_on);
        }
    }
}

impl Selection {
    /// Reads the selection, and adds a warning for each bad value. An include pattern narrows only
    /// the kinds in which it matches something.
    pub fn read(variables: &impl Variables, warnings: &mut Vec<String>) -> Self {
        let named = vars::TRACE.read(variables, warnings);
        let switches = Switches::read(variables, warnings);
        let include = vars::INCLUDE.read(variables, warnings).unwrap_or_default();
        let exclude = vars::EXCLUDE.read(variables, warnings).unwrap_or_default();
        let matches = |patterns: &[WildMatch], op: Op| {
            patterns.iter().any(|pattern| pattern.matches(op.name()))
        };
        // The HIP calls that the compiler adds are mostly noise.
        let is_on_by_default = |op, kind: Kind| {
            kind.is_traced_by_default() && (!is_added_by_compiler(op) || matches(&include, op))
        };
        let list = variables.text(vars::TRACE.name).unwrap_or_default();
        let names_default = items(&list).any(|word| word.eq_ignore_ascii_case(DEFAULT_KINDS));
        let (mut kinds, mut ops) = (Vec::new(), Vec::with_capacity(Op::COUNT));
        for kind in Kind::ALL {
            let is_named = named.as_ref().map(|kinds| kinds.contains(&kind));
            let is_chosen = |&op: &Op| {
                let by_default = || !switches.is_any_on && is_on_by_default(op, kind);
                let is_listed =
                    is_named.map(|it| it || names_default && is_on_by_default(op, kind));
                switches.by_op[usize::from(op.0)].or(is_listed).unwrap_or_else(by_default)
            };
            let is_narrowed =
                !include.is_empty() && Op::of_kind(kind).any(|op| matches(&include, op));
            let is_kept =
                |&op: &Op| (!is_narrowed || matches(&include, op)) && !matches(&exclude, op);
            if Op::of_kind(kind).any(|op| is_chosen(&op)) {
                kinds.push(kind);
                ops.extend(Op::of_kind(kind).filter(is_chosen).filter(is_kept));
            }
        }
        Self { kinds, ops, has_list: named.is_some(), has_switch: switches.is_any_on }
    }
}
