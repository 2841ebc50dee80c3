//! `rocprof-rs report`: writes the summary as one HTML page.

use super::flags::TraceInput;
use super::summary;
use crate::{output, warn};
use clap::Args;
use rocprof_analysis::Layout;
use rocprof_analysis::overview::Overview;
use std::path::{Path, PathBuf};

/// Limits the length of names. The page shows two lines of one, and the rest on a click.
const NAME_CHARS: usize = 2000;

#[derive(Args)]
pub struct Arguments {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    /// How many rows to show in each table
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,
    #[command(flatten)]
    source: TraceInput,
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    let Arguments { output, top, source: TraceInput { trace, naming, selection, metrics } } =
        arguments;
    let layout = Layout { top, name_chars: NAME_CHARS };
    let trace = selection.open(&trace.choose()?)?;
    let counters = metrics.counters(&trace)?;
    let answers = summary::analyze(&trace, &counters, &naming, layout)?;
    let overview = Overview::of(&trace, &counters, naming.symbols(&trace), &answers)?;
    let page = rocprof_report::page(&answers, overview, layout);
    output::write(&output, |file| Ok(file.write_all(page.as_bytes())?))?;
    if output != Path::new("-") {
        warn(format_args!("open in a browser: {}", output.display()));
    }
    Ok(std::process::ExitCode::SUCCESS)
}
