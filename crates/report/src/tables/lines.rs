//! Builds the tables of GPU time and of calls by the user's source line.

use super::ReportTables;
use crate::table::Cell::{self, Count, Time};
use crate::table::{BarColor, ReportTable, TableRow, namer};
use rocprof_analysis::answers::SourceLine;
use rocprof_trace::text::{grouped, printable};

fn cells_of(line: &SourceLine) -> Vec<Cell> {
    vec![Count(line.count), Time(line.total_ns), Cell::time(line.total_ns.checked_div(line.count))]
}

impl ReportTables<'_> {
    pub(super) fn gpu_lines(self) -> ReportTable {
        let Some(lines) = &self.answers.source_lines else { return ReportTable::default() };
        let mut name = namer(self.layout.name_chars);
        let row = |line: &SourceLine| {
            let longest = printable(&line.name, self.layout.name_chars);
            TableRow {
                cells: [cells_of(line), vec![Cell::share(line.total_ns, lines.gpu_ns)]].concat(),
                name: name(&line.place),
                detail: Some(match line.other_names {
                    0 => longest,
                    others => format!("{longest}, and {} more", grouped(others as u64)),
                }),
                bar: vec![(BarColor::Kernel, line.total_ns)],
                ..TableRow::default()
            }
        };
        ReportTable {
            title: "GPU time by source line".into(),
            help: "The innermost line of your own code in the stack of each launch or copy. Under it is \
                   the work that took longest.",
            columns: vec!["count", "total", "mean", "share"],
            lines: lines.gpu.rows.iter().map(row).collect(),
            of: lines.gpu.of,
            ..ReportTable::default()
        }
    }

    pub(super) fn call_lines(self) -> ReportTable {
        let Some(lines) = &self.answers.source_lines else { return ReportTable::default() };
        let mut name = namer(self.layout.name_chars);
        let row = |line: &SourceLine| TableRow {
            cells: cells_of(line),
            name: name(&format!("{} at {}", line.name, line.place)),
            bar: vec![(BarColor::Call, line.total_ns)],
            ..TableRow::default()
        };
        ReportTable {
            title: "calls by source line".into(),
            help: "The host's time in the calls that wait, allocate or communicate.",
            columns: vec!["count", "total", "mean"],
            lines: lines.calls.rows.iter().map(row).collect(),
            of: lines.calls.of,
            ..ReportTable::default()
        }
    }
}
