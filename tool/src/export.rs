//! `rocprof-rs export`

use crate::naming::Naming;
use crate::{output, tell};
use clap::{Args, ValueEnum};
use rocprof_export::chrome;
use std::path::PathBuf;

#[derive(Args)]
pub struct Arguments {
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
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Chrome trace JSON, for Perfetto and chrome://tracing
    Chrome,
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    let Arguments { trace, format: Format::Chrome, output, naming } = arguments;
    let trace = crate::open(&trace)?;
    let symbols = &mut naming.symbols(&trace);
    let warnings = output::write(&output, |file| chrome::write(&trace, symbols, file))?;
    warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    Ok(std::process::ExitCode::SUCCESS)
}
