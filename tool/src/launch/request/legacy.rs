//! Legacy rocprof's flags. Some have rocprofv3's names and mean more: there, tracing an API also
//! traces the GPU's work. Only rocprofv3 has `--` before the program, which tells the two apart.

use super::flag::{self, Flag, text};
use super::input::Input;
use super::v3::switches_of;
use super::{Request, unsupported};
use crate::avail::Listing;
use clap::builder::ValueParser;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use rocprof_record::Kind;
use rocprof_settings::{Format, KernelNames, Keyword, parse_switch, vars};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const ON_OR_OFF: [&str; 2] = ["on", "off"];
/// The flag after which the words are directories, and not a program.
const MERGE: &str = "merge-traces";
/// The flag that the command gives itself when it runs under the name `rocprof`.
pub const AS_ROCPROF: &str = "as-rocprof";

fn switch(long: &'static str, help: &'static str) -> Arg {
    Arg::new(long).long(long).action(ArgAction::SetTrue).help(help)
}

fn on_or_off(long: &'static str, help: &'static str) -> Arg {
    Arg::new(long)
        .long(long)
        .value_name("on|off")
        .value_parser(ON_OR_OFF)
        .hide_possible_values(true)
        .help(help)
}

fn path(letter: char, id: &'static str) -> Arg {
    Arg::new(id).short(letter).value_name("PATH").value_parser(ValueParser::path_buf())
}

/// Returns the flags that only legacy rocprof has.
pub fn own_arguments() -> Vec<Arg> {
    let value = |long| Arg::new(long).long(long).value_name("VALUE");
    let ignored = [
        on_or_off("obj-tracking", ""),
        on_or_off("ctx-wait", ""),
        on_or_off("cmd-qts", ""),
        value("ctx-limit"),
        value("heartbeat"),
        value("flush-rate"),
        switch("parallel-kernels", ""),
        switch("verbose", ""),
    ];
    let supported = [
        switch("roctx-trace", "Trace ROCTx ranges and marks"),
        switch("roctx-rename", "The same as --kernel-rename"),
        on_or_off("timestamp", "Has no effect: kernels always have their times"),
        on_or_off("basenames", "The same as --truncate-kernels"),
        on_or_off("trace-start", "With off, record nothing until roctracer_start()"),
        (value("trace-period").value_name("D:L:R").value_parser(period))
            .help("Wait D, then record for L in every R; the units are m, s, ms and us"),
        switch("list-basic", "List the hardware's own counters"),
        switch("list-derived", "List the metrics that are computed from them"),
        path('m', "metrics").help("Add the definitions of counters in a metrics.xml"),
        path('t', "temporary").help("Store the trace in this directory, unless -d names one"),
    ];
    let lacking = unsupported::flags(unsupported::OF_LEGACY).into_iter().map(|flag| flag.argument);
    let hidden =
        ignored.into_iter().chain(lacking).chain([switch(MERGE, ""), switch(AS_ROCPROF, "")]);
    supported.into_iter().chain(hidden.map(|argument| argument.hide(true))).collect()
}

/// Returns the flags whose names rocprofv3 has too.
fn shared_with_v3() -> Vec<Arg> {
    let switches = ["stats", "hsa-trace", "hip-trace", "sys-trace"].map(|long| switch(long, ""));
    let paths = [path('i', "input"), path('o', "output"), path('d', "data")];
    switches.into_iter().chain(paths).collect()
}

/// Splits a command line into its flags and its program, if it has the form of legacy rocprof's.
pub fn split(words: &[OsString]) -> Option<(&[OsString], &[OsString])> {
    let (own, shared_with_v3) = (own_arguments(), shared_with_v3());
    let shared: Vec<Arg> = flag::shared().into_iter().map(|flag| flag.argument).collect();
    let (mut index, mut has_own) = (0, false);
    loop {
        let Some(word) = words.get(index).map(|word| word.to_string_lossy()) else {
            return has_own.then_some((words, &[]));
        };
        let (flags, rest) = words.split_at(index);
        if word == "--" {
            return has_own.then_some((flags, &rest[1..]));
        }
        if !word.starts_with('-') {
            let is_value_of_switch =
                parse_switch(&word).is_some() && rest.iter().any(|word| word == "--");
            return (has_own || index > 0 && !is_value_of_switch).then_some((flags, rest));
        }
        let name = word.split('=').next()?;
        let is_named = |argument: &&Arg| {
            argument.get_long().is_some_and(|long| name.strip_prefix("--") == Some(long))
                || argument.get_short().is_some_and(|letter| name == format!("-{letter}"))
        };
        has_own |= own.iter().any(|argument| is_named(&argument));
        let Some(argument) = own.iter().chain(&shared_with_v3).chain(&shared).find(is_named) else {
            // Let the legacy parser report this flag. rocprofv3's would blame an earlier, legacy one.
            return has_own.then_some((&words[..=index], &[]));
        };
        let takes_next = argument.get_action().takes_values() && !argument.is_require_equals_set();
        index += if takes_next && name == word { 2 } else { 1 };
    }
}

