//! The command under the names `rocprofv3` and `rocprof`.
//!
//! Under its own name it tells the two tools' command lines apart by their form. Under one of
//! theirs it reads only that tool's, and prints what scripts parse as that tool does.

use crate::launch::request::{AS_ROCPROF, split_legacy};
use crate::{Outcome, warn};
use rocprof_counters::aqlprofile::{best_known, gpu_of};
use rocprof_counters::{Definitions, Meaning};
use rocprof_settings::{Variables, environment, vars};
use rocprof_topology::Node;
use rocprof_trace::text::printable;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const BAD_USAGE: u8 = 2;
const UNKNOWN: &str = "unknown";

/// What a command line comes to.
pub enum Reading {
    /// The words for which `rocprof-rs` does the same.
    Words(Vec<OsString>),
    /// The command line has been dealt with.
    Done(Outcome),
}

/// Reads a command line as the tool does that `command` is named after.
pub fn read(command: &OsStr, words: Vec<OsString>) -> Reading {
    match Path::new(command).file_name().and_then(OsStr::to_str) {
        Some("rocprofv3") if !words.is_empty() => read_v3(words),
        Some("rocprof") if !words.is_empty() => read_legacy(words),
        _ => Reading::Words(words),
    }
}

fn refuse(cause: &str) -> Reading {
    warn(cause);
    Reading::Done(Ok(BAD_USAGE.into()))
}

fn read_v3(words: Vec<OsString>) -> Reading {
    let mut flags = words.iter().take_while(|word| *word != "--");
    if !words[0].as_bytes().starts_with(b"-") || split_legacy(&words).is_some() {
        refuse("rocprofv3 has none of legacy rocprof's flags, and its program goes after --")
    } else if flags.any(|flag| flag == "-v" || flag == "--version") {
        Reading::Done(print_v3_version())
    } else {
        Reading::Words(words)
    }
}

fn read_legacy(words: Vec<OsString>) -> Reading {
    let mut flags = [vec![format!("--{AS_ROCPROF}").into()], words].concat();
    let length = split_legacy(&flags).map_or(0, |(_, command)| command.len());
    let command = flags.split_off(flags.len() - length);
    let has = |name: &str| flags.iter().any(|flag| flag == name);
    let value_of = |name: &str| flags.windows(2).rfind(|pair| pair[0] == name).map(|pair| &pair[1]);
    if has("-h") || has("--help") {
        return Reading::Words(vec!["--help-all".into()]);
    } else if has("--version") {
        return Reading::Done(print_legacy_version());
    } else if has("--list-basic") || has("--list-derived") {
        return Reading::Done(list_counters(has("--list-derived"), value_of("-m")));
    }
    match split_as_a_shell(command, value_of("--cmd-qts").is_some_and(|value| value == "off")) {
        Some(command) => Reading::Words([flags, command].concat()),
        None => refuse("the program's command line has a quote that is not closed"),
    }
}

/// Returns the words that the program gets from legacy rocprof, which puts double quotes around each
/// unless `--cmd-qts` is off, and passes them to a shell. So a word in double quotes of its own is
/// split, and that is how rocprof-compute passes a whole command. Nothing is expanded here.
fn split_as_a_shell(command: Vec<OsString>, splits_all: bool) -> Option<Vec<OsString>> {
    let mut words = Vec::new();
    for word in command {
        let text = match word.as_bytes() {
            text if splits_all => text,
            [b'"', text @ .., b'"'] => text,
            _ => {
                words.push(word);
                continue;
            }
        };
        words.extend(shlex::bytes::split(text)?.into_iter().map(OsString::from_vec));
    }
    Some(words)
}

fn rocm_version() -> String {
    let rocm = PathBuf::from(environment.get("ROCM_PATH").unwrap_or("/opt/rocm".into()));
    let stated = std::fs::read_to_string(rocm.join(".info/version")).unwrap_or_default();
    // A build's number follows the dash.
    stated.split(['-', '\n']).next().filter(|it| !it.is_empty()).unwrap_or(UNKNOWN).to_owned()
}

/// Prints rocprofv3's keys. Scripts choose flags by `version`, so it is that of the SDK's interface.
fn print_v3_version() -> Outcome {
    let interface = std::str::from_utf8(rocprof_sdk_sys::ROCPROFILER_VERSION_STRING)?;
    for (key, value) in [
        ("version", interface.trim_end_matches('\0')),
        ("git_revision", concat!("rocprof-rs-", env!("CARGO_PKG_VERSION"))),
        ("library_arch", "x86_64-linux-gnu"),
        ("system_name", "Linux"),
        ("system_processor", "x86_64"),
        ("system_version", UNKNOWN),
        ("compiler_id", "rustc"),
        ("compiler_version", UNKNOWN),
        ("rocm_version", &rocm_version()),
    ] {
        writeln!(io::stdout(), "{key:>20}: {value}")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_legacy_version() -> Outcome {
    let (rocm, ours) = (rocm_version(), env!("CARGO_PKG_VERSION"));
    writeln!(io::stdout(), "ROCm version: {rocm}\nROCProfiler version: 2.0\nrocprof-rs {ours}")?;
    Ok(ExitCode::SUCCESS)
}

/// Lists each GPU's hardware counters or metrics as legacy rocprof does. Its status is then 1, and
/// rocprof-compute takes any other for a failure.
fn list_counters(lists_metrics: bool, metrics_file: Option<&OsString>) -> Outcome {
    let variables = |name: &str| {
        metrics_file.filter(|_| name == vars::METRICS.name).cloned().or_else(|| environment(name))
    };
    let out = &mut io::stdout().lock();
    writeln!(out, "{}:", if lists_metrics { "Derived metrics" } else { "Basic HW counters" })?;
    for (number, node) in Node::gpus_of_hsa(environment).iter().enumerate() {
        let gpu = best_known(gpu_of(node));
        for counter in Definitions::load(&gpu.architecture, &variables)?.iter() {
            let name = &counter.name;
            let (instances, source) = match &counter.meaning {
                Meaning::Derived { expression, .. } if lists_metrics => {
                    (1, format!("{name} = {expression}"))
                }
                Meaning::Hardware { block, .. } if !lists_metrics => match gpu.blocks.get(block) {
                    Some(found) => (
                        found.shape.instances().len(),
                        format!("block {block} has {} counters", found.registers),
                    ),
                    None => (1, format!("block {block}")),
                },
                _ => continue,
            };
            let range =
                if instances > 1 { format!("[0-{}]", instances - 1) } else { String::new() };
            let [about, source] = [&counter.description, &source].map(|text| printable(text, 4096));
            writeln!(out, "\n  gpu-agent{number} : {name}{range} : {about}\n      {source}")?;
        }
    }
    Ok(ExitCode::FAILURE)
}
