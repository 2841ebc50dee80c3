//! `rocprof-rs [FLAGS] -- PROGRAM`: runs a program with the library, and writes its results.
//!
//! The flags of rocprofv3 or of legacy rocprof become a [`Request`], which is a set of variables
//! and a command. The program runs as a child, and stores its traces in a directory of this
//! launch's own. The summary and the exports follow when it has ended.

mod attach;
mod kokkos;
mod preview;
pub mod program;
pub mod request;
pub mod results;
mod sampling;
mod store;

use crate::warn;
use program::{Ending, Program};
use request::{Launch, Part, Request};
use results::Results;
use rocprof_settings::{Job, ProcessInfo, Variables, skipped_line, vars};
use std::ffi::OsString;
use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::slice::from_ref;
use store::Store;

/// The exit status for a failure of ours and not of the program's, as with `env` and `timeout`.
const OUR_FAILURE: u8 = 125;
const BAD_USAGE: u8 = 2;

/// Runs the launcher with that command line, and returns the status to exit with.
pub fn run(interface: clap::Command, words: Vec<OsString>) -> ExitCode {
    let Launch { mut runs, whole, skipped } = match request::parse(interface, words) {
        Ok(launch) => launch,
        Err(error) => {
            warn(error);
            return ExitCode::from(BAD_USAGE);
        }
    };
    if !report_skipped(&skipped, &runs) {
        return ExitCode::from(OUR_FAILURE);
    }
    if let Err(error) = runs.iter().try_for_each(preview::print) {
        warn(error);
        return ExitCode::from(OUR_FAILURE);
    }
    if let Some((run, chosen)) = runs.iter().find_map(|run| Some(run).zip(run.attach.as_ref())) {
        let outcome =
            if run.echoes { Ok(ExitCode::SUCCESS) } else { attach::run(run.clone(), chosen) };
        return outcome.inspect_err(|error| warn(error)).unwrap_or(ExitCode::from(OUR_FAILURE));
    }
    runs.retain(|run| !run.echoes && !run.command.is_empty());
    if runs.is_empty() {
        return ExitCode::SUCCESS;
    }
    let whole = whole.as_ref().map(|request| Results::new(request, process_info_of(request)));
    let whole = whole.filter(|results| results.names.job().is_traced());
    let store = match whole.as_ref().map(Store::create).transpose() {
        Ok(store) => store,
        Err(error) => {
            warn(error);
            return ExitCode::from(OUR_FAILURE);
        }
    };
    let input = StandardInput::mark();
    let (mut ending, mut is_complete) = (Ending::Status(0), true);
    for (request, number) in runs.iter().zip(1..) {
        if let Part::Pass(_) = request.part {
            input.rewind();
        }
        let is_whole;
        (ending, is_whole) = run_pass(request, runs.len() == 1, store.as_ref());
        is_complete &= is_whole || !vars::STRICT.is_on(request);
        if !ending.is_success() {
            warn_of_skipped_passes(number, &runs);
            break;
        }
    }
    if let Some((results, store)) = whole.zip(store) {
        is_complete &= catch_panic(|| results.join_passes(&store)) || !vars::STRICT.is_on(&runs[0]);
        store.remove_if_empty();
    }
    if ending.is_success() && !is_complete {
        warn(format_args!("--strict: the results are incomplete, so the status is {OUR_FAILURE}"));
        ending = Ending::Status(OUR_FAILURE);
    }
    ending.imitate()
}

/// Prints a line for each thing that was asked for and is left out. Returns false if `--strict` then
/// fails, which it does before the job has spent its time.
fn report_skipped(causes: &[String], runs: &[Request]) -> bool {
    if causes.is_empty() {
        return true;
    }
    let is_strict = runs.iter().any(|run| vars::STRICT.is_on(run));
    if is_strict || Job::find(&runs[0]).is_first() {
        causes.iter().for_each(|cause| warn(skipped_line(cause)));
    }
    if is_strict {
        warn("--strict: the results would be incomplete, so the program is not run");
    }
    !is_strict
}

