//! `rocprof-rs [FLAGS] -- PROGRAM`: runs a program with the library, and writes its results.
//!
//! Either tool's flags become a [`Request`], which is variables and a command. The program runs as
//! a child that stores traces in a directory of this launch's own. All else comes after its end.

pub mod program;
pub mod request;
pub mod results;
mod store;

use crate::tell;
use program::{Ending, Program};
use request::Request;
use results::Results;
use rocprof_settings::{Job, LAUNCH_DIRECTORY, Subject};
use std::ffi::OsString;
use std::process::ExitCode;
use store::Store;

/// As with `env` and `timeout`: the failure is ours, and not the program's.
const OUR_FAILURE: u8 = 125;
const BAD_USAGE: u8 = 2;

pub fn run(interface: clap::Command, words: Vec<OsString>) -> ExitCode {
    let passes = match request::parse(interface, words) {
        Ok(passes) => passes,
        Err(error) => {
            tell(error);
            return ExitCode::from(BAD_USAGE);
        }
    };
    let is_only_pass = passes.len() == 1;
    let mut endings = passes.iter().map(|request| run_pass(request, is_only_pass));
    endings.find(|ending| !ending.is_success()).map_or(ExitCode::SUCCESS, Ending::imitate)
}

fn run_pass(request: &Request, is_only_pass: bool) -> Ending {
    let subject = Subject::new(request.command.clone(), Job::find(request));
    let mut program = Program::new(request);
    if !subject.job.is_traced() {
        return if is_only_pass { program.replace_us() } else { program.run().0 };
    }

    let speaks = subject.job.is_first();
    request.notes.iter().filter(|_| speaks).for_each(tell);
    let results = Results::new(request, subject);
    let prepared = program.preload_library().and_then(|()| Store::create(&results));
    let store = match prepared {
        Ok(store) => store,
        Err(error) => {
            tell(error);
            return Ending::Status(OUR_FAILURE);
        }
    };
    program.set(LAUNCH_DIRECTORY, &store.directory);
    if request.shows_variables && speaks {
        program.show_variables();
    }
    if !results.needs_stdout() && is_only_pass {
        program.give_up_streams();
    }

    let (ending, has_run) = program.run();
    let is_complete = has_run && results.finish(&store, ending);
    store.remove_if_empty();
    if !is_complete && ending.is_success() && request.is_on("ROCPROF_STRICT") {
        tell(format_args!("--strict: the results are incomplete, so the status is {OUR_FAILURE}"));
        return Ending::Status(OUR_FAILURE);
    }
    ending
}
