//! The table of rocprofv3's flags, and the variables that they set.

use crate::launch::request::counters;
use crate::launch::request::flag::{self, Flag};
use clap::builder::ValueParser;
use clap::{Arg, ArgAction, Command, ValueHint};
use rocprof_record::Kind;
use rocprof_settings::{FORMATS, OPENMP_GROUPS, items, truth};

pub(super) const HIP: [&str; 2] =
    ["ROCPROF_HIP_RUNTIME_API_TRACE", "ROCPROF_HIP_COMPILER_API_TRACE"];
pub(super) const HSA: [&str; 4] = [
    "ROCPROF_HSA_CORE_API_TRACE",
    "ROCPROF_HSA_AMD_EXT_API_TRACE",
    "ROCPROF_HSA_IMAGE_EXT_API_TRACE",
    "ROCPROF_HSA_FINALIZER_EXT_API_TRACE",
];
pub const KERNELS: &str = "ROCPROF_KERNEL_TRACE";
pub const COPIES: &str = "ROCPROF_MEMORY_COPY_TRACE";
pub const MARKERS: &str = "ROCPROF_MARKER_API_TRACE";
const ALLOCATIONS: &str = "ROCPROF_MEMORY_ALLOCATION_TRACE";
pub(super) const OPENMP: &str = "ROCPROF_OMPT_TRACE";
pub const HIP_RUNTIME_CALLS: &[&str] = &[HIP[0]];
pub const HSA_CALLS: &[&str] = &HSA;
pub(super) const RUNTIME: [&str; 6] = [KERNELS, COPIES, MARKERS, ALLOCATIONS, OPENMP, HIP[0]];

pub(super) const UNITS: [(&str, f64); 6] =
    [("hour", 3.6e12), ("min", 6e10), ("sec", 1e9), ("msec", 1e6), ("usec", 1e3), ("nsec", 1.0)];
pub const SUMMARY_UNITS: [(&str, f64); 4] = [UNITS[5], UNITS[4], UNITS[3], UNITS[2]];
/// With ours for each.
pub(super) const LOG_LEVELS: [(&str, &str); 9] = [
    ("off", "off"),
    ("fatal", "error"),
    ("error", "error"),
    ("warning", "warn"),
    ("info", "info"),
    ("debug", "debug"),
    ("trace", "debug"),
    ("env", "warn"),
    ("config", "warn"),
];

pub fn tracing_variables() -> impl Iterator<Item = &'static str> {
    RUNTIME.into_iter().chain([HIP[1]]).chain(HSA)
}

/// Returns the kind that one of the [`tracing_variables`] turns on.
pub fn kind_of(variable: &str) -> Kind {
    match variable {
        KERNELS => Kind::Kernel,
        COPIES => Kind::Copy,
        MARKERS => Kind::Marker,
        ALLOCATIONS => Kind::Memory,
        OPENMP => Kind::Ompt,
        _ if HIP.contains(&variable) => Kind::Hip,
        _ => Kind::Hsa,
    }
}

fn tracing() -> Vec<Flag> {
    vec![
        Flag::switch(
            "runtime-trace",
            "HIP calls, kernels, copies, allocations, markers and OpenMP",
        )
        .short('r')
        .common(),
        Flag::switch("sys-trace", "The same, with HSA calls and those that the compiler adds")
            .short('s')
            .common(),
        Flag::switch("kernel-trace", "Kernels").sets(KERNELS).common(),
        Flag::switch("memory-copy-trace", "Copies").sets(COPIES),
        Flag::switch("memory-allocation-trace", "Allocations and frees").sets(ALLOCATIONS),
        Flag::switch("marker-trace", "ROCTx ranges and marks").sets(MARKERS).common(),
        Flag::switch("hip-trace", "HIP calls").common(),
        Flag::switch("hip-runtime-trace", "Of those, the program's own").sets(HIP[0]),
        Flag::switch("hip-compiler-trace", "Of those, the ones that the compiler adds")
            .sets(HIP[1]),
        Flag::switch("hsa-trace", "HSA calls"),
        Flag::switch("hsa-core-trace", "Of those, the core's").sets(HSA[0]),
        Flag::switch("hsa-amd-trace", "Of those, AMD's extension's").sets(HSA[1]),
        Flag::switch("hsa-image-trace", "Of those, the image extension's").sets(HSA[2]),
        Flag::switch("hsa-finalizer-trace", "Of those, the finalizer extension's").sets(HSA[3]),
        Flag::value(
            "ompt-trace",
            "GROUP",
            "OpenMP: all, or thread, parallel, task, sync, mutex, target, device or error",
        )
        .several(",")
        .checked(openmp_groups)
        .with(|argument| argument.num_args(0..).default_missing_value("true")),
    ]
}

