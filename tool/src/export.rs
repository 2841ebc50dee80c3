//! `rocprof-rs export`

use crate::metrics::Metrics;
use crate::naming::Naming;
use crate::output::{self, FileSet, Target};
use crate::progress::Progress;
use crate::selection::Selection;
use crate::tell;
use clap::{Args, ValueEnum};
use rocprof_export::rocprofv3::{csv, json, rocpd};
use rocprof_export::{Create, Error, Export, Preferences};
use rocprof_export::{chrome, counter_table, legacy, omnitrace, parquet, perfetto};
use rocprof_readings::Counters;
use rocprof_symbols::Symbols;
use rocprof_trace::Trace;
use std::io;
use std::path::{Path, PathBuf};

pub use crate::output::Existing;

#[derive(Args)]
pub struct Arguments {
    /// A trace directory, or one process's file in it
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    #[arg(short, long, value_enum, default_value = "pftrace")]
    format: Format,
    /// The file or directory to write, or - for standard output; for csv and omnitrace, what the files' names begin with
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    metrics: Metrics,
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
    /// One CSV table with a row for each counted dispatch and a column for each hardware counter
    Counters,
    /// omnitrace's text files, one for each GPU and hardware counter
    Omnitrace,
}

impl Format {
    fn suffix(self) -> &'static str {
        match self {
            Self::Pftrace => "_results.pftrace",
            Self::Chrome => "_results.chrome.json",
            Self::Json => "_results.json",
            Self::Csv => "",
            Self::Rocpd => "_results.db",
            Self::Parquet => "_results.parquet",
            Self::Rocprof => ".csv",
            Self::Counters => "_counters.csv",
            Self::Omnitrace => "_rocprof",
        }
    }

    pub fn needs_counters(self) -> bool {
        matches!(self, Self::Counters | Self::Omnitrace)
    }

    /// The path to give [`export`] for the prefix `DIR/NAME` of rocprofv3's `-d DIR -o NAME`.
    pub fn path_for(self, prefix: &Path) -> PathBuf {
        let mut path = prefix.as_os_str().to_owned();
        path.push(self.suffix());
        path.into()
    }
}

/// Prints the warnings, and returns the files that it wrote. `path` is the file; for `Csv` and
/// `Omnitrace` what the names begin with, and for `Rocprof` the base file, `NAME.csv`.
pub fn export(
    trace: &Trace,
    symbols: &mut Symbols,
    format: Format,
    path: &Path,
    existing: Existing,
    preferences: Preferences,
) -> io::Result<Vec<PathBuf>> {
    export_with((trace, Counters::of(trace)), symbols, format, path, existing, preferences)
}

fn export_with(
    (trace, counters): (&Trace, Counters),
    symbols: &mut Symbols,
    format: Format,
    path: &Path,
    existing: Existing,
    preferences: Preferences,
) -> io::Result<Vec<PathBuf>> {
    let (written, warnings) = {
        let mut progress = Progress::new("exporting");
        let mut report = |done| progress.report(done);
        let mut export = Export::new(trace, symbols, &mut report);
        export.preferences = preferences;
        export.set_counters(counters);
        (write(&mut export, format, path, existing), export.warnings())
    };
    let paths = written.map_err(|error| output::explain(path, error))?;
    warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    Ok(paths)
}

fn write(
    export: &mut Export,
    format: Format,
    path: &Path,
    existing: Existing,
) -> Result<Vec<PathBuf>, Error> {
    let one = || Target::open(path, format.suffix(), existing);
    let several = |export, suffixes, fill: fn(&mut Export, Create) -> Result<(), Error>| {
        if path == Path::new("-") {
            return Err(io::Error::other("this format has several files; give -o a name").into());
        }
        let stem = [".csv", ".json"].iter().find_map(|end| output::without_suffix(path, end));
        let mut set = FileSet::new(stem.unwrap_or(path), suffixes);
        fill(export, &mut |suffix| Ok(set.create(suffix)?.0))?;
        Ok(set.publish(existing)?)
    };
    match format {
        Format::Csv => several(export, csv::suffixes(), csv::write),
        Format::Rocprof => {
            several(export, legacy::SUFFIXES.map(String::from).into(), legacy::write)
        }
        Format::Omnitrace => {
            let suffixes = omnitrace::suffixes(export);
            several(export, suffixes, omnitrace::write)
        }
        Format::Counters => one()?.write(existing, |file| counter_table::write(export, file)),
        Format::Pftrace => one()?.write(existing, |file| perfetto::write(export, file)),
        Format::Chrome => one()?.write(existing, |file| chrome::write(export, file)),
        Format::Json => one()?.write(existing, |file| json::write(export, file)),
        Format::Parquet => one()?.write(existing, |file| parquet::write(export, file)),
        Format::Rocpd => one()?.write_by_name(existing, |_, path| rocpd::write(export, path)),
    }
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    let Arguments { trace, format, output, naming, selection, metrics } = arguments;
    let (trace, output) = (selection.open(&trace)?, output.unwrap_or_default());
    let is_directory = output.as_os_str().is_empty()
        || output.is_dir()
        || output::without_suffix(&output, "/").is_some();
    let path = match format {
        _ if !is_directory => output.clone(),
        Format::Rocprof => output.join("results.csv"),
        Format::Omnitrace => output.join("rocprof"),
        _ => format.path_for(&output.join("trace")),
    };
    let written = export_with(
        (&trace, metrics.counters(&trace)?),
        &mut naming.symbols(&trace),
        format,
        &path,
        Existing::Replace,
        Preferences::default(),
    )?;
    if written.iter().any(|path| *path != output) {
        written.iter().for_each(|path| tell(format_args!("wrote {}", path.display())));
    }
    Ok(std::process::ExitCode::SUCCESS)
}
