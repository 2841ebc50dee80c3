//! The table of rocprofv3's flags.

use crate::launch::request::flag::{self, Flag};
use crate::launch::request::{attach, counters, unsupported};
use clap::builder::{PossibleValue, ValueParser};
use clap::{Arg, ArgAction, Command, ValueHint};
use rocprof_record::Kind;
use rocprof_settings::{Format, Keyword, LogLevel, PATTERN_SEPARATOR, Setting};
use rocprof_settings::{UNSUPPORTED_FORMAT, items, parse_switch, vars};

/// Lists the tracing switches, each with the kind that it turns on.
pub const TRACING_SWITCHES: [(Setting<bool>, Kind); 14] = [
    (vars::KERNEL_TRACE, Kind::Kernel),
    (vars::MEMORY_COPY_TRACE, Kind::Copy),
    (vars::MARKER_API_TRACE, Kind::Marker),
    (vars::MEMORY_ALLOCATION_TRACE, Kind::Memory),
    (vars::SCRATCH_MEMORY_TRACE, Kind::Scratch),
    (vars::OMPT_TRACE, Kind::Ompt),
    (vars::HIP_RUNTIME_API_TRACE, Kind::Hip),
    (vars::HIP_COMPILER_API_TRACE, Kind::Hip),
    (vars::HIP_GRAPH_TRACE, Kind::Graph),
    (vars::RCCL_API_TRACE, Kind::Rccl),
    (vars::HSA_CORE_API_TRACE, Kind::Hsa),
    (vars::HSA_AMD_EXT_API_TRACE, Kind::Hsa),
    (vars::HSA_IMAGE_EXT_API_TRACE, Kind::Hsa),
    (vars::HSA_FINALIZER_EXT_API_TRACE, Kind::Hsa),
];

/// Lists the units of `--collection-period-unit`, each with its length in nanoseconds.
pub(super) const PERIOD_UNITS: [(&str, f64); 6] =
    [("hour", 3.6e12), ("min", 6e10), ("sec", 1e9), ("msec", 1e6), ("usec", 1e3), ("nsec", 1.0)];
/// Lists the words of `--log-level`, each with the level of ours that it stands for.
pub(super) const LOG_LEVELS: [(&str, LogLevel); 9] = [
    ("off", LogLevel::Off),
    ("fatal", LogLevel::Error),
    ("error", LogLevel::Error),
    ("warning", LogLevel::Warn),
    ("info", LogLevel::Info),
    ("debug", LogLevel::Debug),
    ("trace", LogLevel::Debug),
    ("env", LogLevel::Warn),
    ("config", LogLevel::Warn),
];

/// Returns the tracing switches of one kind.
pub fn switches_of(kind: Kind) -> impl Iterator<Item = Setting<bool>> {
    TRACING_SWITCHES.into_iter().filter(move |switch| switch.1 == kind).map(|switch| switch.0)
}

