//! Builds the tables of the GPUs, their gaps, and the latency of launches.

use super::{ReportTables, TIMES, cells_of, qualified};
use crate::table::Cell::{self, Time};
use crate::table::{BarColor, ReportTable, TableRow};
use rocprof_analysis::answers::{Activity, Gap, Gpu, Times};
use rocprof_trace::text::{grouped, percent, printable};
use std::cmp::Reverse;

/// The longest name of an activity, since several share the line of one gap.
const ACTIVITY_CHARS: usize = 60;

impl ReportTables<'_> {
    pub(super) fn gpus(self) -> ReportTable {
        let mut gpus: Vec<_> = self.answers.gpus.iter().collect();
        gpus.sort_by_key(|gpu| Reverse(gpu.idle_ns));
        let line = |gpu: &Gpu| TableRow {
            cells: vec![
                Time(gpu.busy_ns),
                Time(gpu.idle_ns),
                Cell::share(gpu.busy_ns, gpu.busy_ns.saturating_add(gpu.idle_ns)),
                Time(gpu.starved_ns),
                Time(gpu.kernels_ns),
                Time(gpu.copies_ns),
                Cell::share(gpu.overlap_ns, gpu.copies_ns),
            ],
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

    fn host_in(self, gap: &Gap) -> String {
        let describe = |activity: &Activity| {
            let name = printable(&activity.name, ACTIVITY_CHARS.min(self.layout.name_chars));
            let times =
                (activity.count > 1).then(|| format!(" in {} calls", grouped(activity.count)));
            let part = percent(activity.time_ns as f64 / gap.length_ns as f64);
            format!("{} ({part}{})", qualified(activity.section, &name), times.unwrap_or_default())
        };
        match gap.host.iter().map(describe).collect::<Vec<_>>() {
            none if none.is_empty() => "code that is not traced".to_owned(),
            activities => activities.join(", "),
        }
    }

    pub(super) fn gaps(self) -> ReportTable {
        let line = |gap: &Gap| {
            let (gpu, before) = (
                self.gpu_name(gap.process, &gap.gpu),
                printable(&gap.before, self.layout.name_chars),
            );
            TableRow {
                cells: vec![
                    Time(gap.length_ns),
                    Time(gap.start_ns),
                    Cell::share(gap.starved_ns, gap.length_ns),
                ],
                name: self.host_in(gap),
                detail: Some(format!("on {gpu}, thread {}, before {before}", gap.thread)),
                bar: vec![
                    (BarColor::Starved, gap.starved_ns),
                    (BarColor::Idle, gap.length_ns.saturating_sub(gap.starved_ns)),
                ],
                ..TableRow::default()
            }
        };
        ReportTable {
            title: "longest GPU gaps, and what the host was in".into(),
            help: "The host is the thread that launched the work after the gap.",
            legend: &[(BarColor::Starved, "starved"), (BarColor::Idle, "launched, not started")],
            columns: vec!["length", "at", "starved"],
            lines: self.answers.gaps.iter().map(line).collect(),
            ..ReportTable::default()
        }
    }

    pub(super) fn latency(self) -> ReportTable {
        let rows = self.answers.launch_latency.iter().flat_map(|latency| {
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
