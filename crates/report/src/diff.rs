//! Shows a comparison of two runs as text for a terminal.

use crate::table::{Cell, ReportTable, TableRow, namer};
use crate::tables::qualified;
use rocprof_analysis::Layout;
use rocprof_analysis::diff::{Change, Diff, Measure};
use rocprof_trace::text::{counted, time};
use std::fmt::{self, Display, Formatter};

/// Displays a comparison.
pub struct DiffText<'a> {
    pub diff: &'a Diff,
    /// The limits on the output. Rows over the threshold are shown even beyond `layout.top`.
    pub layout: Layout,
}

impl DiffText<'_> {
    fn table(&self, title: &str, is_in: fn(&Change) -> bool) -> ReportTable {
        let mut changes: Vec<_> = self.diff.changes.iter().filter(|change| is_in(change)).collect();
        changes.sort_by_key(|change| std::cmp::Reverse(change.added_ns.unsigned_abs()));
        let mut name = namer(self.layout.name_chars);
        let line = |change: &Change| {
            let sides = [change.before, change.after];
            let mut cells = Vec::from(sides.map(|side| Cell::time(side.map(|side| side.time_ns))));
            cells.push(change.change.map_or(Cell::Empty, Cell::Change));
            cells
                .extend(sides.map(|side| side.map_or(Cell::Empty, |side| Cell::Count(side.count))));
            let what = change.section.map(|section| qualified(section, &change.name));
            let verdict = if change.over_threshold { "FAIL " } else { "" };
            let name = verdict.to_owned() + &name(what.as_ref().unwrap_or(&change.name));
            TableRow { cells, name, ..TableRow::default() }
        };
        let shown = changes
            .iter()
            .enumerate()
            .filter(|(at, it)| *at < self.layout.top || it.over_threshold);
        ReportTable {
            title: title.into(),
            columns: vec!["before", "after", "change", "old count", "new count"],
            lines: shown.map(|(_, change)| *change).map(line).collect(),
            of: changes.len(),
            ..ReportTable::default()
        }
    }
}

impl Display for DiffText<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Diff { rule, ranks: [before, after], compared, over_threshold, .. } = self.diff;
        let (rows, measure) = (counted(*compared as u64, "row"), rule.measure.name());
        let floor = time(rule.min_time_ns);
        writeln!(
            out,
            "{rows} compared by {measure}; a change of under {floor} in all is left out"
        )?;
        if before != after && rule.measure == Measure::Total {
            writeln!(
                out,
                "the runs have {before} and {after} ranks, so each total is that of one rank"
            )?;
        }
        let tables = [
            self.table("slower", |change| change.change.is_some_and(|change| change > 0.0)),
            self.table("faster", |change| change.change.is_some_and(|change| change < 0.0)),
            self.table("only after", |change| change.before.is_none()),
            self.table("only before", |change| change.after.is_none()),
        ];
        tables.iter().filter(|table| table.of > 0).try_for_each(|table| table.fmt(out))?;
        let Some(limit) = rule.threshold.map(Cell::Share) else { return Ok(()) };
        match over_threshold {
            0 => writeln!(out, "\npassed: nothing is more than {limit} slower"),
            over => {
                writeln!(out, "\nfailed: {} more than {limit} slower", counted(*over as u64, "row"))
            }
        }
    }
}
