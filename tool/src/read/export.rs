//! `rocprof-rs export`: writes a trace in another tool's format.

use super::flags::{TraceInput, keyword_parser};
use crate::output::{self, Existing, Format};
use crate::warn;
use clap::Args;
use rocprof_export::ExportOptions;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct Arguments {
    /// The format; by default the one that the extension of --output stands for, or else pftrace
    #[arg(short, long, value_parser = keyword_parser::<Format>())]
    format: Option<Format>,
    /// The file or directory to write, or - for standard output; for csv and omnitrace, what the files' names begin with
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    source: TraceInput,
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    let Arguments { format, output, source: TraceInput { trace, naming, selection, metrics } } =
        arguments;
    let (trace, output) = (selection.open(&trace.choose()?)?, output.unwrap_or_default());
    super::warn_of_missing_ranks(&trace);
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
        (&trace, metrics.counters(&trace)?),
        &mut naming.symbols(&trace),
        format,
        &path,
        Existing::Replace,
        ExportOptions::default(),
    )?;
    if written.iter().any(|path| *path != output) {
        written.iter().for_each(|path| warn(format_args!("wrote {}", path.display())));
    }
    Ok(std::process::ExitCode::SUCCESS)
}