fn warn_of_skipped_passes(failed: usize, runs: &[Request]) {
    let (next, count) = (failed + 1, runs.len());
    let skipped = match count - failed {
        0 => return,
        1 => format!("pass {next} was"),
        _ => format!("passes {next} to {count} were"),
    };
    let is_counting = runs[failed..].iter().any(|run| matches!(run.part, Part::Pass(_)));
    let effect = if is_counting { ", and the results lack those counters" } else { "" };
    warn(format_args!("pass {failed} of {count} failed, so {skipped} not run{effect}"));
}

/// Runs `present`, and returns false if it panics. A panic in the summary or in an export must not
/// replace the program's status.
fn catch_panic(present: impl FnOnce() -> bool) -> bool {
    std::panic::catch_unwind(AssertUnwindSafe(present)).unwrap_or(false)
}

fn process_info_of(request: &Request) -> ProcessInfo {
    ProcessInfo::new(request.command.clone(), Job::find(request))
}

/// Remembers the position of standard input, if that is a file, so that each pass reads the same
/// data.
struct StandardInput(libc::off_t);

impl StandardInput {
    fn mark() -> Self {
        // SAFETY: it takes plain numbers, and fails for what is no file.
        Self(unsafe { libc::lseek(libc::STDIN_FILENO, 0, libc::SEEK_CUR) })
    }

    fn rewind(&self) {
        // SAFETY: as above.
        unsafe { libc::lseek(libc::STDIN_FILENO, self.0, libc::SEEK_SET) };
    }
}

/// Runs the program once. Returns how it ended, and whether the results are complete. `shared` is
/// the store of all the passes that collect counters.
fn run_pass(request: &Request, is_only_pass: bool, shared: Option<&Store>) -> (Ending, bool) {
    let process = process_info_of(request);
    let mut program = Program::new(request);
    if process.job.has_no_traced_rank() && process.job.rank == Some(0) {
        let ranks = request.text(vars::MPI_RANKS.name).unwrap_or_default();
        let size = process.job.size.unwrap_or_default();
        warn(format_args!(
            "nothing is recorded: only ranks {ranks} are traced, and the job has {size}"
        ));
        return (program.run().0, false);
    } else if !process.job.is_traced() {
        return (if is_only_pass { program.replace_us() } else { program.run().0 }, true);
    }

    let is_first_rank = process.job.is_first();
    request.notes.iter().filter(|_| is_first_rank).for_each(warn);
    let results = Results::new(request, process);
    let prepared = program.preload_library();
    let prepared = prepared.and_then(|()| kokkos::connect(request, &mut program, is_first_rank));
    let prepared = prepared.and_then(|()| match (shared, &request.part) {
        (Some(shared), Part::Pass(name)) => shared.create_part(name),
        _ => Store::create(&results),
    });
    let mut store = match prepared {
        Ok(store) => store,
        Err(error) => {
            warn(error);
            return (Ending::Status(OUR_FAILURE), false);
        }
    };
    store.attach(&mut program, &request.command[0]);
    if request.shows_variables && is_first_rank {
        program.show_variables();
    }
    if !results.needs_stdout() && is_only_pass {
        program.give_up_streams();
    }

    let sampler = match sampling::start(request, &store) {
        Ok(sampler) => sampler,
        Err(refusal) if report_skipped(&[format!("no samples: {refusal}")], from_ref(request)) => {
            None
        }
        Err(_) => {
            store.remove_if_empty();
            return (Ending::Status(OUR_FAILURE), false);
        }
    };
    let (ending, pid) = program.run();
    let has_samples = sampler.is_none_or(|it| sampling::finish(it, pid, &results.rank_prefix()));
    let is_complete = pid.is_some_and(|pid| catch_panic(|| results.finish(&store, pid, ending)));
    store.remove_if_empty();
    (ending, is_complete && has_samples)
}
