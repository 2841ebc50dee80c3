//! `rocprof-rs export`

use crate::naming::Naming;
use crate::selection::Selection;
use crate::{output, tell};
use clap::{Args, ValueEnum};
use rocprof_export::chrome;
use rocprof_symbols::Symbols;
use rocprof_trace::Trace;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct Arguments {
    /// A trace directory, or one process's file in it
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    #[arg(short, long, value_enum, default_value = "pftrace")]
    format: Format,
    /// The file to write, or - for standard output; for csv, what the files' names begin with
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Perfetto's own, for ui.perfetto.dev
    Pftrace,
    /// Chrome trace JSON, for chrome://tracing
    Chrome,
    /// rocprofv3's JSON
    Json,
    /// rocprofv3's CSV files, with statistics
    Csv,
    /// rocprofv3's SQLite database
    Rocpd,
    /// One table of all events, for DuckDB, pandas and Polars
    Parquet,
    /// Legacy rocprof's results.csv, results.json and statistics
    Rocprof,
}

impl Format {
    /// The path to give [`export`] for the prefix `DIR/NAME` of rocprofv3's `-d DIR -o NAME`.
    pub fn path_for(self, prefix: &Path) -> PathBuf {
        let mut path = prefix.as_os_str().to_owned();
        path.push(match self {
            Self::Pftrace => "_results.pftrace",
            Self::Chrome => "_results.chrome.json",
            Self::Json => "_results.json",
            Self::Csv => "",
            Self::Rocpd => "_results.db",
            Self::Parquet => "_results.parquet",
            Self::Rocprof => ".csv",
        });
        path.into()
    }
}

/// What to do if a file has the name already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Replace,
    /// Leave it, and put `-2`, `-3`... in the new files' names. This holds between processes too.
    #[allow(dead_code)]
    Keep,
}

/// Prints the warnings, and returns the files that it wrote. `path` is the file; for `Csv` the
/// prefix of `PREFIX_kernel_trace.csv` and the rest, and for `Rocprof` the base file, `NAME.csv`.
pub fn export(
    trace: &Trace,
    symbols: &mut Symbols,
    format: Format,
    path: &Path,
    existing: Existing,
) -> io::Result<Vec<PathBuf>> {
    if format != Format::Chrome || existing == Existing::Keep && path.exists() {
        return Err(io::Error::other(format!("cannot write {} as {format:?}", path.display())));
    }
    let warnings = output::write(path, |file| chrome::write(trace, symbols, file))?;
    warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    Ok(vec![path.to_owned()])
}

pub fn run(Arguments { trace, format, output, naming, selection }: Arguments) -> crate::Outcome {
    let trace = selection.open(&trace)?;
    let path = output.unwrap_or_else(|| format.path_for(Path::new("trace")));
    export(&trace, &mut naming.symbols(&trace), format, &path, Existing::Replace)?;
    Ok(std::process::ExitCode::SUCCESS)
}
