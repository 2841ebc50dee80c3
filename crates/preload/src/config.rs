//! The `ROCPROF_*` variables. A bad value gets one line, and the default takes its place.

mod counters;
mod rocprofv3;

use rocprof_client_tracer::KernelFilter;
use rocprof_client_tracer::{Export, Retention};
use rocprof_core::WhenFull;
use rocprof_record::{Kind, Op};
use rocprof_settings::{KERNEL_NAMES, Schedule, Variables, items, kernel_names, truth};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use tracing::Level;
use wildmatch::WildMatch;

const KIB: u64 = 1 << 10;
/// A half must hold the longest text.
const RING_BYTES: RangeInclusive<u64> = 64 * KIB..=1 << 30;
const MAX_BYTES: RangeInclusive<u64> = 64 * KIB..=u64::MAX;
const LAST_BYTES: RangeInclusive<u64> = 1 << 20..=u64::MAX;
const BACKLOG_BYTES: RangeInclusive<u64> = 1 << 20..=u64::MAX;

pub(crate) struct Config {
    pub(crate) kinds: Vec<Kind>,
    pub(crate) ops: Vec<Op>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) retention: Retention,
    pub(crate) backlog_bytes: u64,
    pub(crate) export: Export,
    pub(crate) starts_paused: bool,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) kernel_filter: KernelFilter,
    pub(crate) counters: Option<rocprof_counters::Request>,
    /// The names of the ranges to which tracing is confined.
    pub(crate) ranges: String,
    pub(crate) stores_hip_arguments: bool,
    /// Whether kernels are traced through ROCr's intercept queues even though nothing counts.
    pub(crate) intercepts_queues: bool,
    /// A value of the command's `--kernel-names`.
    pub(crate) kernel_names: &'static str,
    pub(crate) ring_bytes: usize,
    pub(crate) when_full: WhenFull,
    /// `None` is off.
    pub(crate) log_level: Option<Level>,
}

struct Reader<V> {
    variables: V,
    complaints: Vec<String>,
}

impl Config {
    /// Also returns a line for each bad value.
    pub(crate) fn read(variables: impl Variables) -> (Self, Vec<String>) {
        let mut reader = Reader { variables, complaints: Vec::new() };
        let (kinds, ops) = reader.selection();
        reader.choice("ROCPROF_KERNEL_NAMES", &KERNEL_NAMES.map(|style| (style, ())));
        reader.check_the_rest();
        let levels = [
            ("off", None),
            ("error", Some(Level::ERROR)),
            ("warn", Some(Level::WARN)),
            ("info", Some(Level::INFO)),
            ("debug", Some(Level::DEBUG)),
        ];
        let mut config = Self {
            counters: None,
            ops,
            kinds,
            directory: reader.variables.get("ROCPROF_OUTPUT_PATH").map(PathBuf::from),
            retention: reader.retention(),
            backlog_bytes: reader
                .size("ROCPROF_BACKLOG_SIZE", BACKLOG_BYTES, "1M or more")
                .unwrap_or(64 << 20),
            export: reader.export(),
            starts_paused: ["ROCPROF_START_PAUSED", "ROCPROF_SELECTED_REGIONS"]
                .map(|name| reader.switch(name))
                .contains(&Some(true)),
            schedule: reader.parsed("ROCPROF_COLLECTION_PERIOD"),
            kernel_filter: reader.kernel_filter(),
            ranges: reader.variables.text("ROCPROF_RANGE").unwrap_or_default(),
            stores_hip_arguments: reader.switch("ROCPROF_HIP_ARGUMENTS").unwrap_or(true),
            intercepts_queues: reader.switch("ROCPROF_INTERCEPT_QUEUES").unwrap_or(false),
            kernel_names: kernel_names(&reader.variables),
            ring_bytes: reader
                .size("ROCPROF_RING_SIZE", RING_BYTES, "64K to 1G")
                .unwrap_or(256 * KIB)
                .next_multiple_of(KIB) as usize,
            when_full: reader
                .choice(
                    "ROCPROF_RING_POLICY",
                    &[("lossless", WhenFull::Wait), ("drop", WhenFull::Drop)],
                )
                .unwrap_or(WhenFull::Wait),
            log_level: reader.choice("ROCPROF_LOG", &levels).unwrap_or(Some(Level::WARN)),
        };
        reader.add_counters(&mut config);
        (config, reader.complaints)
    }

