//! `rocprof-rs status`: shows why a job hangs and what each process was doing, without changing its
//! files.

use super::flags::{Naming, RunSource};
use clap::Args;
use rocprof_analysis::{Diagnosis, Layout};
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
    let processes = Vec::from_iter(&trace.processes);
    let (exited, mut others): (Vec<&Process>, Vec<_>) =
        processes.iter().partition(|it| has_exited(it));
    let unfinished = others.len();
    if unfinished > 0
        && let Some(Diagnosis { causes, places, notable }) =
            rocprof_analysis::diagnose(&processes, &trace.texts, &mut symbols, Layout::top(top))?
    {
        writeln!(out, "{causes}{places}")?;
        if unfinished > top {
            let notable = notable.into_iter().map(|index| processes[index]);
            others = notable.filter(|process| !has_exited(process)).take(top).collect();
        }
    }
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
    if let rest @ 1.. = (unfinished - others.len()) as u64 {
        writeln!(out, "and {} more that have not exited; see --top", grouped(rest))?;
    }
    if exited.len() > LISTED_EXITS {
        writeln!(out, "{} processes have exited", grouped(exited.len() as u64))?;
    }
    out.flush()?;
    Ok(std::process::ExitCode::SUCCESS)
}
