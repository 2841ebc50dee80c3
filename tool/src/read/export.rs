//! `rocprof-rs export`: writes a trace in another tool's format.

use super::flags::{TraceInput, keyword_parser};
use crate::output::{self, Existing, Format};
use crate::warn;
use clap::Args;
use rocprof_export::ExportOptions;
use rocprof_settings::{Keyword, host_name};
use rocprof_trace::text::printable;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const DEFAULT_DATASET: &str = "trace_dataset";
const HOST_CHARS: usize = 300;

/// Says what to write. A data set is of whole hosts, so a process cannot export one at its exit.
#[derive(Clone, Copy, PartialEq)]
enum Product {
    Files(Format),
    Dataset,
}

impl Keyword for Product {
    const ALL: &'static [Self] = &{
        let (mut all, mut index) = ([Self::Dataset; Format::ALL.len() + 1], 0);
        while index < Format::ALL.len() {
            all[index] = Self::Files(Format::ALL[index]);
            index += 1;
        }
        all
    };

    fn name(self) -> &'static str {
        match self {
            Self::Files(format) => format.name(),
            Self::Dataset => "dataset",
        }
    }

    fn help(self) -> &'static str {
        match self {
            Self::Files(format) => format.help(),
            Self::Dataset => "Typed Parquet tables, partitioned by host, for DuckDB and Spark",
        }
    }
}

#[derive(Args)]
pub struct Arguments {
    /// The format; by default the one that the extension of --output stands for, or else pftrace
    #[arg(short, long, value_parser = keyword_parser::<Product>())]
    format: Option<Product>,
    /// The file or directory to write, or - for standard output; for csv and omnitrace, what the files' names begin with
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Only the processes of these hosts; the other hosts in a data set stay as they are
    #[arg(long = "host", value_name = "HOSTS", value_delimiter = ',')]
    hosts: Vec<String>,
    /// The same as --host with this host's name, but it is no error if the run has no trace of it
    #[arg(long, conflicts_with = "hosts")]
    this_host: bool,
    #[command(flatten)]
    source: TraceInput,
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    let Arguments { format, output, hosts, this_host, source } = arguments;
    let TraceInput { trace, naming, selection, metrics } = source;
    let (mut run, hosts) = (trace.choose()?, if this_host { vec![host_name()] } else { hosts });
    if let Err(host) = run.keep_only_hosts(&hosts) {
        let cause = format!("the run has no trace of the host {}", printable(host, HOST_CHARS));
        if !this_host {
            return Err(cause.into());
        }
        // A job may trace only some of its ranks, and a task that fails would end the others.
        warn(format_args!("warning: {cause}, so there is nothing to export"));
        return Ok(ExitCode::SUCCESS);
    }
    let trace = selection.open(&run)?;
    super::warn_of_missing_ranks(&trace);
    let (counters, mut symbols) = (metrics.counters(&trace)?, naming.symbols(&trace));
    let format = match format {
        None => None,
        Some(Product::Files(format)) => Some(format),
        Some(Product::Dataset) => {
            let directory = output.as_deref().unwrap_or(Path::new(DEFAULT_DATASET));
            let may_add = !hosts.is_empty();
            output::export_dataset((&trace, counters), &mut symbols, directory, may_add)?;
            output.is_none().then(|| warn(format_args!("wrote {DEFAULT_DATASET}")));
            return Ok(ExitCode::SUCCESS);
        }
    };
    let output = output.unwrap_or_default();
    let is_directory = output.as_os_str().is_empty()
        || output.is_dir()
        || output::without_suffix(&output, "/").is_some();
    let format = output::format_for(if is_directory { Path::new("") } else { &output }, format)?;
    let path = match format {
        _ if !is_directory => output.clone(),
        Format::Rocprof => output.join("results.csv"),
        Format::Omnitrace => output.join("rocprof"),
        _ => format.path_for(&output.join("trace")),
    };
    let written = output::export(
        (&trace, counters),
        &mut symbols,
        format,
        &path,
        Existing::Replace,
        ExportOptions::default(),
    )?;
    if written.iter().any(|path| *path != output) {
        written.iter().for_each(|path| warn(format_args!("wrote {}", path.display())));
    }
    Ok(ExitCode::SUCCESS)
}
