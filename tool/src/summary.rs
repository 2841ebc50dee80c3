//! `rocprof-rs summary`

use crate::metrics::Metrics;
use crate::naming::Naming;
use crate::progress::Progress;
use crate::selection::Selection;
use clap::Args;
use rocprof_analysis::answers::Answers;
use rocprof_readings::Counters;
use rocprof_report::SummaryText;
use rocprof_summary::Layout;
use rocprof_trace::{Error, Trace};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

#[derive(Args)]
pub struct Arguments {
    /// A trace directory, or one process's file in it
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    metrics: Metrics,
}

#[derive(Args)]
pub struct Printing {
    /// Print JSON, for scripts
    #[arg(long)]
    pub json: bool,
    /// How many rows to print in each table [default: 10, and all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Cut names that have more characters than this, except in JSON
    #[arg(long, value_name = "N", default_value_t = Layout::NAME_CHARS)]
    name_width: usize,
}

impl Printing {
    pub fn layout(&self) -> Layout {
        let (top, name_chars) =
            if self.json { (usize::MAX, usize::MAX) } else { (10, self.name_width) };
        Layout { top: self.top.unwrap_or(top), name_chars }
    }

    pub fn print(
        &self,
        json: &impl serde::Serialize,
        text: impl std::fmt::Display,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            serde_json::to_writer_pretty(&mut out, json)?;
            writeln!(out)?;
        } else {
            write!(out, "{text}")?;
        }
        out.flush()
    }
}

pub fn analyze(
    trace: &Trace,
    counters: &Counters,
    naming: &Naming,
    layout: Layout,
) -> Result<Answers, Error> {
    let (symbols, mut progress) = (&mut naming.symbols(trace), Progress::new("reading"));
    rocprof_analysis::analyze(trace, counters, symbols, layout, &mut |done| progress.report(done))
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    let Arguments { trace: path, printing, naming, selection, metrics } = arguments;
    let (trace, layout) = (selection.open(&path)?, printing.layout());
    let answers = &analyze(&trace, &metrics.counters(&trace)?, &naming, layout)?;
    let text = SummaryText { answers, layout };
    printing.print(answers, format_args!("{text}\n  trace: {}\n", path.display()))?;
    Ok(std::process::ExitCode::SUCCESS)
}
