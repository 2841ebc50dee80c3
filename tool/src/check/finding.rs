//! The findings of a check, and the report that prints them.

use rocprof_trace::text::printable;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    /// A plain fact, for whoever reads a bug report.
    Info,
    Fine,
    /// Tracing works, with a limit.
    Note,
    /// Something will be missing from the trace.
    Problem,
}

pub(super) struct Finding {
    pub(super) level: Level,
    subject: &'static str,
    pub(super) fact: String,
    advice: Option<String>,
}

impl Finding {
    pub(super) fn fine(subject: &'static str, fact: impl Display) -> Self {
        Self { level: Level::Fine, subject, fact: fact.to_string(), advice: None }
    }

    pub(super) fn info(subject: &'static str, fact: impl Display) -> Self {
        Self { level: Level::Info, ..Self::fine(subject, fact) }
    }

    pub(super) fn problem(subject: &'static str, fact: impl Display, advice: impl Display) -> Self {
        Self {
            level: Level::Problem,
            advice: Some(advice.to_string()),
            ..Self::fine(subject, fact)
        }
    }

    pub(super) fn note(subject: &'static str, fact: impl Display, advice: impl Display) -> Self {
        Self::problem(subject, fact, advice).if_needed(false)
    }

    /// Turns a problem into a note, if the program does not need what it is about.
    pub(super) fn if_needed(self, is_needed: bool) -> Self {
        let is_moot = self.level == Level::Problem && !is_needed;
        Self { level: if is_moot { Level::Note } else { self.level }, ..self }
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let level = match self.level {
            Level::Info => "",
            Level::Fine => "ok",
            Level::Note => "note",
            Level::Problem => "PROBLEM",
        };
        let mut lines = self.fact.lines().map(|line| printable(line, usize::MAX));
        writeln!(out, "{level:<8}{:<13}{}", self.subject, lines.next().unwrap_or_default())?;
        lines.try_for_each(|line| writeln!(out, "{:<21}{line}", ""))?;
        let mut advice = self.advice.iter().map(|advice| printable(advice, usize::MAX));
        advice.try_for_each(|advice| writeln!(out, "{:<21}-> {advice}", ""))
    }
}

/// Prints findings as they are made, so that a report that is cut short is still of use.
#[derive(Default)]
pub(super) struct Report {
    problems: usize,
}

impl Report {
    pub(super) fn add(&mut self, findings: impl IntoIterator<Item = Finding>) -> io::Result<()> {
        findings.into_iter().try_for_each(|finding| {
            self.problems += usize::from(finding.level == Level::Problem);
            write!(io::stdout(), "{finding}")
        })
    }

    pub(super) fn end(self) -> crate::Outcome {
        match self.problems {
            0 => writeln!(io::stdout(), "\nNo problem was found.")?,
            1 => writeln!(io::stdout(), "\n1 problem was found.")?,
            problems => writeln!(io::stdout(), "\n{problems} problems were found.")?,
        }
        Ok(if self.problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
