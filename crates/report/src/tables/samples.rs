//! Builds the tables of the CPU samples.

use super::ReportTables;
use crate::table::Cell::{self, Empty, Time};
use crate::table::{BarColor, ReportTable, TableRow};
use rocprof_analysis::answers::{SampledTime, Samples};
use rocprof_trace::ThreadState;
use rocprof_trace::text::{counted, printable};

const STATES: &[(BarColor, &str)] =
    &[(BarColor::Work, "running"), (BarColor::Starved, "preempted"), (BarColor::Wait, "blocked")];

fn bar(time: &SampledTime) -> Vec<(BarColor, u64)> {
    vec![(STATES[time.state as usize].0, time.time_ns)]
}

impl ReportTables<'_> {
    pub(super) fn samples(self) -> Vec<ReportTable> {
        let tables =
            |samples| [self.starved(samples), self.threads(samples), self.functions(samples)];
        self.answers.samples.iter().flat_map(tables).collect()
    }

    fn fit(self) -> impl Fn(&str) -> String {
        move |name| printable(name, self.layout.name_chars)
    }

    fn starved(self, samples: &Samples) -> ReportTable {
        let line = |time: &SampledTime| TableRow {
            cells: vec![Time(time.time_ns), Cell::share(time.time_ns, samples.starved_ns)],
            name: time.describe(self.fit()),
            bar: bar(time),
            ..TableRow::default()
        };
        ReportTable {
            title: "what the host did while the GPU waited for it".into(),
            help: "From the samples of the thread that launched the GPU's next work.",
            legend: STATES,
            columns: vec!["time", "share"],
            lines: samples.starved.rows.iter().map(line).collect(),
            of: samples.starved.of,
            ..ReportTable::default()
        }
    }

    /// Lists each thread, with its main functions under it.
    fn threads(self, samples: &Samples) -> ReportTable {
        let mut lines = Vec::new();
        for thread in &samples.threads.rows {
            let times = [thread.running_ns, thread.preempted_ns, thread.blocked_ns];
            let name = match &self.answers.processes[..] {
                [_] => format!("{} ({})", thread.name, thread.thread),
                all => format!(
                    "{} ({}) of {}",
                    thread.name,
                    thread.thread,
                    all[thread.process].label()
                ),
            };
            lines.push(TableRow {
                cells: times.map(Time).into(),
                name: self.fit()(&name),
                bar: STATES.iter().map(|state| state.0).zip(times).collect(),
                ..TableRow::default()
            });
            lines.extend(thread.functions.iter().map(|time| {
                TableRow {
                    cells: ThreadState::ALL
                        .map(|it| if it == time.state { Time(time.time_ns) } else { Empty })
                        .into(),
                    name: time.place(self.fit()).unwrap_or_default(),
                    depth: 1,
                    bar: bar(time),
                    ..TableRow::default()
                }
            }));
        }
        let title =
            rocprof_trace::text::heading("threads", samples.threads.rows.len(), samples.threads.of);
        ReportTable {
            title,
            help: "A preempted thread could run, and another had its core. A blocked one waited for \
                   something. Under each thread are its main functions, from its samples.",
            legend: STATES,
            columns: ThreadState::ALL.map(ThreadState::name).into(),
            lines,
            is_tree: true,
            ..ReportTable::default()
        }
    }

    fn functions(self, samples: &Samples) -> ReportTable {
        let unsampled = match samples.has_kernel_time {
            true => "with no sample",
            false => "in the kernel, or with no sample",
        };
        let line = |time: &SampledTime| TableRow {
            cells: vec![Time(time.time_ns), Cell::share(time.time_ns, samples.running_ns)],
            name: time.place(self.fit()).unwrap_or_else(|| unsampled.to_owned()),
            bar: bar(time),
            ..TableRow::default()
        };
        let (count, rate) =
            (counted(samples.count, "sample"), 1e9 / samples.period_ns.max(1) as f64);
        ReportTable {
            title: format!("CPU time by function, from {count} at {rate:.0} Hz"),
            help: "Summed over threads, without the functions that each one calls. A library's \
                   function is listed under each of the program's that led to it.",
            columns: vec!["time", "share"],
            lines: samples.functions.rows.iter().map(line).collect(),
            of: samples.functions.of,
            ..ReportTable::default()
        }
    }
}
