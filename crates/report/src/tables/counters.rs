//! Builds the tables of hardware counters.

use super::ReportTables;
use crate::table::Cell::{self, Count, Empty};
use crate::table::{ReportTable, TableRow, namer};
use rocprof_analysis::answers::{CountedKernel, CounterFigure, Counters};
use rocprof_trace::text::{heading, printable};
use std::collections::HashMap;

impl ReportTables<'_> {
    /// Lists each kernel's traffic and arithmetic for each second, beside the GPU's peaks.
    pub(super) fn rates(self) -> ReportTable {
        let mut name = namer(self.layout.name_chars);
        let line = |kernel: &CountedKernel| {
            let rates = kernel.rates.as_ref()?;
            let beside_peak = |cell: fn(f64) -> Cell, rate: Option<f64>, peak: Option<f64>| {
                let share = rate.zip(peak).map(|(rate, peak)| rate / peak);
                [
                    rate.map_or(Empty, cell),
                    peak.map_or(Empty, cell),
                    share.map_or(Empty, Cell::Share),
                ]
            };
            let traffic = beside_peak(
                Cell::BytesPerSecond,
                rates.bytes_per_second,
                rates.peak_bytes_per_second,
            );
            let arithmetic =
                beside_peak(Cell::Flops, rates.flops_per_second, rates.peak_flops_per_second);
            let cells =
                [&traffic[..], &arithmetic, &[rates.flops_per_byte.map_or(Empty, Cell::Value)]]
                    .concat();
            Some(TableRow { cells, name: name(&kernel.name), ..TableRow::default() })
        };
        let kernels = self.answers.counters.iter().flat_map(|counters| &counters.kernels.rows);
        ReportTable {
            title: "kernel rates, beside the GPU's peaks".into(),
            help: "The bandwidth is that between the L2 cache and memory. The peak of FLOP/s is for the \
                   kernel's own mix of the precisions that were counted.",
            columns: vec!["bandwidth", "peak", "of peak", "FLOP/s", "peak", "of peak", "FLOP/B"],
            lines: kernels.filter_map(line).collect(),
            ..ReportTable::default()
        }
    }

    /// Lists each kernel, with its counters under it.
    pub(super) fn counters(self) -> ReportTable {
        let Some(Counters { kernels, columns, .. }) = &self.answers.counters else {
            return ReportTable::default();
        };
        let units: HashMap<_, _> =
            columns.iter().filter_map(|column| Some((&column.name, column.unit?))).collect();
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
                let unit = units.get(name).map(|unit| format!(" ({unit})")).unwrap_or_default();
                lines.push(line(
                    Count(*count),
                    [*mean, *min, *max],
                    printable(name, chars) + &unit,
                    1,
                ));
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
