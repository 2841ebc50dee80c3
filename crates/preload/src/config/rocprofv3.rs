//! The variables that are rocprofv3's.

use super::Reader;
use rocprof_client_tracer::Export;
use rocprof_client_tracer::KernelFilter;
use rocprof_record::{Kind, Op};
use rocprof_settings::{FORMATS, Numbers, OPENMP_GROUPS, Variables, truth};
use rocprof_source_hip::HipTable;
use rocprof_source_hsa::HsaTable;
use std::fmt::Display;
use std::str::FromStr;

const RENAME: &str = "ROCPROF_KERNEL_RENAME";

/// Which operations a switch is for.
#[derive(Clone, Copy)]
enum Family {
    Whole(Kind),
    Hip(HipTable),
    Hsa(HsaTable),
}

const SWITCHES: [(&str, Family); 11] = [
    ("ROCPROF_KERNEL_TRACE", Family::Whole(Kind::Kernel)),
    ("ROCPROF_MEMORY_COPY_TRACE", Family::Whole(Kind::Copy)),
    ("ROCPROF_MEMORY_ALLOCATION_TRACE", Family::Whole(Kind::Memory)),
    ("ROCPROF_MARKER_API_TRACE", Family::Whole(Kind::Marker)),
    ("ROCPROF_OMPT_TRACE", Family::Whole(Kind::Ompt)),
    ("ROCPROF_HIP_RUNTIME_API_TRACE", Family::Hip(HipTable::Runtime)),
    ("ROCPROF_HIP_COMPILER_API_TRACE", Family::Hip(HipTable::Compiler)),
    ("ROCPROF_HSA_CORE_API_TRACE", Family::Hsa(HsaTable::CoreApi)),
    ("ROCPROF_HSA_AMD_EXT_API_TRACE", Family::Hsa(HsaTable::AmdExt)),
    ("ROCPROF_HSA_IMAGE_EXT_API_TRACE", Family::Hsa(HsaTable::ImageExt)),
    ("ROCPROF_HSA_FINALIZER_EXT_API_TRACE", Family::Hsa(HsaTable::FinalizerExt)),
];

const UNSERVED: [&str; 7] = [
    "ROCPROF_SCRATCH_MEMORY_TRACE",
    "ROCPROF_RCCL_API_TRACE",
    "ROCPROF_ROCDECODE_API_TRACE",
    "ROCPROF_ROCJPEG_API_TRACE",
    "ROCPROF_PC_SAMPLING_METHOD",
    "ROCPROF_ADVANCED_THREAD_TRACE",
    "ROCPROF_SELECTED_REGIONS_REF_COUNT",
];

/// What the switches that are set say of each operation.
pub(super) struct Switches {
    by_op: Vec<Option<bool>>,
    /// One is on, so what none names is off.
    pub(super) replace_default: bool,
}

impl Switches {
    pub(super) fn of(&self, op: Op) -> Option<bool> {
        self.by_op[usize::from(op.0)]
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

fn openmp_group(operation: &str) -> &'static str {
    let begins =
        |starts: &[&str]| starts.iter().any(|start| operation["omp_".len()..].starts_with(start));
    let groups: [(_, &[_]); 7] = [
        ("thread", &["thread"]),
        ("task", &["task", "dependences"]),
        ("sync", &["sync", "flush", "cancel"]),
        ("mutex", &["mutex", "lock", "nest_lock"]),
        ("target", &["target"]),
        ("device", &["device"]),
        ("error", &["error"]),
    ];
    groups.into_iter().find(|group| begins(group.1)).map_or("parallel", |group| group.0)
}

impl<V: Variables> Reader<V> {
    pub(super) fn switches(&mut self) -> Switches {
        let mut switches = Switches { by_op: vec![None; Op::COUNT], replace_default: false };
        for (name, family) in SWITCHES {
            let Some(is_on) = self.switch(name) else { continue };
            switches.replace_default |= is_on;
            family.ops().iter().for_each(|op| switches.by_op[usize::from(op.0)] = Some(is_on));
        }
        let groups = self.choices("ROCPROF_OMPT_TRACE_OPERATIONS", &OPENMP_GROUPS);
        if !groups.is_empty() && !groups.contains(&"all") {
            let others =
                Op::of_kind(Kind::Ompt).filter(|op| !groups.contains(&openmp_group(op.name())));
            others.for_each(|op| switches.by_op[usize::from(op.0)] = Some(false));
        }
        // The names come from there.
        if self.text(RENAME).and_then(|text| truth(&text)) == Some(true) {
            switches.by_op[usize::from(Op::RANGE.0)] = Some(true);
        }
        switches
    }

