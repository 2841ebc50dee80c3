//! The `ROCPROF_*` variables. A bad value gets one line, and the default takes its place.

use rocprof_core::WhenFull;
use rocprof_record::{Kind, Op};
use rocprof_tracer::{Export, Retention};
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use tracing::Level;
use wildmatch::WildMatch;

const KIB: u64 = 1 << 10;
/// A half must hold the longest text.
const RING_BYTES: RangeInclusive<u64> = 64 * KIB..=1 << 30;
const MAX_BYTES: RangeInclusive<u64> = 64 * KIB..=u64::MAX;
const LAST_BYTES: RangeInclusive<u64> = 1 << 20..=u64::MAX;

const KERNEL_NAMES: [&str; 3] = ["full", "truncated", "mangled"];

pub(crate) struct Config {
    pub(crate) kinds: Vec<Kind>,
    pub(crate) ops: Vec<Op>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) retention: Retention,
    pub(crate) export: Export,
    pub(crate) starts_paused: bool,
    /// The names of the ranges to which tracing is confined.
    pub(crate) ranges: String,
    pub(crate) stores_hip_arguments: bool,
    /// A value of the command's `--kernel-names`.
    pub(crate) kernel_names: &'static str,
    pub(crate) ring_bytes: usize,
    pub(crate) when_full: WhenFull,
    /// `None` is off.
    pub(crate) log_level: Option<Level>,
}

struct Reader<F> {
    variable: F,
    complaints: Vec<String>,
}

impl Config {
    /// Also returns a line for each bad value.
    pub(crate) fn read(variable: impl Fn(&str) -> Option<OsString>) -> (Self, Vec<String>) {
        let mut reader = Reader { variable, complaints: Vec::new() };
        let kinds = reader.kinds();
        let levels = [
            ("off", None),
            ("error", Some(Level::ERROR)),
            ("warn", Some(Level::WARN)),
            ("info", Some(Level::INFO)),
            ("debug", Some(Level::DEBUG)),
        ];
        let config = Self {
            ops: reader.ops(&kinds),
            kinds,
            directory: (reader.variable)("ROCPROF_OUTPUT_PATH")
                .filter(|path| !path.is_empty())
                .map(PathBuf::from),
            retention: reader.retention(),
            export: reader
                .choice(
                    "ROCPROF_OUTPUT_FORMAT",
                    &[("chrome", Export::Always), ("none", Export::Never)],
                )
                .unwrap_or(Export::IfCheap),
            starts_paused: reader.switch("ROCPROF_START_PAUSED").unwrap_or(false),
            ranges: (reader.variable)("ROCPROF_RANGE").unwrap_or_default().to_string_lossy().into(),
            stores_hip_arguments: reader.switch("ROCPROF_HIP_ARGUMENTS").unwrap_or(true),
            kernel_names: reader
                .choice("ROCPROF_KERNEL_NAMES", &KERNEL_NAMES.map(|style| (style, style)))
                .unwrap_or(KERNEL_NAMES[0]),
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
        (config, reader.complaints)
    }
}

impl<F: Fn(&str) -> Option<OsString>> Reader<F> {
    /// In lower case. Empty counts as unset.
    fn text(&self, name: &str) -> Option<String> {
        Some((self.variable)(name)?.to_string_lossy().trim().to_lowercase())
            .filter(|text| !text.is_empty())
    }

    fn list(&self, name: &str) -> Vec<String> {
        let text = self.text(name).unwrap_or_default();
        text.split(|c: char| c == ',' || c.is_whitespace())
            .filter(|item| !item.is_empty())
            .map(String::from)
            .collect()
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
        let pairs = [["1", "0"], ["on", "off"], ["true", "false"], ["yes", "no"]];
        self.choice(name, pairs.map(|[on, off]| [(on, true), (off, false)]).as_flattened())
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
        let first = self.size("ROCPROF_MAX_SIZE", MAX_BYTES, "64K or more").unwrap_or(4 << 30);
        let last = self.size("ROCPROF_KEEP_LAST", LAST_BYTES, "1M or more");
        match (self.switch("ROCPROF_TOTALS_ONLY"), last) {
            (Some(true), _) => Retention::Totals,
            (_, Some(bytes)) => Retention::Last { bytes },
            _ => Retention::First { bytes: first },
        }
    }

    fn kinds(&mut self) -> Vec<Kind> {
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
        let is_chosen = |kind: &Kind| match known.is_empty() {
            // HSA calls are mostly noise.
            true => *kind != Kind::Hsa,
            false => known.iter().any(|word| word == "all" || word == kind.name()),
        };
        Kind::ALL.into_iter().filter(is_chosen).collect()
    }

    /// An include pattern narrows only the kinds in which it matches something.
    fn ops(&mut self, kinds: &[Kind]) -> Vec<Op> {
        let [include, exclude] =
            ["ROCPROF_INCLUDE", "ROCPROF_EXCLUDE"].map(|name| self.patterns(name));
        let matches =
            |patterns: &[WildMatch], name| patterns.iter().any(|pattern| pattern.matches(name));
        let narrowed: Vec<Kind> =
            Op::events().filter(|event| matches(&include, event.1)).map(|event| event.2).collect();
        // The calls that the compiler adds are mostly noise, like HSA's.
        let is_default = self.list("ROCPROF_TRACE").is_empty();
        let is_included = |name: &'static str, kind| match narrowed.contains(&kind) {
            true => matches(&include, name),
            false => !(is_default && name.starts_with("__hip")),
        };
        Op::events()
            .filter(|&(_, name, kind)| {
                kinds.contains(&kind) && is_included(name, kind) && !matches(&exclude, name)
            })
            .map(|event| event.0)
            .collect()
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
        Config::read(|name| {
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
        assert_eq!(config.ops, [Op::KERNEL, HsaFunction::hsa_queue_create.op()]);
        assert!(complaints.is_empty());
    }
}
