//! `rocprof-rs doctor`: what this machine offers for tracing, and what to do about what it lacks.

use super::finding::Report;
use super::program::{self, Needs};
use super::trial::TimeLimit;
use super::{Finding, Level, machine, runtimes};
use clap::{Args, ValueHint};
use rocprof_settings::vars::OUTPUT_PATH;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Args)]
pub struct Arguments {
    /// Check this program too, and the runtimes that it would load
    #[arg(value_hint = ValueHint::CommandName)]
    program: Option<OsString>,
    #[arg(help = format!("Check this directory for the traces [default: ${OUTPUT_PATH}, or .]"))]
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<PathBuf>,
    #[command(flatten)]
    timeout: TimeLimit,
}

pub fn run(Arguments { program, output_directory, timeout }: Arguments) -> crate::Outcome {
    let mut report = Report::default();
    let (findings, needs) = match &program {
        Some(program) => program::check(program),
        None => (Vec::new(), Needs::default()),
    };
    report.add(findings)?;
    let library = runtimes::library(timeout);
    let can_probe = library[0].level == Level::Fine;
    report.add(library)?;
    let of_gpu = |finding: Finding| finding.if_needed(needs.may_use_gpu());
    report.add(machine::permissions(timeout).into_iter().map(of_gpu))?;
    if can_probe {
        report.add(runtimes::rocm(&needs, timeout).0.into_iter().map(of_gpu))?;
        report.add(runtimes::openmp(&needs, timeout))?;
    }
    report.add([machine::clock()])?;
    report.add(machine::output(output_directory))?;
    report.end()
}
