//! `rocprof-rs runs`: lists the runs under a directory.

use super::flags::find_runs;
use crate::terminal::escaped;
use clap::Args;
use rocprof_trace::text::{date, grouped, iso_date, printable};
use rocprof_trace::{Metadata, Run};
use serde::Serialize;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

const PROGRAM_CHARS: usize = 40;

#[derive(Args)]
pub struct Arguments {
    /// The directory to search [default: the working directory]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    number: u64,
    date: String,
    #[serde(skip)]
    began: u64,
    ranks: Option<u64>,
    processes: u64,
    programs: Vec<&'a str>,
    directory: String,
}

impl<'a> Row<'a> {
    fn of((run, number): (&'a Run, u64)) -> Self {
        Self {
            number,
            date: iso_date(run.began()),
            began: run.began(),
            ranks: Metadata::ranks_in(run.traces.iter().map(|trace| &trace.metadata)),
            processes: run.process_count() as u64,
            programs: run.programs().into_iter().collect(),
            directory: run.directory().display().to_string(),
        }
    }

    fn cells(&self) -> [String; 6] {
        [
            self.number.to_string(),
            date(self.began),
            self.ranks.map_or("-".to_owned(), grouped),
            grouped(self.processes),
            printable(&self.programs.join(", "), PROGRAM_CHARS),
            escaped(&self.directory),
        ]
    }
}

fn write_table(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let heading = ["run", "began", "ranks", "processes", "program", "directory"].map(String::from);
    let lines = Vec::from_iter([heading].into_iter().chain(rows.iter().map(Row::cells)));
    let [first, second, third, fourth, fifth] = std::array::from_fn(|column| {
        lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0)
    });
    for [run, began, ranks, processes, program, directory] in lines {
        write!(out, "{run:>first$}  {began:second$}  {ranks:>third$}  {processes:>fourth$}")?;
        writeln!(out, "  {program:fifth$}  {directory}")?;
    }
    Ok(())
}

pub fn run(Arguments { directory, json }: Arguments) -> crate::Outcome {
    let runs = find_runs(directory.as_deref())?;
    let rows: Vec<Row> = runs.all.iter().zip(1..).map(Row::of).collect();
    let mut out = BufWriter::new(io::stdout().lock());
    if json {
        serde_json::to_writer_pretty(&mut out, &rows).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        write_table(&mut out, &rows)?;
    }
    out.flush()?;
    Ok(std::process::ExitCode::SUCCESS)
}
