//! Builds the tree of ranges.

use super::ReportTables;
use crate::table::Cell::{Count, Empty, Time};
use crate::table::{BarColor, ReportTable, TableRow};
use rocprof_analysis::Section;
use rocprof_analysis::answers::RangeRow;
use rocprof_trace::text::printable;

impl ReportTables<'_> {
    pub(super) fn tree(self) -> ReportTable {
        let tree = &self.answers.range_tree;
        let has_gpu_time = tree.rows.iter().any(|row| row.kernels_ns > 0 || row.copies_ns > 0);
        let mut columns = vec!["calls", "inclusive", "exclusive"];
        columns.extend(["kernels", "copies"].into_iter().filter(|_| has_gpu_time));
        let line = |row: &RangeRow| {
            let times = [row.inclusive_ns, row.exclusive_ns, row.kernels_ns, row.copies_ns];
            let times = times.map(|nanos| if nanos == 0 { Empty } else { Time(nanos) });
            let ending = if row.unfinished > 0 { " (unfinished)" } else { "" };
            TableRow {
                cells: [Count(row.calls)].into_iter().chain(times).take(columns.len()).collect(),
                name: printable(&row.name, self.layout.name_chars) + ending,
                depth: row.depth,
                bar: vec![
                    (BarColor::Range, row.exclusive_ns),
                    (BarColor::Idle, row.inclusive_ns - row.exclusive_ns),
                ],
                detail: None,
            }
        };
        ReportTable {
            title: Section::Ranges.heading().into(),
            help: "Host time by path. Kernels and copies are the GPU time of all that was launched within.",
            legend: &[(BarColor::Range, "exclusive"), (BarColor::Idle, "in its children")],
            lines: tree.rows.iter().map(line).collect(),
            columns,
            of: tree.of,
            is_tree: true,
        }
    }
}