fn interface() -> Command {
    Command::new("rocprof-rs")
        .override_usage("rocprof-rs [LEGACY FLAGS] PROGRAM [ARGUMENT...]")
        .no_binary_name(true)
        .args_override_self(true)
        .args(own_arguments())
        .args(shared_with_v3())
        .args(flag::shared().into_iter().map(Flag::described))
}

fn is_csv(file: &Path) -> bool {
    file.extension().is_some_and(|end| end.eq_ignore_ascii_case("csv"))
}

/// Returns whether the flags that [`split`] found ask for anything of legacy rocprof's. Our own flags
/// do not, nor does `-d`, nor a name after `-o` that rocprof would refuse.
pub fn is_needed_for(flags: &[OsString]) -> bool {
    let Ok(matches) = interface().try_get_matches_from(flags) else { return true };
    let is_legacys = |argument: &Arg| match argument.get_id().as_str() {
        "data" => false,
        "output" => matches.get_one::<PathBuf>("output").is_some_and(|file| is_csv(file)),
        id => matches.value_source(id) == Some(ValueSource::CommandLine),
    };
    own_arguments().iter().chain(&shared_with_v3()).any(is_legacys)
}

/// Returns the request for a command line of legacy rocprof's.
pub fn parse(flags: &[OsString], command: &[OsString]) -> Result<Request, String> {
    let matches = interface().try_get_matches_from(flags);
    let matches = matches.unwrap_or_else(|error| crate::terminal::exit_with(error));
    if matches.get_flag(MERGE) {
        let advice = "`rocprof-rs export DIR` merges all the traces under DIR";
        return Err(format!("--{MERGE} is not supported: {advice}"));
    }
    let listings = [("list-basic", Listing::Basic), ("list-derived", Listing::Derived)];
    let listing = listings.into_iter().find(|row| matches.get_flag(row.0)).map(|row| row.1);
    if command.is_empty() && listing.is_none() {
        return Err("no program follows the flags".to_owned());
    }
    let mut request = Request { listing, ..Request::of(command.to_vec()) };
    for flag in flag::shared() {
        flag.apply(&matches, &mut request)?;
    }
    unsupported::skip(unsupported::OF_LEGACY, &matches, unsupported::as_flag, &mut request);
    choose_tracing(&matches, &mut request);
    choose_files(&matches, &mut request)?;
    Ok(request)
}

fn choose_tracing(matches: &ArgMatches, request: &mut Request) {
    let has = |id| matches.get_flag(id);
    let [hsa, hip] = ["hsa-trace", "hip-trace"].map(|id| has(id) || has("sys-trace"));
    request.asks_for_tracing =
        hsa || hip || has("stats") || has("roctx-trace") || vars::TRACE.is_set(request);
    // rocprof-compute takes every CSV file in its directory for a table of counters.
    request.omits_statistics = has(AS_ROCPROF) && !request.asks_for_tracing;
    // These need not be in the results: legacy rocprof traces them without being asked by name.
    let mut implied = vec![vars::KERNEL_TRACE];
    implied.extend((hsa || hip).then_some(vars::MEMORY_COPY_TRACE));
    implied.extend(switches_of(Kind::Hsa).filter(|_| hsa));
    implied.extend(hip.then_some(vars::HIP_RUNTIME_API_TRACE));
    implied.into_iter().for_each(|setting| request.imply(setting));

    let hsa_calls = switches_of(Kind::Hsa).map(|setting| (has("hsa-trace"), setting.name));
    let others = [
        (has("hip-trace"), vars::HIP_RUNTIME_API_TRACE.name),
        (has("roctx-trace"), vars::MARKER_API_TRACE.name),
        (has("roctx-rename"), vars::KERNEL_RENAME.name),
        (text(matches, "trace-start") == Some("off"), vars::START_PAUSED.name),
    ];
    for (is_given, name) in hsa_calls.chain(others) {
        if is_given {
            request.set_switch(name, true);
        }
    }
    if text(matches, "basenames") == Some("on") {
        request.set(vars::KERNEL_NAMES.name, KernelNames::Truncated.name());
    }
    if let Some(periods) = matches.get_one::<String>("trace-period") {
        request.set(vars::COLLECTION_PERIOD.name, periods);
    }
}