pub(super) fn tracing() -> Vec<Flag> {
    vec![
        Flag::switch(
            "runtime-trace",
            "Trace HIP and RCCL calls, kernels, copies, allocations, scratch, markers and OpenMP",
        )
        .short('r')
        .common(),
        Flag::switch(
            "sys-trace",
            "Trace all that, HSA calls, and the HIP calls that the compiler adds",
        )
        .short('s')
        .common(),
        Flag::switch_for("kernel-trace", vars::KERNEL_TRACE).common(),
        Flag::switch_for("memory-copy-trace", vars::MEMORY_COPY_TRACE),
        Flag::switch_for("memory-allocation-trace", vars::MEMORY_ALLOCATION_TRACE),
        Flag::switch_for("scratch-memory-trace", vars::SCRATCH_MEMORY_TRACE),
        Flag::switch_for("marker-trace", vars::MARKER_API_TRACE),
        Flag::switch(
            "kokkos-trace",
            "Trace Kokkos's loops and regions, and name kernels after them",
        ),
        Flag::switch("hip-trace", "Trace all HIP calls"),
        Flag::switch_for("hip-runtime-trace", vars::HIP_RUNTIME_API_TRACE),
        Flag::switch_for("hip-compiler-trace", vars::HIP_COMPILER_API_TRACE),
        Flag::switch_for("hip-graph-trace", vars::HIP_GRAPH_TRACE),
        Flag::switch_for("rccl-trace", vars::RCCL_API_TRACE),
        Flag::switch("hsa-trace", "Trace all HSA calls"),
        Flag::switch_for("hsa-core-trace", vars::HSA_CORE_API_TRACE),
        Flag::switch_for("hsa-amd-trace", vars::HSA_AMD_EXT_API_TRACE),
        Flag::switch_for("hsa-image-trace", vars::HSA_IMAGE_EXT_API_TRACE),
        Flag::switch_for("hsa-finalizer-trace", vars::HSA_FINALIZER_EXT_API_TRACE),
        Flag::value(
            "ompt-trace",
            "GROUP",
            "Trace OpenMP: all, or thread, parallel, task, sync, mutex, target, device or error",
        )
        .several(",")
        .checked(openmp_groups)
        .with(|argument| argument.num_args(0..).default_missing_value("true")),
    ]
}

pub(super) fn kernel_filters() -> Vec<Flag> {
    vec![
        Flag::value_for("kernel-include-regex", "REGEX", vars::KERNEL_INCLUDE_REGEX).common(),
        Flag::value_for("kernel-exclude-regex", "REGEX", vars::KERNEL_EXCLUDE_REGEX),
        Flag::value_for("kernel-iteration-range", "RANGE", vars::KERNEL_ITERATIONS).several(","),
    ]
}

fn filters() -> Vec<Flag> {
    let of_time = [
        Flag::value(
            "collection-period",
            "D:L:N",
            "Wait D, record for L, and do so N times (0: for ever)",
        )
        .short('P')
        .several(";")
        .checked(period),
        Flag::value("collection-period-unit", "UNIT", "The unit of D and L [default: sec]")
            .checked(PERIOD_UNITS.map(|unit| unit.0)),
        Flag::switch_for("selected-regions", vars::SELECTED_REGIONS),
        Flag::switch_for("selected-regions-ref-count", vars::NESTED_PAUSES),
    ];
    kernel_filters().into_iter().chain(of_time).collect()
}

fn output() -> Vec<Flag> {
    let formats = Format::ALL.iter().map(|format| format.name()).chain(["none"]);
    let lacking = PossibleValue::new(UNSUPPORTED_FORMAT).hide(true);
    let formats: Vec<_> = formats.map(PossibleValue::new).chain([lacking]).collect();
    vec![
        Flag::value_for("output-directory", "DIR", vars::OUTPUT_PATH)
            .with_default(".")
            .short('d')
            .hint(ValueHint::DirPath)
            .common(),
        Flag::value_for("output-file", "NAME", vars::OUTPUT_FILE_NAME).short('o').common(),
        Flag::value_for("output-format", "FORMAT", vars::OUTPUT_FORMAT)
            .short('f')
            .several(",")
            .checked(formats)
            .with(|it| it.value_delimiter(',').ignore_case(true).hide_possible_values(true))
            .common(),
        Flag::switch_for("output-config", vars::OUTPUT_CONFIG),
        Flag::switch_for("stats", vars::STATS),
        Flag::switch_for("summary", vars::SUMMARY).short('S'),
        Flag::switch_for("summary-per-domain", vars::SUMMARY_PER_DOMAIN).short('D'),
        Flag::value_for("summary-groups", "REGEX", vars::SUMMARY_GROUPS).several(PATTERN_SEPARATOR),
        Flag::keyword_for("summary-units", "UNIT", vars::SUMMARY_UNITS).short('u'),
        Flag::value_for("summary-output-file", "NAME", vars::SUMMARY_OUTPUT),
        Flag::switch("mangled-kernels", "Name kernels by their symbols").short('M'),
        Flag::switch("truncate-kernels", "Name kernels by their bare function names").short('T'),
        Flag::switch_for("kernel-rename", vars::KERNEL_RENAME),
        Flag::keyword_for("agent-index", "STYLE", vars::AGENT_INDEX).short('A'),
        Flag::switch_for("group-by-queue", vars::GROUP_BY_QUEUE),
        Flag::value("minimum-output-data", "KB", "Export no process that has fewer KiB of records")
            .checked(clap::value_parser!(u32)),
    ]
}

