//! Builds the table that compares a job's ranks.

use super::{ReportTables, qualified};
use crate::table::Cell::{self, Empty, Label, Time};
use crate::table::{BarColor, ReportTable, TableRow, namer};
use rocprof_analysis::answers::{Ranks, Spread};
use rocprof_trace::text::grouped;

impl ReportTables<'_> {
    pub(super) fn ranks(self, ranks: &Ranks) -> ReportTable {
        let line = |name: String, spread: &Spread, is_moment: bool| {
            let Spread { min_ns, mean_ns, max_ns, max_rank } = *spread;
            let excess = if is_moment { Empty } else { Cell::share(spread.excess_ns(), max_ns) };
            let cells =
                vec![Time(min_ns), Time(mean_ns), Time(max_ns), Label(max_rank.into()), excess];
            let bar = [(BarColor::Work, mean_ns), (BarColor::Wait, spread.excess_ns())];
            TableRow {
                cells,
                name,
                bar: if is_moment { Vec::new() } else { bar.into() },
                ..TableRow::default()
            }
        };
        let mut lines = vec![
            line("first event at".into(), &ranks.start, true),
            line("last event at".into(), &ranks.end, true),
            line("elapsed".into(), &ranks.elapsed, false),
        ];
        lines.extend(
            (ranks.gpu_busy.max_ns > 0).then(|| line("GPU busy".into(), &ranks.gpu_busy, false)),
        );
        let mut name = namer(self.layout.name_chars);
        let rows = ranks.imbalances.rows.iter();
        lines.extend(
            rows.map(|row| line(name(&qualified(row.section, &row.name)), &row.spread, false)),
        );
        ReportTable {
            title: format!("imbalance between {} ranks", grouped(ranks.count)),
            help: "Each rank's total. The imbalance is the share of the greatest that is above the mean.",
            legend: &[(BarColor::Work, "mean"), (BarColor::Wait, "the slowest rank's excess")],
            columns: vec!["min", "mean", "max", "max rank", "imbalance"],
            lines,
            ..ReportTable::default()
        }
    }
}
