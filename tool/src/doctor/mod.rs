//! `rocprof-rs doctor`: what this machine offers for tracing, and what to do about what it lacks.

mod machine;
pub mod probe;
mod program;
mod runtimes;

pub use machine::can_open_driver;

use clap::{Args, ValueHint};
use program::Needs;
use std::ffi::OsString;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct Arguments {
    /// Check this program too, and the runtimes that it would load
    #[arg(value_hint = ValueHint::CommandName)]
    program: Option<OsString>,
    /// Where the traces are to go [default: $ROCPROF_OUTPUT_PATH, or .]
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Fine,
    /// Tracing works, with a limit.
    Note,
    /// Something will be missing from the trace.
    Problem,
}

struct Finding {
    level: Level,
    subject: &'static str,
    fact: String,
    advice: Option<String>,
}

impl Finding {
    fn fine(subject: &'static str, fact: impl Display) -> Self {
        Self { level: Level::Fine, subject, fact: fact.to_string(), advice: None }
    }

    fn problem(subject: &'static str, fact: impl Display, advice: impl Display) -> Self {
        Self {
            level: Level::Problem,
            advice: Some(advice.to_string()),
            ..Self::fine(subject, fact)
        }
    }

    fn note(subject: &'static str, fact: impl Display, advice: impl Display) -> Self {
        Self::problem(subject, fact, advice).if_needed(false)
    }

    /// A problem with what the program does not use is only a note.
    fn if_needed(self, is_needed: bool) -> Self {
        let is_moot = self.level == Level::Problem && !is_needed;
        Self { level: if is_moot { Level::Note } else { self.level }, ..self }
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let level = match self.level {
            Level::Fine => "ok",
            Level::Note => "note",
            Level::Problem => "PROBLEM",
        };
        writeln!(out, "{level:<8}{:<13}{}", self.subject, self.fact)?;
        self.advice.iter().try_for_each(|advice| writeln!(out, "{:<21}-> {advice}", ""))
    }
}

pub fn run(Arguments { program, output_directory }: Arguments) -> crate::Outcome {
    let (mut findings, needs) = match &program {
        Some(program) => program::check(program),
        None => (Vec::new(), Needs::default()),
    };
    let library = runtimes::library();
    let can_probe = library[0].level == Level::Fine;
    findings.extend(library);
    findings.extend(
        machine::permissions().into_iter().map(|finding| finding.if_needed(needs.may_use_gpu())),
    );
    if can_probe {
        findings.extend(
            runtimes::rocm(&needs)
                .into_iter()
                .map(|finding| finding.if_needed(needs.may_use_gpu())),
        );
        findings.extend(runtimes::openmp(&needs));
    }
    findings.push(machine::clock());
    findings.extend(machine::output(output_directory));

    let mut stdout = io::stdout();
    findings.iter().try_for_each(|finding| write!(stdout, "{finding}"))?;
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count();
    match problems {
        0 => writeln!(stdout, "\nNo problem was found.")?,
        1 => writeln!(stdout, "\n1 problem was found.")?,
        _ => writeln!(stdout, "\n{problems} problems were found.")?,
    }
    Ok(if problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