fn others() -> Vec<Flag> {
    let flags = [
        Flag::value(
            "input",
            "FILE",
            "Read jobs from JSON or YAML, pmc: lines from a .txt, or omnitrace's .cfg",
        )
        .short('i')
        .hint(ValueHint::FilePath),
        Flag::value_for("preload", "LIBRARY", vars::PRELOAD).several(":").hint(ValueHint::FilePath),
        Flag::value(
            "log-level",
            "LEVEL",
            "Choose how much is printed; env and config print the variables",
        )
        .checked(LOG_LEVELS.map(|level| level.0))
        .with(|argument| argument.ignore_case(true)),
        Flag::switch("echo", "Check the flags and print the command, in place of running it"),
    ];
    flag::shared().into_iter().chain(flags).collect()
}

/// Returns the flags that are accepted and have no effect. What they ask for holds anyway, or the
/// limit that they set does not exist.
fn ignored() -> Vec<Flag> {
    let switches = [
        "disable-signal-handlers",
        "kernel-replay-beta-enabled",
        "process-sync",
        "readlink",
        "realpath",
        "suppress-marker-preload",
    ];
    let values = [
        "perfetto-buffer-size",
        "perfetto-buffer-fill-policy",
        "perfetto-shmem-size-hint",
        "rocm-root",
        "sdk-soversion",
        "sdk-version",
    ];
    let flags = switches.map(|long| Flag::switch(long, "")).into_iter();
    let flags = flags.chain(values.map(|long| Flag::value(long, "VALUE", "")));
    flags.map(|flag| flag.with(|argument| argument.hide(true))).collect()
}

/// Returns all the flags, under their headings in the help.
pub(super) fn sections() -> [(&'static str, Vec<Flag>); 8] {
    [
        (
            "What to trace (by default, kernels, copies, allocations, HIP, RCCL, MPI, OpenMP and markers)",
            tracing(),
        ),
        ("Hardware counters", counters::flags()),
        ("Filters", filters()),
        ("Output", output()),
        ("Attaching", attach::flags()),
        ("Options", others()),
        ("Options", ignored()),
        ("Options", unsupported::flags(unsupported::OF_V3)),
    ]
}

/// Adds rocprofv3's flags and the program to the command's interface.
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

/// Checks a value of `--ompt-trace`, which takes a switch's words as well as groups.
fn openmp_groups(list: &str) -> Result<String, String> {
    for group in items(list).filter(|word| parse_switch(word).is_none()) {
        vars::OMPT_TRACE_OPERATIONS.parse(group).map_err(|bad| bad.advice)?;
    }
    Ok(list.to_owned())
}

/// Parses `DELAY:LENGTH:REPEATS`, whose times are in a unit that another flag gives.
fn period(text: &str) -> Result<(f64, f64, u64), &'static str> {
    let time = |text: &str| text.parse().ok().filter(|time: &f64| time.is_finite() && *time >= 0.0);
    let parse = || {
        let [delay, length, repeats] = text.split(':').collect::<Vec<_>>()[..] else { return None };
        Some((time(delay)?, time(length).filter(|&length| length > 0.0)?, repeats.parse().ok()?))
    };
    parse().ok_or("expected DELAY:LENGTH:REPEATS with a length above 0, such as 10:2:1")
}
