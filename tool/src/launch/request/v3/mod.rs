//! A command line in rocprofv3's words, with the jobs of its input file.

mod flags;
mod meaning;

pub use flags::{COPIES, HIP_RUNTIME_CALLS, HSA_CALLS, KERNELS, MARKERS};
pub use flags::{SUMMARY_UNITS, tracing_variables, with_flags};

use super::input::{Input, Job};
use super::{Directories, Request, unserved};
use clap::{ArgMatches, Command};
use meaning::request;
use rocprof_settings::truth;
use std::ffi::OsString;
use std::path::Path;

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
