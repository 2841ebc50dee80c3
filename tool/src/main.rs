//! The `rocprof-rs` command: reads the traces that `librocprof_rs.so` stores.

mod naming;
mod output;

use clap::{Parser, Subcommand, ValueEnum};
use naming::Naming;
use rocprof_export::chrome;
use rocprof_summary::Layout;
use rocprof_trace::Trace;
use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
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
    /// Print the top kernels, regions and calls, the tree of ranges, and what is missing from the trace
    Summary {
        /// A trace directory, or one process's file in it
        #[arg(value_name = "DIR")]
        trace: PathBuf,
        /// How many rows to print in each section; the tree of ranges gets four times as many
        #[arg(long, value_name = "N", default_value_t = Layout::default().top)]
        top: usize,
        /// Cut names that have more characters than this
        #[arg(long, value_name = "N", default_value_t = Layout::NAME_CHARS)]
        name_width: usize,
        #[command(flatten)]
        naming: Naming,
    },
    /// Write the trace in another tool's format
    Export {
        /// A trace directory, or one process's file in it
        #[arg(value_name = "DIR")]
        trace: PathBuf,
        #[arg(long, value_enum)]
        format: Format,
        /// The file to write, or - for standard output
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        naming: Naming,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Chrome trace JSON, for Perfetto and chrome://tracing
    Chrome,
}

fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "rocprof-rs: {message}");
}

fn open(path: &Path) -> Result<Trace, rocprof_trace::Error> {
    let trace = Trace::open(path)?;
    trace.skipped.iter().for_each(|error| tell(format_args!("warning: skipping {error}")));
    Ok(trace)
}

fn run(command: Command) -> Result<(), Box<dyn Error>> {
    match command {
        Command::Summary { trace: path, top, name_width, naming } => {
            let (trace, layout) = (open(&path)?, Layout { top, name_chars: name_width });
            let summary = rocprof_analysis::summarize(&trace, &mut naming.symbols(&trace), layout)?;
            write!(io::stdout(), "{summary}\n  trace: {}\n", path.display())?;
        }
        Command::Export { trace, format: Format::Chrome, output, naming } => {
            let trace = open(&trace)?;
            let symbols = &mut naming.symbols(&trace);
            let warnings = output::write(&output, |file| chrome::write(&trace, symbols, file))?;
            warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(Arguments::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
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
