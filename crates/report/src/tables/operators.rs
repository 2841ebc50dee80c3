//! Builds the table of GPU time by operator.

use super::ReportTables;
use crate::table::Cell::{self, Count, Time};
use crate::table::{BarColor, ReportTable, TableRow, namer};
use rocprof_analysis::answers::OperatorTime;

impl ReportTables<'_> {
    pub(super) fn gpu_operators(self) -> ReportTable {
        let Some(lines) = &self.answers.source_lines else { return ReportTable::default() };
        let mut name = namer(self.layout.name_chars);
        let unless_zero = |nanos| Cell::time(Some(nanos).filter(|&nanos| nanos > 0));
        let row = |operator: &OperatorTime| TableRow {
            cells: vec![
                Count(operator.count),
                Time(operator.total_ns),
                unless_zero(operator.forward_ns),
                unless_zero(operator.backward_ns),
                Cell::share(operator.total_ns, lines.gpu_ns),
            ],
            name: name(&operator.name),
            bar: vec![(BarColor::Kernel, operator.total_ns)],
            ..TableRow::default()
        };
        ReportTable {
            title: "GPU time by operator".into(),
            help: "The kernels and copies of each operator that the program called, and of its part in \
                   the backward pass.",
            columns: vec!["count", "total", "forward", "backward", "share"],
            lines: lines.operators.rows.iter().map(row).collect(),
            of: lines.operators.of,
            ..ReportTable::default()
        }
    }
}