fn filters() -> Vec<Flag> {
    vec![
        Flag::value(
            "kernel-include-regex",
            "REGEX",
            "Trace only kernels with a match in their name",
        )
        .checked(regex_lite::Regex::new)
        .sets("ROCPROF_KERNEL_FILTER_INCLUDE_REGEX")
        .common(),
        Flag::value("kernel-exclude-regex", "REGEX", "Of those, leave these out")
            .checked(regex_lite::Regex::new)
            .sets("ROCPROF_KERNEL_FILTER_EXCLUDE_REGEX"),
        Flag::value(
            "kernel-iteration-range",
            "RANGE",
            "Trace only these launches of each kernel, from 1",
        )
        .several(",")
        .sets("ROCPROF_KERNEL_FILTER_RANGE"),
        Flag::value(
            "collection-period",
            "D:L:N",
            "Wait D, record for L, and do so N times (0: for ever)",
        )
        .short('P')
        .several(";")
        .checked(period)
        .common(),
        Flag::value("collection-period-unit", "UNIT", "The unit of D and L [default: sec]")
            .checked(UNITS.map(|unit| unit.0)),
        Flag::switch("selected-regions", "Record nothing until roctxProfilerResume(0)")
            .sets("ROCPROF_SELECTED_REGIONS"),
    ]
}

fn output() -> Vec<Flag> {
    vec![
        Flag::value("output-directory", "DIR", "Where all files go [default: .]")
            .short('d')
            .hint(ValueHint::DirPath)
            .sets("ROCPROF_OUTPUT_PATH")
            .common(),
        Flag::value("output-file", "NAME", "What their names begin with, such as run_%rank%")
            .short('o')
            .sets("ROCPROF_OUTPUT_FILE_NAME")
            .common(),
        Flag::value(
            "output-format",
            "FORMAT",
            "pftrace, csv, json, rocpd, parquet, chrome or none",
        )
        .short('f')
        .several(",")
        .checked(FORMATS)
        .with(|argument| argument.value_delimiter(',').ignore_case(true).hide_possible_values(true))
        .sets("ROCPROF_OUTPUT_FORMAT")
        .common(),
        Flag::switch("stats", "Write the CSV files, with statistics, if no format is named")
            .sets("ROCPROF_STATS"),
        Flag::switch(
            "summary",
            "Print rocprofv3's table in place of our summary; =no prints neither",
        )
        .short('S')
        .sets("ROCPROF_STATS_SUMMARY"),
        Flag::switch("summary-per-domain", "Print such a table for each domain")
            .short('D')
            .sets("ROCPROF_STATS_SUMMARY_PER_DOMAIN"),
        Flag::value(
            "summary-groups",
            "REGEX",
            "Print one for the domains that each pattern matches",
        )
        .several("##@@##")
        .checked(regex_lite::Regex::new)
        .sets("ROCPROF_STATS_SUMMARY_GROUPS"),
        Flag::value("summary-units", "UNIT", "The unit of those tables [default: nsec]")
            .short('u')
            .checked(SUMMARY_UNITS.map(|unit| unit.0))
            .sets("ROCPROF_STATS_SUMMARY_UNITS"),
        Flag::value("summary-output-file", "NAME", "stderr, stdout, or a name for a file")
            .sets("ROCPROF_STATS_SUMMARY_OUTPUT"),
        Flag::switch("mangled-kernels", "Name kernels by their symbols").short('M'),
        Flag::switch("truncate-kernels", "Name kernels by their bare function names").short('T'),
        Flag::switch("kernel-rename", "Name a kernel after the range that it was launched in")
            .sets("ROCPROF_KERNEL_RENAME"),
        Flag::value("agent-index", "STYLE", "With type-relative, CSV has GPU 0 for Agent 4")
            .short('A')
            .checked(["absolute", "relative", "type-relative"])
            .sets("ROCPROF_AGENT_INDEX"),
        Flag::switch(
            "group-by-queue",
            "Give the timeline a track for each queue, and not each stream",
        )
        .sets("ROCPROF_GROUP_BY_QUEUE"),
        Flag::value("minimum-output-data", "KB", "Export no process that has fewer KiB of records")
            .checked(clap::value_parser!(u32)),
    ]
}

