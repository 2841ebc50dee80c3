//! `rocprof-rs status`: shows what each process was doing, without changing its files.

use super::flags::{Naming, RunSource};
use clap::Args;
use rocprof_analysis::Layout;
use rocprof_trace::text::{grouped, printable};
use rocprof_trace::{Ending, Fate, Process};
use std::io::{self, BufWriter, Write};

/// If more processes than this have exited, only their number is printed.
const LISTED_EXITS: usize = 8;
const STATE_CHARS: usize = 400;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    trace: RunSource,
    /// How many rows to print in each list
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    #[command(flatten)]
    naming: Naming,
}

/// Returns whether a process has ended, with nothing further to report.
fn has_exited(process: &Process) -> bool {
    let has_ended_quietly = process.fate == Fate::Ended
        && process.catalog.ending == Some(Ending::Unobserved)
        && process.missing_tail.is_none()
        && process.open_events().next().is_none();
    process.fate == Fate::Exited || has_ended_quietly
}

pub fn run(Arguments { trace, top, naming }: Arguments) -> crate::Outcome {
    let trace = trace.choose_unchanged()?.open_unchanged()?;
    super::warn_of_missing_ranks(&trace);
    let (mut symbols, mut out) = (naming.symbols(&trace), BufWriter::new(io::stdout().lock()));
    let (exited, others): (Vec<_>, Vec<_>) = trace.processes.iter().partition(|it| has_exited(it));
    let listed_exits = if exited.len() <= LISTED_EXITS { &exited[..] } else { &[] };
    for process in others.iter().chain(listed_exits) {
        let (records, dropped) = (process.finished_events(), process.catalog.losses.total());
        let state = printable(&process.state(), STATE_CHARS);
        writeln!(out, "{state}: {} finished, {} dropped", grouped(records), grouped(dropped))?;
        if let Some(cause) = process.missing_tail {
            writeln!(out, "  {cause}, so what it has open may be missing here")?;
        }
        let account = rocprof_analysis::describe_open_work(
            process,
            &trace.texts,
            &mut symbols,
            Layout::top(top),
        );
        write!(out, "{account}")?;
    }
    if exited.len() > LISTED_EXITS {
        writeln!(out, "{} processes have exited", grouped(exited.len() as u64))?;
    }
    out.flush()?;
    Ok(std::process::ExitCode::SUCCESS)
}