    /// Whether a reader may expect a kernel for each launch that no stream capture took.
    pub(crate) fn is_unfiltered(&self) -> bool {
        use rocprof_record::HipFunction::*;
        let captures = [
            hipStreamBeginCapture,
            hipStreamBeginCapture_spt,
            hipStreamBeginCaptureToGraph,
            hipStreamEndCapture,
            hipStreamEndCapture_spt,
        ];
        let KernelFilter { include, exclude, iterations, .. } = &self.kernel_filter;
        self.ops.contains(&Op::KERNEL)
            && captures.iter().all(|function| self.ops.contains(&function.op()))
            && (include.is_none() && exclude.is_none() && iterations.is_none())
            && (self.ranges.is_empty() && self.schedule.is_none())
    }
}

impl<V: Variables> Reader<V> {
    /// In lower case. Empty counts as unset.
    fn text(&self, name: &str) -> Option<String> {
        Some(self.variables.text(name)?.to_lowercase())
    }

    fn list(&self, name: &str) -> Vec<String> {
        items(&self.text(name).unwrap_or_default()).map(String::from).collect()
    }

    fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text(name)?;
        let chosen = choices.iter().find(|choice| choice.0 == text).map(|choice| choice.1);
        if chosen.is_none() {
            let valid = choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
            self.complaints
                .push(format!("{name}: unknown value {text:?}; valid values are {valid}"));
        }
        chosen
    }

    fn switch(&mut self, name: &str) -> Option<bool> {
        truth(&self.text(name)?).or_else(|| self.choice(name, &[("1", true), ("0", false)]))
    }

    fn size(&mut self, name: &str, valid: RangeInclusive<u64>, in_words: &str) -> Option<u64> {
        let text = self.text(name)?;
        let size = parse_size(&text).filter(|size| valid.contains(size));
        if size.is_none() {
            let advice = format!("valid values are {in_words}, in bytes or with K, M, G or T");
            self.complaints.push(format!("{name}: bad size {text:?}; {advice}"));
        }
        size
    }

    fn retention(&mut self) -> Retention {
        let cap = self.size("ROCPROF_MAX_SIZE", MAX_BYTES, "64K or more").unwrap_or(4 << 30);
        let last = self.size("ROCPROF_KEEP_LAST", LAST_BYTES, "1M or more");
        match (self.switch("ROCPROF_TOTALS_ONLY"), last) {
            (Some(true), _) => Retention::Totals,
            (_, Some(bytes)) => Retention::Last { bytes },
            _ => Retention::Capped { bytes: cap },
        }
    }

    /// `None` if it names none.
    fn kinds(&mut self) -> Option<Vec<Kind>> {
        let (known, unknown): (Vec<String>, Vec<String>) =
            self.list("ROCPROF_TRACE").into_iter().partition(|word| {
                word == "all" || word == "none" || Kind::ALL.iter().any(|kind| kind.name() == word)
            });
        if !unknown.is_empty() {
            let valid = Kind::ALL.map(Kind::name).join(", ");
            let unknown = unknown.join(",");
            self.complaints.push(format!(
                "ROCPROF_TRACE: unknown kind {unknown:?}; valid kinds are {valid}, all, none"
            ));
        }
        let is_chosen = |kind: &Kind| known.iter().any(|word| word == "all" || word == kind.name());
        (!known.is_empty()).then(|| Kind::ALL.into_iter().filter(is_chosen).collect())
    }

    /// An include pattern narrows only the kinds in which it matches something.
    fn selection(&mut self) -> (Vec<Kind>, Vec<Op>) {
        let (named, switches) = (self.kinds(), self.switches());
        let [include, exclude] =
            ["ROCPROF_INCLUDE", "ROCPROF_EXCLUDE"].map(|name| self.patterns(name));
        let matches = |patterns: &[WildMatch], op: Op| {
            patterns.iter().any(|pattern| pattern.matches(op.name()))
        };
        // HSA calls are mostly noise, and so are those that the compiler adds.
        let is_usual = |op, kind: Kind| {
            kind.is_traced_by_default()
                && (!rocprof_source_hip::HipTable::Compiler.has(op) || matches(&include, op))
        };
        let (mut kinds, mut ops) = (Vec::new(), Vec::with_capacity(Op::COUNT));
        for kind in Kind::ALL {
            let is_named = named.as_ref().map(|kinds| kinds.contains(&kind));
            let is_chosen = |&op: &Op| {
                let by_default = || !switches.replace_default && is_usual(op, kind);
                switches.of(op).or(is_named).unwrap_or_else(by_default)
            };
            let is_narrowed =
                !include.is_empty() && Op::of_kind(kind).any(|op| matches(&include, op));
            let is_kept =
                |&op: &Op| (!is_narrowed || matches(&include, op)) && !matches(&exclude, op);
            if Op::of_kind(kind).any(|op| is_chosen(&op)) {
                kinds.push(kind);
                Op::of_kind(kind).filter(is_chosen).filter(is_kept).for_each(|op| ops.push(op));
            }
        }
        (kinds, ops)
    }

    fn patterns(&mut self, name: &str) -> Vec<WildMatch> {
        let patterns =
            self.list(name).into_iter().map(|text| WildMatch::new_case_insensitive(&text));
        let (useful, idle): (Vec<_>, Vec<_>) =
            patterns.partition(|pattern| Op::events().any(|event| pattern.matches(event.1)));
        if !idle.is_empty() {
            let idle = idle.iter().map(WildMatch::pattern).collect::<Vec<_>>().join(",");
            self.complaints.push(format!(
                "{name}: {idle:?} matches no operation; valid values are names with * and ?, \
                 such as hipMemcpy*, hsa_signal_*, omp_mutex_*, roctx_mark, kernel_dispatch, copy_* or memory_*"
            ));
        }
        useful
    }
}

