//! Builds the table of hardware counters.

use super::ReportTables;
use crate::table::Cell::{self, Count, Empty};
use crate::table::{ReportTable, TableRow, namer};
use rocprof_analysis::answers::CounterFigure;
use rocprof_trace::text::{heading, printable};

impl ReportTables<'_> {
    /// Lists each kernel, with its counters under it.
    pub(super) fn counters(self) -> ReportTable {
        let Some(kernels) = self.answers.counters.as_ref().map(|counters| &counters.kernels) else {
            return ReportTable::default();
        };
        let (chars, most) = (self.layout.name_chars, self.layout.top.saturating_mul(4));
        let line = |count, values: [Option<f64>; 3], name, depth| {
            let values = values.map(|value| value.map_or(Empty, Cell::Value));
            TableRow { cells: [&[count][..], &values].concat(), name, depth, ..TableRow::default() }
        };
        let (mut lines, mut name) = (Vec::new(), namer(chars));
        for kernel in &kernels.rows {
            lines.push(line(Count(kernel.dispatches), [None; 3], name(&kernel.name), 0));
            for CounterFigure { name, count, mean, min, max, .. } in
                kernel.counters.iter().take(most)
            {
                lines.push(line(Count(*count), [*mean, *min, *max], printable(name, chars), 1));
            }
            if let Some(more @ 1..) = kernel.counters.len().checked_sub(most) {
                lines.push(line(Empty, [None; 3], format!("and {more} more; see --top"), 1));
            }
        }
        ReportTable {
            title: heading("counters of each dispatch, by kernel", kernels.rows.len(), kernels.of),
            help: "A dispatch's value is the sum of a counter's instances. The count is of the \
                   dispatches that have one.",
            columns: vec!["count", "mean", "min", "max"],
            lines,
            is_tree: true,
            ..ReportTable::default()
        }
    }
}