    pub(super) fn kernel_filter(&mut self) -> KernelFilter {
        KernelFilter {
            include: self.parsed("ROCPROF_KERNEL_FILTER_INCLUDE_REGEX"),
            exclude: self.parsed("ROCPROF_KERNEL_FILTER_EXCLUDE_REGEX"),
            iterations: self.parsed("ROCPROF_KERNEL_FILTER_RANGE"),
            takes_range_name: self.switch(RENAME).unwrap_or(false),
        }
    }

    /// A tracing switch asks for a file too, as it does of rocprofv3.
    pub(super) fn export(&mut self) -> Export {
        let is_on = |name| self.text(name).and_then(|text| truth(&text)) == Some(true);
        let is_implied = self.variables.get("ROCPROF_OUTPUT_FILE_NAME").is_some()
            || is_on("ROCPROF_STATS")
            || SWITCHES.iter().any(|switch| is_on(switch.0));
        match &self.choices("ROCPROF_OUTPUT_FORMAT", &FORMATS)[..] {
            ["none"] => Export::Never,
            [] if !is_implied => Export::IfCheap,
            _ => Export::AsVariablesSay,
        }
    }

    /// Those that others read, and those that nobody does.
    pub(super) fn check_the_rest(&mut self) {
        self.parsed::<Numbers>("ROCPROF_MPI_RANKS");
        self.parsed::<u64>("ROCPROF_MINIMUM_OUTPUT_BYTES");
        self.choices("ROCPROF_STATS_SUMMARY_UNITS", &["sec", "msec", "usec", "nsec"]);
        self.choices("ROCPROF_AGENT_INDEX", &["absolute", "relative", "type-relative"]);
        for name in [
            "ROCPROF_GROUP_BY_QUEUE",
            "ROCPROF_STATS_SUMMARY_PER_DOMAIN",
            "ROCPROF_DEMANGLE_KERNELS",
            "ROCPROF_TRUNCATE_KERNELS",
            "ROCPROF_STATS",
            "ROCPROF_STATS_SUMMARY",
            "ROCPROF_STRICT",
        ] {
            self.switch(name);
        }
        for name in UNSERVED {
            if self.text(name).is_some_and(|text| truth(&text) != Some(false)) {
                self.complaints.push(format!("{name} is not served, and is ignored"));
            }
        }
    }

    /// With its letter case.
    pub(super) fn parsed<T: FromStr<Err: Display>>(&mut self, name: &str) -> Option<T> {
        let text = self.variables.get(name)?.to_string_lossy().into_owned();
        let complain = |error| self.complaints.push(format!("{name}: bad value {text:?}; {error}"));
        text.parse().map_err(complain).ok()
    }

    /// The valid words of a list.
    fn choices(&mut self, name: &str, valid: &[&'static str]) -> Vec<&'static str> {
        let words = self.list(name);
        if !words.iter().all(|word| valid.contains(&&**word)) {
            let (text, valid) = (self.text(name).unwrap_or_default(), valid.join(", "));
            self.complaints
                .push(format!("{name}: unknown value {text:?}; valid values are {valid}"));
        }
        valid.iter().copied().filter(|&choice| words.iter().any(|word| word == choice)).collect()
    }
}