/// `64k`, `64kb` and `64kib` are all 65,536.
fn parse_size(text: &str) -> Option<u64> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim_start();
    let unit = unit
        .strip_suffix("ib")
        .filter(|unit| !unit.is_empty())
        .or(unit.strip_suffix('b'))
        .unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|&known| known == unit)?;
    digits.parse::<u64>().ok()?.checked_mul(KIB.pow(power as u32))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_record::HsaFunction;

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
        assert_eq!(kinds("none"), []);
        assert_eq!(kinds(""), Kind::ALL[1..]);
        assert_eq!(kinds("kernal,ompt"), [Kind::Ompt]);
    }

    #[test]
    fn sizes_take_units_and_refuse_the_rest() {
        let good = ["65536", "64k", "64kb", "64 kib"].map(parse_size);
        assert_eq!(good, [Some(65536); 4]);
        assert_eq!(["", "k", "-1", "1.5g", "7x", "3ib", "99999999999t"].map(parse_size), [None; 7]);
    }

    #[test]
    fn an_include_pattern_narrows_only_its_own_kind() {
        let (config, complaints) = read(&[
            ("ROCPROF_TRACE", "hsa,kernel"),
            ("ROCPROF_INCLUDE", "hsa_queue_*e"),
            ("ROCPROF_EXCLUDE", "*_index_*,*inactivate"),
        ]);
        assert_eq!(config.ops, [HsaFunction::hsa_queue_create.op(), Op::KERNEL]);
        assert!(complaints.is_empty());
    }
}
