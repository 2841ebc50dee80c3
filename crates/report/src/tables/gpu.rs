//! Builds the tables of the GPUs and of the latency of launches.

use super::{ReportTables, TIMES, cells_of};
use crate::table::Cell::{self, Empty, Time};
use crate::table::{BarColor, ReportTable, TableRow};
use rocprof_analysis::answers::{Gpu, Times};
use std::cmp::Reverse;

fn cells_of_gpu(gpu: &Gpu) -> Vec<Cell> {
    let if_known = |cell| if gpu.knows_idle_time { cell } else { Empty };
    vec![
        Time(gpu.busy_ns),
        if_known(Time(gpu.idle_ns)),
        if_known(Cell::share(gpu.busy_ns, gpu.busy_ns.saturating_add(gpu.idle_ns))),
        if_known(Time(gpu.starved_ns)),
        Time(gpu.kernels_ns),
        Time(gpu.copies_ns),
        if_known(Cell::share(gpu.overlap_ns, gpu.copies_ns)),
    ]
}

impl ReportTables<'_> {
    pub(super) fn gpus(self) -> ReportTable {
        let mut gpus: Vec<_> = self.answers.gpus.iter().collect();
        gpus.sort_by_key(|gpu| Reverse(gpu.idle_ns));
        let line = |gpu: &Gpu| TableRow {
            cells: cells_of_gpu(gpu),
            name: self.gpu_name(gpu.process, &gpu.name),
            bar: vec![
                (BarColor::Kernel, gpu.kernels_ns.saturating_sub(gpu.overlap_ns)),
                (BarColor::Overlap, gpu.overlap_ns),
                (BarColor::Copy, gpu.copies_ns.saturating_sub(gpu.overlap_ns)),
                (BarColor::Starved, gpu.starved_ns),
                (BarColor::Idle, gpu.idle_ns.saturating_sub(gpu.starved_ns)),
            ],
            ..TableRow::default()
        };
        ReportTable {
            title: "GPUs".into(),
            help: "From the first work on each to the last. Starved is the idle time before the \
                   host launched the next work. Overlap is the share of copy time in which a kernel ran too.",
            legend: &[
                (BarColor::Kernel, "kernels"),
                (BarColor::Overlap, "both"),
                (BarColor::Copy, "copies"),
                (BarColor::Starved, "starved"),
                (BarColor::Idle, "launched, not started"),
            ],
            columns: vec!["busy", "idle", "busy %", "starved", "kernels", "copies", "overlap"],
            of: gpus.len(),
            lines: gpus.into_iter().take(self.layout.top).map(line).collect(),
            ..ReportTable::default()
        }
    }

    pub(super) fn latency(self) -> ReportTable {
        let is_known = !self.answers.overhead.serialized_kernels;
        let rows = self.answers.launch_latency.iter().filter(|_| is_known).flat_map(|latency| {
            [
                ("on an idle GPU", latency.on_idle_gpu),
                ("with the wait behind earlier work", latency.all),
            ]
        });
        let line = |(name, times): (&str, Times)| {
            let mut cells = cells_of(&times);
            // Kernels wait at the same time, so the sum means nothing.
            cells.remove(1);
            TableRow { cells, name: name.into(), ..TableRow::default() }
        };
        ReportTable {
            title: "launch latency".into(),
            help: "From a kernel's submission to its start.",
            columns: [&TIMES[..1], &TIMES[2..]].concat(),
            lines: rows.filter(|row| row.1.count > 0).map(line).collect(),
            ..ReportTable::default()
        }
    }
}
