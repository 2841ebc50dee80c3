//! The `rocprof-rs` command: runs programs with `librocprof_rs.so`, and reads the traces that it stores.

mod amd_names;
mod avail;
mod check;
mod control;
mod launch;
mod live;
mod manual;
mod output;
mod path;
mod read;
mod terminal;

use check::{doctor, probe, selftest};
use clap::{FromArgMatches, Subcommand};
use control::{start, stop};
use launch::program::sentinel;
use launch::results::finish;
use live::{metrics, top};
use read::{diff, export, report, runs, snapshot, status, summary};
use std::error::Error;
use std::io;
use std::process::ExitCode;
use terminal::warn;

#[derive(Subcommand)]
enum Command {
    /// Print where the time went: kernels, calls, ranges, idle GPUs, waits and imbalance
    Summary(summary::Arguments),
    /// Show what each process that hangs or has died is in the middle of, without stopping it
    Status(status::Arguments),
    /// Write the summary as one HTML page, with a timeline and charts
    Report(report::Arguments),
    /// Show what got slower from one run to another
    Diff(diff::Arguments),
    /// Write the trace in another tool's format
    Export(export::Arguments),
    /// List the runs in a directory
    Runs(runs::Arguments),
    /// Begin a capture in a job that is on standby, or resume any other job
    Start(start::Arguments),
    /// End a job's capture, or pause a job that is not on standby
    Stop(stop::Arguments),
    /// Save the recent past of a running, hung or dead job as a trace of its own
    Snapshot(snapshot::Arguments),
    /// Show each rank's GPU use, step time, kernels and communication, renewed every second
    Top(top::Arguments),
    /// Print the same as OpenMetrics text, for Prometheus's textfile collector
    Metrics(metrics::Arguments),
    /// List the GPUs, and the hardware counters that each has
    Avail(avail::Arguments),
    /// Check that this machine, and a program, can be traced
    Doctor(doctor::Arguments),
    /// Trace some work on each GPU, check it against the runtime's times, and print a report
    Selftest(selftest::Arguments),
    /// Print the library's path, for LD_PRELOAD
    Path(path::Arguments),
    /// Print a shell's completions
    Completions(manual::Completions),
    /// Write the man pages
    #[command(hide = true)]
    ManPages(manual::ManPages),
    #[command(hide = true)]
    Finish(finish::Arguments),
    #[command(hide = true)]
    Probe(probe::Arguments),
    #[command(hide = true)]
    SelftestWorkload(selftest::Workload),
}

type Outcome = Result<ExitCode, Box<dyn Error>>;

fn run(command: Command) -> Outcome {
    match command {
        Command::Summary(arguments) => summary::run(arguments),
        Command::Status(arguments) => status::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Diff(arguments) => diff::run(arguments),
        Command::Export(arguments) => export::run(arguments),
        Command::Runs(arguments) => runs::run(arguments),
        Command::Start(arguments) => start::run(arguments),
        Command::Stop(arguments) => stop::run(arguments),
        Command::Snapshot(arguments) => snapshot::run(arguments),
        Command::Top(arguments) => top::run(arguments),
        Command::Metrics(arguments) => metrics::run(arguments),
        Command::Avail(arguments) => avail::run(arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Selftest(arguments) => selftest::run(arguments),
        Command::Path(arguments) => path::run(arguments),
        Command::Completions(arguments) => manual::print_completions(arguments),
        Command::ManPages(arguments) => manual::write_pages(arguments),
        Command::Finish(arguments) => finish::run(arguments),
        Command::Probe(arguments) => probe::serve(arguments),
        Command::SelftestWorkload(arguments) => selftest::serve(arguments),
    }
}

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    if name == sentinel::NAME {
        return sentinel::serve();
    }
    let (interface, words) = match amd_names::read(&name, words.collect()) {
        amd_names::Reading::Words(words) => (manual::interface(), words),
        amd_names::Reading::Done(outcome) => return status_of(outcome),
    };
    let is_subcommand = |word| word == "help" || interface.find_subcommand(word).is_some();
    let command = match words.first() {
        // rocprofv3 has a flag for this command.
        Some(word) if word == "--doctor" => {
            let line = ["rocprof-rs", "doctor"].map(Into::into).into_iter();
            interface.try_get_matches_from(line.chain(words.into_iter().skip(1)))
        }
        Some(word) if !is_subcommand(word) => return launch::run(interface, words),
        _ => interface.try_get_matches(),
    };
    let command = command.and_then(|matches| Command::from_arg_matches(&matches));
    status_of(run(command.unwrap_or_else(|error| terminal::exit_with(error))))
}

fn status_of(outcome: Outcome) -> ExitCode {
    match outcome {
        Ok(status) => status,
        // The reader of our output, such as `head`, has closed it early.
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            warn(error);
            ExitCode::FAILURE
        }
    }
}
