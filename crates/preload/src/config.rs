//! The library's configuration, read from the settings once at its start.
//!
//! A bad value gets one warning, and the default takes its place.

mod counters;
mod rocprofv3;

use rocprof_client_tracer::{Export, KernelFilter, Retention};
use rocprof_core::{WhenFull, clock};
use rocprof_record::definition::Collection;
use rocprof_record::{Kind, Op};
use rocprof_settings::{DEFAULT_KINDS, items, kernel_names, vars};
use rocprof_settings::{KernelNames, LogLevel, RingPolicy, Schedule, Setting, Variables};
use rocprofv3::Switches;
use std::path::PathBuf;
use wildmatch::WildMatch;

/// Holds the settings in the form that the core, the sources and the tracer take.
pub(crate) struct Config {
    /// The kinds that were chosen, even those whose every operation a pattern leaves out.
    pub(crate) kinds: Vec<Kind>,
    /// The operations to trace.
    pub(crate) ops: Vec<Op>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) retention: Retention,
    pub(crate) backlog_bytes: u64,
    pub(crate) export: Export,
    pub(crate) starts_paused: bool,
    pub(crate) nests_pauses: bool,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) kernel_filter: KernelFilter,
    pub(crate) counters: Option<rocprof_counters::Request>,
    /// The names of the ranges under which work is recorded. If it is empty, all work is.
    pub(crate) ranges: String,
    pub(crate) stores_hip_arguments: bool,
    pub(crate) stores_stacks: bool,
    /// Whether kernels are traced through ROCr's intercept queues even though nothing counts.
    pub(crate) intercepts_queues: bool,
    pub(crate) kernel_names: KernelNames,
    pub(crate) ring_bytes: usize,
    pub(crate) when_full: WhenFull,
    pub(crate) log_level: LogLevel,
}

/// Reads settings, and collects the warnings about bad values.
struct ConfigReader<V> {
    variables: V,
    warnings: Vec<String>,
}

impl Config {
    /// Returns the configuration, and a warning for each bad value.
    pub(crate) fn read(variables: impl Variables) -> (Self, Vec<String>) {
        let mut reader = ConfigReader { variables, warnings: Vec::new() };
        let (named_kinds, switches) = (reader.optional(vars::TRACE), reader.switches());
        let (kinds, ops) = reader.selection(named_kinds, &switches);
        // `Job` reads this one, but has nowhere to warn.
        reader.optional(vars::MPI_RANKS);
        reader.warn_of_unsupported();
        let mut config = Self {
            counters: None,
            ops,
            kinds,
            directory: reader.optional(vars::OUTPUT_PATH),
            retention: reader.retention(),
            backlog_bytes: reader.value(vars::BACKLOG_SIZE),
            export: reader.export(&switches),
            starts_paused: reader.value(vars::START_PAUSED) | reader.value(vars::SELECTED_REGIONS),
            nests_pauses: reader.value(vars::NESTED_PAUSES),
            schedule: reader.optional(vars::COLLECTION_PERIOD),
            kernel_filter: reader.kernel_filter(),
            ranges: reader.optional(vars::RANGE).unwrap_or_default(),
            stores_hip_arguments: reader.value(vars::HIP_ARGUMENTS),
            stores_stacks: reader.value(vars::STACKS),
            intercepts_queues: reader.value(vars::INTERCEPT_QUEUES),
            kernel_names: kernel_names(&reader.variables, &mut reader.warnings),
            ring_bytes: reader.value(vars::RING_SIZE).next_multiple_of(1 << 10) as usize,
            when_full: match reader.value(vars::RING_POLICY) {
                RingPolicy::Lossless => WhenFull::Wait,
                RingPolicy::Drop => WhenFull::Drop,
            },
            log_level: reader.value(vars::LOG),
        };
        // Totals are not kept by stack.
        config.stores_stacks &= !matches!(config.retention, Retention::Totals);
        reader.add_counters(&mut config);
        (config, reader.warnings)
    }

    /// Describes a collection with these settings that begins now.
    pub(crate) fn collection(&self) -> Collection {
        let has = |op| self.ops.contains(&op);
        let copies = [Op::COPY_HOST_TO_DEVICE, Op::COPY_DEVICE_TO_HOST, Op::COPY_DEVICE_TO_DEVICE];
        Collection {
            since: clock::boottime(),
            filters_kernels: self.kernel_filter.leaves_some_out(),
            has_kernels: has(Op::KERNEL),
            has_copies: copies.into_iter().all(has),
            has_regions: has(Op::OMP_PARALLEL),
        }
    }

