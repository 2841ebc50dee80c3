//! rocprofv3's flags.

use super::counters::{self, Counters};
use super::flag::{self, Flag, switch, text};
use super::input::{Input, Job};
use super::{Directories, Request, unserved};
use clap::builder::ValueParser;
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use rocprof_settings::{FORMATS, OPENMP_GROUPS, Variables, items, truth};
use std::ffi::OsString;
use std::path::Path;

const HIP: [&str; 2] = ["ROCPROF_HIP_RUNTIME_API_TRACE", "ROCPROF_HIP_COMPILER_API_TRACE"];
const HSA: [&str; 4] = [
    "ROCPROF_HSA_CORE_API_TRACE",
    "ROCPROF_HSA_AMD_EXT_API_TRACE",
    "ROCPROF_HSA_IMAGE_EXT_API_TRACE",
    "ROCPROF_HSA_FINALIZER_EXT_API_TRACE",
];
pub const KERNELS: &str = "ROCPROF_KERNEL_TRACE";
pub const COPIES: &str = "ROCPROF_MEMORY_COPY_TRACE";
pub const MARKERS: &str = "ROCPROF_MARKER_API_TRACE";
const ALLOCATIONS: &str = "ROCPROF_MEMORY_ALLOCATION_TRACE";
const OPENMP: &str = "ROCPROF_OMPT_TRACE";
pub const HIP_RUNTIME_CALLS: &[&str] = &[HIP[0]];
pub const HSA_CALLS: &[&str] = &HSA;
const RUNTIME: [&str; 6] = [KERNELS, COPIES, MARKERS, ALLOCATIONS, OPENMP, HIP[0]];

const UNITS: [(&str, f64); 6] =
    [("hour", 3.6e12), ("min", 6e10), ("sec", 1e9), ("msec", 1e6), ("usec", 1e3), ("nsec", 1.0)];