fn choose_files(matches: &ArgMatches, request: &mut Request) -> Result<(), String> {
    let path = |id| matches.get_one::<PathBuf>(id);
    let stem = match (path("output"), path("input")) {
        (Some(file), _) if is_csv(file) => file.with_extension(""),
        (Some(file), _) => {
            let advice = "for rocprofv3's -o, put -- before the program";
            return Err(format!("-o {}: the name must end in .csv; {advice}", file.display()));
        }
        (None, input) => {
            input.and_then(|file| file.file_stem()).unwrap_or("results".as_ref()).into()
        }
    };
    request.legacy_stem = Some(stem);
    request.set(vars::OUTPUT_FORMAT.name, Format::Rocprof.name());
    if let Some(directory) = path("data").or(path("temporary")) {
        request.set(vars::OUTPUT_PATH.name, directory);
    }
    if let Some(file) = path("metrics") {
        request.set(vars::METRICS.name, file);
    }
    path("input").map_or(Ok(()), |file| Input::read(file)?.apply(file, request))
}

/// Converts a value of `--trace-period` to one of [`vars::COLLECTION_PERIOD`].
fn period(text: &str) -> Result<String, &'static str> {
    let nanos = |time: &str| {
        let units = [("us", 1_000), ("ms", 1_000_000), ("s", 1_000_000_000), ("m", 60_000_000_000)];
        let in_unit =
            |(unit, nanos)| time.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(nanos);
        units.into_iter().find_map(in_unit).or((time == "0").then_some(0))
    };
    match text.split(':').map(nanos).collect::<Vec<_>>()[..] {
        [Some(delay), Some(length @ 1..), Some(rate)] if rate >= length => {
            Ok(format!("{delay}:{length}:1;{}:{length}:0", rate - length))
        }
        _ => Err("expected DELAY:LENGTH:RATE, each in m, s, ms or us, such as 10s:500ms:2s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many words are flags, if the line is legacy rocprof's.
    fn legacy_flags(line: &str) -> Option<usize> {
        let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        split(&words).map(|(flags, _)| flags.len())
    }

    #[test]
    fn a_line_is_legacys_if_its_program_comes_before_any_two_dashes() {
        assert_eq!(
            legacy_flags("--hsa-trace --stats --timestamp on --roctx-trace ./app in"),
            Some(5)
        );
        assert_eq!(legacy_flags("-o a.csv --strict ./app -- x"), Some(3));
        assert_eq!(legacy_flags("--stats true"), Some(1));
        assert_eq!(legacy_flags("--timestamp on -- ./app"), Some(2));
        for line in ["--stats -- ./app", "--hip-trace no -- ./app", "-r ./app", "./app", "-o"] {
            assert_eq!(legacy_flags(line), None, "{line}");
        }
    }

    #[test]
    fn a_directory_and_our_own_flags_do_not_make_a_line_legacys() {
        let is_needed =
            |line: &str| is_needed_for(&Vec::from_iter(line.split(' ').map(Into::into)));
        assert!(!["-d out", "--strict -d out -o run"].into_iter().any(is_needed));
        assert!(
            ["-d out --stats", "-o a.csv", "-t out", "--tool-version 1"].into_iter().all(is_needed)
        );
    }

    #[test]
    fn a_trace_period_repeats_at_its_rate() {
        assert_eq!(period("1ms:2us:5us").as_deref(), Ok("1000000:2000:1;3000:2000:0"));
        assert!(["1:2:3", "1s:2s:1s", "1s:0:1s", "1s:1s"].iter().all(|text| period(text).is_err()));
    }
}
