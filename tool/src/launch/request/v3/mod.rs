//! Parses a command line of rocprofv3's, with the jobs of its input file.

mod capture;
mod flags;
mod job;
mod translate;

pub use capture::CaptureFlags;
pub use flags::{TRACING_SWITCHES, switches_of, with_flags};

use super::input::Input;
use super::{Directories, Request, unsupported::as_flag};
use crate::terminal;
use clap::Command;
use std::ffi::OsString;
use std::path::Path;
use translate::request;

/// Splits a command line, without this command's name, into its flags and its program.
pub(super) fn split(words: &[OsString]) -> (&[OsString], &[OsString]) {
    match words.iter().position(|word| word == "--") {
        Some(end) => (&words[..end], &words[end + 1..]),
        None if words.first().is_some_and(|word| word.as_encoded_bytes().starts_with(b"-")) => {
            (words, &[])
        }
        None => (&[], words),
    }
}

/// Returns a request for each job.
pub(super) fn parse(
    interface: Command,
    flags: &[OsString],
    command: &[OsString],
) -> Result<(Vec<Request>, Directories), String> {
    let interface = interface
        .no_binary_name(true)
        .arg_required_else_help(false)
        .infer_long_args(true)
        .args_override_self(true);
    let matches = interface.clone().try_get_matches_from(flags);
    let matches = matches.unwrap_or_else(|error| {
        if error.use_stderr() && command.is_empty() {
            terminal::print_usage_error(&error);
            crate::warn(NEEDS_PROGRAM);
            std::process::exit(error.exit_code());
        }
        terminal::exit_with(error)
    });
    let Some(file) = matches.get_one::<OsString>("input").map(Path::new) else {
        return Ok((
            vec![request(&matches, command, as_flag)?],
            Directories { prefix: "pass", is_of_file: false },
        ));
    };
    let jobs = match Input::read(file)? {
        Input::Jobs(jobs) => jobs,
        input => {
            let (mut request, is_of_file) =
                (request(&matches, command, as_flag)?, matches!(input, Input::Lines(_)));
            input.apply(file, &mut request)?;
            return Ok((vec![request], Directories { prefix: "pmc", is_of_file }));
        }
    };
    let table = flags::sections().into_iter().flat_map(|section| section.1).collect();
    let mut line = job::CommandLine { interface, table, flags, matches: &matches, command };
    let passes = jobs.into_iter().map(|job| line.with_job(job)).collect::<Result<_, _>>()?;
    Ok((passes, Directories { prefix: "pass", is_of_file: true }))
}

pub(super) const NEEDS_PROGRAM: &str =
    "the program goes after --, as in: rocprof-rs --kernel-trace -- ./app";