    /// Returns whether a reader of the trace may expect a kernel for each launch outside a stream
    /// capture.
    pub(crate) fn is_unfiltered(&self) -> bool {
        use rocprof_record::HipFunction::*;
        let captures = [
            hipStreamBeginCapture,
            hipStreamBeginCapture_spt,
            hipStreamBeginCaptureToGraph,
            hipStreamEndCapture,
            hipStreamEndCapture_spt,
        ];
        self.ops.contains(&Op::KERNEL)
            && captures.iter().all(|function| self.ops.contains(&function.op()))
            && !self.kernel_filter.leaves_some_out()
            && (self.ranges.is_empty() && self.schedule.is_none())
    }
}

impl<V: Variables> ConfigReader<V> {
    #[inline(always)]
    fn optional<T, D>(&mut self, setting: Setting<T, D>) -> Option<T> {
        setting.read(&self.variables, &mut self.warnings)
    }

    #[inline(always)]
    fn value<T>(&mut self, setting: Setting<T, &'static str>) -> T {
        setting.read_or_default(&self.variables, &mut self.warnings)
    }

    fn retention(&mut self) -> Retention {
        let (cap, last) = (self.value(vars::MAX_SIZE), self.optional(vars::KEEP_LAST));
        match (self.value(vars::TOTALS_ONLY), last) {
            (true, _) => Retention::Totals,
            (false, Some(bytes)) => Retention::Last { bytes },
            (false, None) => Retention::Capped { bytes: cap },
        }
    }

    /// Returns the kinds and the operations to trace. An include pattern narrows only the kinds in
    /// which it matches something.
    fn selection(&mut self, named: Option<Vec<Kind>>, switches: &Switches) -> (Vec<Kind>, Vec<Op>) {
        let include = self.optional(vars::INCLUDE).unwrap_or_default();
        let exclude = self.optional(vars::EXCLUDE).unwrap_or_default();
        let matches = |patterns: &[WildMatch], op: Op| {
            patterns.iter().any(|pattern| pattern.matches(op.name()))
        };
        // The HIP calls that the compiler adds are mostly noise.
        let is_on_by_default = |op, kind: Kind| {
            kind.is_traced_by_default()
                && (!rocprof_source_hip::HipTable::Compiler.has(op) || matches(&include, op))
        };
        let list = self.variables.text(vars::TRACE.name).unwrap_or_default();
        let names_default = items(&list).any(|word| word.eq_ignore_ascii_case(DEFAULT_KINDS));
        let (mut kinds, mut ops) = (Vec::new(), Vec::with_capacity(Op::COUNT));
        for kind in Kind::ALL {
            let is_named = named.as_ref().map(|kinds| kinds.contains(&kind));
            let is_chosen = |&op: &Op| {
                let by_default = || !switches.replace_default && is_on_by_default(op, kind);
                let is_listed =
                    is_named.map(|it| it || names_default && is_on_by_default(op, kind));
                switches.of(op).or(is_listed).unwrap_or_else(by_default)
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
        (kinds, ops)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_record::HsaFunction;
    use rocprof_settings::Reader;

    fn read(variables: &[(&str, &str)]) -> (Config, Vec<String>) {
        Config::read(|name: &str| {
            variables.iter().find(|variable| variable.0 == name).map(|variable| variable.1.into())
        })
    }

    #[test]
    fn kinds_are_read_as_people_type_them() {
        let kinds = |text| read(&[("ROCPROF_TRACE", text)]).0.kinds;
        assert_eq!(kinds(" Marker, KERNEL\r\n"), [Kind::Kernel, Kind::Marker]);
        assert_eq!(kinds("all"), Kind::ALL);
        assert_eq!(kinds("Default,torch"), [kinds(""), vec![Kind::Torch]].concat());
        assert_eq!(kinds("none"), []);
        assert_eq!(kinds(""), kinds("hip,rccl,mpi,kernel,copy,memory,ompt,marker"));
        assert_eq!(kinds("kernal,ompt"), [Kind::Ompt]);
    }

    #[test]
    fn it_warns_of_each_bad_value_that_it_reads_and_of_none_that_only_the_command_reads() {
        // The counters' crate checks these, by its own grammar and only if counters are asked for.
        let is_of_counters = |name: &str| {
            ["COUNTER", "OMNITRACE", "ROCPROFSYS"].iter().any(|part| name.contains(part))
        };
        for row in vars::TABLE.iter().filter(|row| !is_of_counters(row.name)) {
            let is_refused = (row.check)("(".as_ref()).is_err();
            let expected = usize::from(is_refused && row.reader == Reader::Library);
            assert_eq!(read(&[(row.name, "(")]).1.len(), expected, "{}", row.name);
        }
    }

    #[test]
    fn an_include_pattern_narrows_only_its_own_kind() {
        let (config, warnings) = read(&[
            ("ROCPROF_TRACE", "hsa,kernel"),
            ("ROCPROF_INCLUDE", "hsa_queue_*e"),
            ("ROCPROF_EXCLUDE", "*_index_*,*inactivate"),
        ]);
        assert_eq!(config.ops, [HsaFunction::hsa_queue_create.op(), Op::KERNEL]);
        assert!(warnings.is_empty());
    }
}