pub const SUMMARY_UNITS: [(&str, f64); 4] = [UNITS[5], UNITS[4], UNITS[3], UNITS[2]];
/// With ours for each.
const LOG_LEVELS: [(&str, &str); 9] = [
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

fn sections() -> [(&'static str, Vec<Flag>); 6] {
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

/// `words` are all but the name of this command.
pub(super) fn parse(
    interface: Command,
    words: &[OsString],
) -> Result<(Vec<Request>, Directories), String> {
    let (flags, command) = match words.iter().position(|word| word == "--") {
        Some(end) => (&words[..end], &words[end + 1..]),
        None if words.first().is_some_and(|word| word.as_encoded_bytes().starts_with(b"-")) => {
            (words, &[][..])
        }
        None => (&[][..], words),
    };
    let interface = interface
        .no_binary_name(true)
        .arg_required_else_help(false)
        .infer_long_args(true)
        .args_override_self(true);
    let read = |flags: &[OsString]| -> Result<_, String> {
        Ok(interface.clone().try_get_matches_from(unserved::remove_from(flags)?))
    };
    let matches = read(flags)?.unwrap_or_else(|error| {
        if error.use_stderr() && command.is_empty() {
            let _ = error.print();
            crate::tell(NEEDS_PROGRAM);
            std::process::exit(error.exit_code());
        }
        error.exit()
    });
    if command.is_empty() {
        return Err(NEEDS_PROGRAM.to_owned());
    }
    let Some(file) = matches.get_one::<OsString>("input").map(Path::new) else {
        return Ok((
            vec![request(&matches, command)?],
            Directories { prefix: "pass", is_of_file: false },
        ));
    };
    let jobs = match Input::read(file)? {
        Input::Jobs(jobs) => jobs,
        input => {
            let (mut request, is_of_file) =
                (request(&matches, command)?, matches!(input, Input::Lines(_)));
            input.apply(file, &mut request)?;
            return Ok((vec![request], Directories { prefix: "pmc", is_of_file }));
        }
    };
    let pass = |Job { flags: job, counters }: Job| {
        let rejected = |error: clap::Error| {
            let text = error.to_string();
            text.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
        };
        let of_job = read(&job)?.map_err(rejected)?;
        let given = |matches: &ArgMatches, id: &str| -> Option<Vec<_>> {
            let plain = |value: &std::ffi::OsStr| {
                value.to_str().and_then(truth).map_or(value.to_owned(), |on| on.to_string().into())
            };
            Some(matches.get_raw(id)?.map(plain).collect())
        };
        let differs = |id: &&clap::Id| {
            given(&matches, id.as_str()).is_some_and(|own| Some(own) != given(&of_job, id.as_str()))
        };
        if let Some(id) = of_job.ids().find(differs) {
            return Err(format!("--{id} is not the same as on the command line"));
        }
        let mut request = request(&read(&[&job, flags].concat())?.map_err(rejected)?, command)?;
        match (counters.lists.is_empty(), request.counters.lists.is_empty()) {
            (false, false) => return Err("--pmc and a job both name counters".to_owned()),
            (false, true) => request.counters = counters,
            _ => {}
        }
        Ok(request)
    };
    let passes: Result<_, String> = jobs.into_iter().map(pass).collect();
    let passes = passes.map_err(|error| format!("{}: {error}", file.display()))?;
    Ok((passes, Directories { prefix: "pass", is_of_file: true }))
}

const NEEDS_PROGRAM: &str = "the program goes after --, as in: rocprof-rs --kernel-trace -- ./app";

fn request(matches: &ArgMatches, command: &[OsString]) -> Result<Request, String> {
    let mut request = Request::of(command.to_vec());
    request.counters = Counters::of_flags(matches)?;
    choose_groups(matches, &mut request);
    let flags = sections().into_iter().flat_map(|section| section.1);
    flags.for_each(|flag| flag.apply(matches, &mut request));

    if let Some(words) = matches.get_many::<String>("ompt-trace") {
        let words: Vec<&str> = words.flat_map(|word| items(word)).collect();
        request.turn(OPENMP, words.iter().all(|word| truth(word) != Some(false)));
        let groups: Vec<_> = words.into_iter().filter(|word| truth(word).is_none()).collect();
        if !groups.is_empty() {
            request.set("ROCPROF_OMPT_TRACE_OPERATIONS", groups.join(","));
        }
    }
    if matches.contains_id("kernel-iteration-range") {
        flag::numbers(&request.text("ROCPROF_KERNEL_FILTER_RANGE").unwrap_or_default())
            .map_err(|advice| format!("--kernel-iteration-range: {advice}"))?;
    }
    if let Some(periods) = matches.get_many::<(f64, f64, u64)>("collection-period") {
        let unit = text(matches, "collection-period-unit").unwrap_or("sec");
        let nanos = UNITS.iter().find(|known| known.0 == unit).map_or(1.0, |known| known.1);
        let in_nanos = |&(delay, length, repeats): &(f64, f64, u64)| {
            let [delay, length] = [delay, length].map(|time| (time * nanos).round() as u64);
            format!("{delay}:{}:{repeats}", length.max(1))
        };
        request
            .set("ROCPROF_COLLECTION_PERIOD", periods.map(in_nanos).collect::<Vec<_>>().join(";"));
    }
    match ["mangled-kernels", "truncate-kernels"].map(|id| switch(matches, id)) {
        [Some(true), _] => request.set("ROCPROF_KERNEL_NAMES", "mangled"),
        [_, Some(true)] => request.set("ROCPROF_KERNEL_NAMES", "truncated"),
        _ => {}
    }
    if let Some(kilobytes) = matches.get_one::<u32>("minimum-output-data") {
        request.set("ROCPROF_MINIMUM_OUTPUT_BYTES", (u64::from(*kilobytes) << 10).to_string());
    }
    if let Some(&(theirs, ours)) =
        LOG_LEVELS.iter().find(|level| Some(level.0) == text(matches, "log-level"))
    {
        request.set("ROCPROF_LOG", ours);
        request.shows_variables = matches!(theirs, "env" | "config");
    }
    Ok(request)
}

/// The wider a group, the earlier, so that a narrower flag can subtract from it.
fn choose_groups(matches: &ArgMatches, request: &mut Request) {
    let everything: Vec<_> = tracing_variables().collect();
    let widest = [("sys-trace", &everything[..]), ("runtime-trace", &RUNTIME)];
    if let Some((flag, kinds)) = widest.iter().find(|group| switch(matches, group.0) == Some(true))
    {
        kinds.iter().for_each(|variable| request.turn(variable, true));
        request.notes.push(format!(
            "--{flag} skips scratch memory, RCCL, rocDecode and rocJPEG, which are not traced"
        ));
    }
    for (flag, variables) in [("hip-trace", &HIP[..]), ("hsa-trace", &HSA)] {
        if let Some(is_on) = switch(matches, flag) {
            variables.iter().for_each(|variable| request.turn(variable, is_on));
        }
    }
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
