//! The library's configuration, read from the settings once at its start.
//!
//! A bad value gets one warning, and the default takes its place.

mod counters;
mod rocprofv3;

use rocprof_client_tracer::{Export, KernelFilter, Retention, SlowSteps};
use rocprof_core::{WhenFull, clock};
use rocprof_record::definition::Collection;
use rocprof_record::{Kind, Op};
use rocprof_settings::{
    KernelNames, LogLevel, RingPolicy, Schedule, Selection, Setting, Variables,
};
use rocprof_settings::{kernel_names, vars};
use std::path::PathBuf;

/// Holds the settings in the form that the core, the sources and the tracer take.
pub(crate) struct Config {
    /// The kinds that were chosen, even those whose every operation a pattern leaves out.
    pub(crate) kinds: Vec<Kind>,
    /// The operations to trace.
    pub(crate) ops: Vec<Op>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) retention: Retention,
    pub(crate) max_bytes: u64,
    pub(crate) slow_steps: Option<SlowSteps>,
    /// On standby, the operations that a capture may choose. `ops` are those of one that does not.
    pub(crate) prepared_ops: Option<Vec<Op>>,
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
        let Selection { kinds, ops, has_list, has_switch } =
            Selection::read(&reader.variables, &mut reader.warnings);
        let limit = reader.value(vars::SNAPSHOT_LIMIT).get();
        // `Job` reads this one, but has nowhere to warn.
        reader.optional(vars::MPI_RANKS);
        reader.warn_of_unsupported();
        let mut config = Self {
            counters: None,
            ops,
            kinds,
            directory: reader.optional(vars::OUTPUT_PATH),
            retention: reader.retention(),
            max_bytes: reader.value(vars::MAX_SIZE),
            slow_steps: (reader.optional(vars::SNAPSHOT_ON_SLOW_STEP))
                .map(|factor| SlowSteps { factor, limit }),
            prepared_ops: None,
            backlog_bytes: reader.value(vars::BACKLOG_SIZE),
            export: reader.export(has_switch),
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
        if reader.value(vars::STANDBY) {
            reader.prepare_for_standby(&mut config, has_list || has_switch);
        }
        (config, reader.warnings)
    }

    /// Describes a collection with these settings that begins now.
    pub(crate) fn collection(&self) -> Collection {
        let has = |op| self.ops.contains(&op);
        rocprof_client_tracer::collection(has, &self.kernel_filter, clock::boottime())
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
            && (self.ranges.is_empty() && self.schedule.is_none() && self.prepared_ops.is_none())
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
        match (self.value(vars::TOTALS_ONLY), self.optional(vars::KEEP_LAST)) {
            (true, _) => Retention::Totals,
            (false, Some(amount)) => Retention::Last(amount),
            (false, None) => Retention::Capped,
        }
    }

    /// Decides what a capture may choose. Unless kinds are named, that is every kind but PyTorch's
    /// operators, which PyTorch makes slower for any observer.
    fn prepare_for_standby(&mut self, config: &mut Config, has_named_kinds: bool) {
        if !has_named_kinds {
            config.kinds = Kind::ALL.into_iter().filter(|&kind| kind != Kind::Torch).collect();
        }
        let of_kinds = config.kinds.iter().flat_map(|&kind| Op::of_kind(kind));
        config.prepared_ops = Some(of_kinds.collect());
        if config.schedule.take().is_some() {
            let (period, standby) = (vars::COLLECTION_PERIOD, vars::STANDBY);
            self.warnings.push(format!("{period} is ignored, since {standby} is on"));
        }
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
