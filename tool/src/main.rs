//! The `rocprof-rs` command: reads the traces that `librocprof_rs.so` stores.

mod diff;
mod export;
mod naming;
mod output;
mod progress;
mod report;
mod selection;
mod status;
mod summary;

use clap::{Parser, Subcommand};
use rocprof_trace::Trace;
use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

/// Reads the traces of rocprof-rs. To make one: LD_PRELOAD=librocprof_rs.so ./app
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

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
}

type Outcome = Result<ExitCode, Box<dyn Error>>;

fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "rocprof-rs: {message}");
}

fn open(path: &Path) -> Result<Trace, rocprof_trace::Error> {
    let trace = Trace::open(path)?;
    trace.skipped.iter().for_each(|error| tell(format_args!("warning: skipping {error}")));
    Ok(trace)
}

fn run(command: Command) -> Outcome {
    match command {
        Command::Summary(arguments) => summary::run(arguments),
        Command::Status(arguments) => status::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Diff(arguments) => diff::run(arguments),
        Command::Export(arguments) => export::run(arguments),
    }
}

fn main() -> ExitCode {
    match run(Arguments::parse().command) {
        Ok(status) => status,
        // The reader, such as `head`, has seen enough.
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            tell(error);
            ExitCode::FAILURE
        }
    }
}
