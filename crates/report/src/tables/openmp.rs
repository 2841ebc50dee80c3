//! Builds the tables of OpenMP's barriers and locks.

use super::ReportTables;
use crate::table::Cell::{self, Count, Time};
use crate::table::{BarColor, ReportTable, TableRow, namer};
use rocprof_analysis::answers::{Barrier, Lock, Region};

impl ReportTables<'_> {
    pub(super) fn regions(self) -> ReportTable {
        let (regions, mut name) = (&self.answers.openmp.regions, namer(self.layout.name_chars));
        let line = |region: &Region| TableRow {
            cells: vec![
                Count(region.count),
                Count(region.threads),
                Time(region.barrier_wait_ns),
                Cell::share(region.barrier_wait_ns, region.thread_ns),
                Time(region.imbalance_ns),
                Cell::share(region.imbalance_ns, region.busiest_ns),
            ],
            name: name(&region.name),
            bar: vec![
                (BarColor::Work, region.thread_ns.saturating_sub(region.barrier_wait_ns)),
                (BarColor::Wait, region.barrier_wait_ns),
            ],
            ..TableRow::default()
        };
        ReportTable {
            title: "OpenMP barrier wait and imbalance".into(),
            help: "The wait is summed over threads, less the tasks that they ran meanwhile. The \
                   imbalance is the sum of that of the region's barriers.",
            legend: &[(BarColor::Work, "work"), (BarColor::Wait, "barrier wait")],
            columns: vec!["count", "threads", "wait", "wait %", "imbalance", "imbal. %"],
            lines: regions.rows.iter().map(line).collect(),
            of: regions.of,
            ..ReportTable::default()
        }
    }

    pub(super) fn barriers(self) -> ReportTable {
        let (barriers, mut name) = (&self.answers.openmp.barriers, namer(self.layout.name_chars));
        let line = |barrier: &Barrier| TableRow {
            cells: vec![
                Count(barrier.count),
                Time(barrier.imbalance_ns),
                Cell::share(barrier.imbalance_ns, barrier.busiest_ns),
                Time(barrier.cost_ns),
            ],
            name: name(&barrier.name),
            bar: vec![
                (BarColor::Work, barrier.busiest_ns.saturating_sub(barrier.imbalance_ns)),
                (BarColor::Wait, barrier.imbalance_ns),
            ],
            ..TableRow::default()
        };
        ReportTable {
            title: "OpenMP barriers".into(),
            help: "The imbalance is what the busiest thread worked above its team's mean since the \
                   barrier before. The cost is the rest of the team's mean wait.",
            legend: &[(BarColor::Work, "mean work"), (BarColor::Wait, "imbalance")],
            columns: vec!["count", "imbalance", "imbal. %", "cost"],
            lines: barriers.rows.iter().map(line).collect(),
            of: barriers.of,
            ..ReportTable::default()
        }
    }

    pub(super) fn locks(self) -> ReportTable {
        let (locks, mut name) = (&self.answers.openmp.locks, namer(self.layout.name_chars));
        let line = |Lock { name: place, wait, contended, held_ns }: &Lock| TableRow {
            cells: vec![
                Count(wait.count),
                Cell::share(*contended, wait.count),
                Time(wait.total_ns),
                Time(wait.max_ns),
                Time(*held_ns),
            ],
            name: name(place),
            bar: vec![(BarColor::Work, *held_ns), (BarColor::Wait, wait.total_ns)],
            ..TableRow::default()
        };
        ReportTable {
            title: "OpenMP lock contention".into(),
            help: "Locks, critical sections and ordered regions. A wait of 1 us or more counts as contended.",
            legend: &[(BarColor::Work, "held"), (BarColor::Wait, "wait")],
            columns: vec!["count", "contended", "wait", "max wait", "held"],
            lines: locks.rows.iter().map(line).collect(),
            of: locks.of,
            ..ReportTable::default()
        }
    }
}
