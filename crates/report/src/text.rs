//! Shows an analysis as text for a terminal.

use crate::table::{Cell, ReportTable};
use crate::tables::ReportTables;
use rocprof_analysis::Layout;
use rocprof_analysis::answers::{Answers, Finding};
use rocprof_trace::text::{time, write_row};
use std::fmt::{self, Display, Formatter};

/// The deepest indentation. A deeper range shows its depth as a number.
const MAX_INDENTS: usize = 20;

pub(crate) fn indentation(depth: usize) -> (usize, String) {
    (
        depth.min(MAX_INDENTS),
        if depth > MAX_INDENTS { format!("[{depth}] ") } else { String::new() },
    )
}

/// Returns the line for a program that was run again for more counters.
pub(crate) fn passes(answers: &Answers) -> Option<String> {
    let passes = &answers.counters.as_ref()?.passes;
    let [first, _, ..] = passes[..] else { return None };
    Some(format!("passes: {}; the counters are of all, and the rest of pass {first}", passes.len()))
}

impl Display for ReportTable {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out)?;
        write_row(out, &self.columns, &self.heading())?;
        for line in &self.lines {
            let cells: Vec<_> = line.cells.iter().map(Cell::to_string).collect();
            let (indents, depth) = indentation(line.depth);
            write_row(out, &cells, &format!("{}{depth}{}", "  ".repeat(indents), line.name))?;
            if let Some(detail) = &line.detail {
                write_row(out, &vec![""; cells.len()], &format!("  {detail}"))?;
            }
        }
        Ok(())
    }
}

/// Displays an analysis.
pub struct SummaryText<'a> {
    pub answers: &'a Answers,
    pub layout: Layout,
}

impl Display for SummaryText<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self { answers, layout } = *self;
        write!(out, "{}", answers.status)?;
        if answers.status.records > 0 {
            crate::run::lines(&answers.run)
                .iter()
                .try_for_each(|line| writeln!(out, "  {line}"))?;
            passes(answers).iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        }
        let tables = ReportTables { answers, layout };
        if answers.budget.is_known() {
            tables.budget().fmt(out)?;
        } else if answers.status.records > 0 {
            writeln!(out, "  elapsed: {}", time(answers.elapsed_ns))?;
        }
        answers.accounts.iter().try_for_each(|account| write!(out, "\n{account}"))?;
        if !answers.findings.is_empty() {
            writeln!(out)?;
        }
        for Finding { text, saving_ns, advice, .. } in &answers.findings {
            writeln!(out, "  * {text}\n    A fix could save up to {}. {advice}", time(*saving_ns))?;
        }
        tables.all().iter().try_for_each(|table| table.fmt(out))
    }
}