fn others() -> Vec<Flag> {
    let flags = [
        Flag::value(
            "input",
            "FILE",
            "Jobs in JSON or YAML, pmc: lines in a .txt, or omnitrace's .cfg",
        )
        .short('i')
        .hint(ValueHint::FilePath),
        Flag::value("preload", "LIBRARY", "Preload these libraries first")
            .several(":")
            .hint(ValueHint::FilePath)
            .sets("ROCPROF_PRELOAD"),
        Flag::value("log-level", "LEVEL", "How much to say; env and config show the variables")
            .checked(LOG_LEVELS.map(|level| level.0)),
    ];
    flag::shared().into_iter().chain(flags).collect()
}

/// What these ask for holds anyway, or the limit that they set does not exist.
fn needless() -> Vec<Flag> {
    let switches = ["disable-signal-handlers", "process-sync", "suppress-marker-preload"];
    let values = [
        "perfetto-buffer-size",
        "perfetto-buffer-fill-policy",
        "perfetto-shmem-size-hint",
        "rocm-root",
        "sdk-soversion",
        "sdk-version",
    ];
    let backend = Flag::value("perfetto-backend", "", "").checked(["inprocess"]);
    let flags = switches.map(|long| Flag::switch(long, "")).into_iter();
    let flags = flags.chain(values.map(|long| Flag::value(long, "VALUE", ""))).chain([backend]);
    flags.map(|flag| flag.with(|argument| argument.hide(true))).collect()
}

pub(super) fn sections() -> [(&'static str, Vec<Flag>); 6] {
    [
        ("What to trace (with none, all but HSA calls)", tracing()),
        ("Hardware counters", counters::flags()),
        ("Filters", filters()),
        ("Output", output()),
        ("Options", others()),
        ("Options", needless()),
    ]
}

pub fn with_flags(interface: Command) -> Command {
    let arguments = sections().into_iter().flat_map(|(heading, flags)| {
        let heading = Some(heading).filter(|&heading| heading != "Options");
        flags.into_iter().map(move |flag| flag.described().help_heading(heading))
    });
    let command = Arg::new("command")
        .value_name("PROGRAM")
        .num_args(1..)
        .last(true)
        .hide_short_help(true)
        .help("The program to run, and its arguments")
        .value_parser(ValueParser::os_string())
        .value_hint(ValueHint::CommandWithArguments);
    let version = Arg::new("version").short('V').short_alias('v').long("version");
    (interface.args(arguments).arg(command))
        .disable_version_flag(true)
        .arg(version.action(ArgAction::Version).help("Print the version"))
}

fn openmp_groups(list: &str) -> Result<String, String> {
    let is_valid = |word| OPENMP_GROUPS.contains(&word) || truth(word).is_some();
    (items(list).all(is_valid).then(|| list.to_owned()))
        .ok_or_else(|| format!("valid groups are {}", OPENMP_GROUPS.join(", ")))
}

fn period(text: &str) -> Result<(f64, f64, u64), &'static str> {
    let time = |text: &str| text.parse().ok().filter(|time: &f64| time.is_finite() && *time >= 0.0);
    let parse = || {
        let [delay, length, repeats] = text.split(':').collect::<Vec<_>>()[..] else { return None };
        Some((time(delay)?, time(length).filter(|&length| length > 0.0)?, repeats.parse().ok()?))
    };
    parse().ok_or("expected DELAY:LENGTH:REPEATS with a length above 0, such as 10:2:1")
}
