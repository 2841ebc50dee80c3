//! Builds the table of where the wall time went.

use super::ReportTables;
use crate::table::Cell::{self, Time};
use crate::table::{BarColor, ReportTable, TableRow};
use rocprof_analysis::answers::{BudgetPart, Part};
use rocprof_trace::text::{grouped, printable, time};

/// A cause gets a line if it has one part in this many of the wall time.
const LEAST_PART: u64 = 1000;

fn color(part: Part) -> BarColor {
    match part {
        Part::StartUp | Part::Serial => BarColor::Range,
        Part::GpuBusy => BarColor::Kernel,
        Part::GpuIdle => BarColor::Starved,
        Part::OpenmpParallel => BarColor::Work,
        Part::Communication => BarColor::Wait,
        Part::NotCollected => BarColor::Idle,
    }
}

impl ReportTables<'_> {
    /// Lists each part, with its causes under it.
    pub(crate) fn budget(self) -> ReportTable {
        let budget = &self.answers.budget;
        let mut lines = Vec::new();
        for BudgetPart { part, time_ns, causes } in &budget.parts {
            let line = |name: String, nanos, depth| TableRow {
                cells: vec![Time(nanos), Cell::share(nanos, budget.wall_ns)],
                name,
                depth,
                bar: vec![(color(*part), nanos)],
                ..TableRow::default()
            };
            lines.push(line(part.label().into(), *time_ns, 0));
            for cause in causes.iter().filter(|it| it.time_ns >= budget.wall_ns / LEAST_PART) {
                let name = printable(&cause.name, self.layout.name_chars);
                lines.push(line(format!("{}{name}", cause.prefix()), cause.time_ns, 1));
            }
        }
        let processes = match budget.processes {
            ..=1 => String::new(),
            count => format!(", over {} processes", grouped(count as u64)),
        };
        ReportTable {
            title: format!("wall time of {}{processes}", time(budget.wall_ns)),
            help: "Each moment is in one part. Processes that run at the same time are averaged.",
            columns: vec!["time", "share"],
            lines,
            is_tree: true,
            ..ReportTable::default()
        }
    }
}
