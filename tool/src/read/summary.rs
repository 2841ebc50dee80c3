//! `rocprof-rs summary`: prints where the time went.

use super::flags::{Naming, Printing, TraceInput};
use crate::output::Progress;
use clap::Args;
use rocprof_analysis::Layout;
use rocprof_analysis::answers::Answers;
use rocprof_counter_values::Counters;
use rocprof_report::SummaryText;
use rocprof_trace::{Error, Trace};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    source: TraceInput,
}

pub fn analyze(
    trace: &Trace,
    counters: &Counters,
    naming: &Naming,
    layout: Layout,
) -> Result<Answers, Error> {
    let (symbols, mut progress) = (naming.symbols(trace), Progress::new("reading"));
    rocprof_analysis::analyze(trace, counters, symbols, layout, &mut |done| progress.report(done))
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    let Arguments { printing, source: TraceInput { trace, naming, selection, metrics } } =
        arguments;
    let run = trace.choose()?;
    let (trace, layout) = (selection.open(&run)?, printing.layout());
    let answers = &analyze(&trace, &metrics.counters(&trace)?, &naming, layout)?;
    let text = SummaryText { answers, layout };
    printing.print(
        answers,
        format_args!("{text}\n  trace: {}\n", crate::terminal::escaped(run.path().display())),
    )?;
    Ok(std::process::ExitCode::SUCCESS)
}
