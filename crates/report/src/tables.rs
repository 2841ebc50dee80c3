//! Builds the tables of an analysis, in the order in which they are shown.

use crate::table::Cell::{self, Bytes, BytesPerSecond, Count, Empty, Label, Time};
use crate::table::{BarColor, ReportTable, TableRow, namer};
use rocprof_analysis::answers::{
    Activity, Answers, CounterFigure, Gap, Gpu, Listing, Lock, RangeRow, Ranks, Region, Row,
    Spread, Times,
};
use rocprof_analysis::{Layout, Section};
use rocprof_trace::text::{grouped, heading, percent, printable};
use std::cmp::Reverse;

const TIMES: [&str; 6] = ["count", "total", "mean", "median", "p99", "max"];
/// The longest name of an activity, since several share the line of one gap.
const ACTIVITY_CHARS: usize = 60;

fn cells_of(times: &Times) -> Vec<Cell> {
    let [median, p99] = [times.median_ns, times.p99_ns].map(Cell::time);
    vec![
        Count(times.count),
        Time(times.total_ns),
        Time(times.mean_ns),
        median,
        p99,
        Time(times.max_ns),
    ]
}

/// Returns a name with a word for what it is, for a table that mixes rows of several sections.
pub(crate) fn qualified(section: Section, name: &str) -> String {
    match section {
        Section::Kernels => format!("kernel {name}"),
        Section::Ranges | Section::ProcessRanges => format!("range {name}"),
        _ => name.to_owned(),
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ReportTables<'a> {
    pub(crate) answers: &'a Answers,
    pub(crate) layout: Layout,
}

impl ReportTables<'_> {
    pub(crate) fn all(self) -> Vec<ReportTable> {
        let sections = |is_here: fn(Section) -> bool| {
            let here = self.answers.sections.iter().filter(move |(section, _)| is_here(**section));
            here.map(move |(&section, listing)| self.listing(section, listing))
        };
        let mut tables = vec![self.gpus(), self.gaps(), self.latency()];
        tables.extend(self.answers.ranks.iter().map(|ranks| self.ranks(ranks)));
        tables.extend(sections(|section| section == Section::Kernels));
        tables.push(self.counters());
        tables.extend(sections(|section| section == Section::Copies));
        tables.push(self.tree());
        tables.extend(sections(|section| (Section::Ranges..=Section::Regions).contains(&section)));
        tables.extend([self.regions(), self.locks()]);
        tables.extend(sections(|section| section > Section::Regions));
        tables.retain(|table| !table.lines.is_empty());
        tables
    }

    fn gpu_name(self, process: usize, gpu: &str) -> String {
        let name = match &self.answers.processes[..] {
            [_] => gpu.to_owned(),
            all => format!("{gpu} of {}", all[process].label()),
        };
        printable(&name, self.layout.name_chars)
    }

    fn listing(self, section: Section, listing: &Listing) -> ReportTable {
        let (title, color, help) = match section {
            Section::Kernels => ("kernels", BarColor::Kernel, "Time on the GPU."),
            Section::Copies => {
                ("copies", BarColor::Copy, "The bandwidth is that while a copy ran.")
            }
            Section::Ranges => {
                ("ranges by name", BarColor::Range, "Host time from the push to the pop.")
            }
            Section::ProcessRanges => (section.heading(), BarColor::Range, ""),
            Section::Targets | Section::Regions | Section::Constructs => {
                (section.heading(), BarColor::Work, "")
            }
            _ => (section.heading(), BarColor::Call, ""),
        };
        let has_bytes = listing.top.rows.iter().any(|row| row.transfer.is_some());
        let mut columns = TIMES[..if section == Section::Marks { 1 } else { TIMES.len() }].to_vec();
        columns.extend(["bytes", "bandwidth"].into_iter().filter(|_| has_bytes));
        let mut name = namer(self.layout.name_chars);
        let line = |row: &Row| {
            let mut cells = cells_of(&row.times);
            cells.extend(row.transfer.map_or([Empty; 2], |transfer| {
                [Bytes(transfer.bytes), BytesPerSecond(transfer.bytes_per_second)]
            }));
            cells.truncate(columns.len());
            let bar = vec![(color, row.times.total_ns)];
            TableRow { cells, name: name(&row.name), bar, ..TableRow::default() }
        };
        let lines = listing.top.rows.iter().map(line).collect();
        ReportTable {
            title: title.into(),
            help,
            columns,
            lines,
            of: listing.top.of,
            ..ReportTable::default()
        }
    }

    /// Lists each kernel, with its counters under it.
    fn counters(self) -> ReportTable {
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

    fn gpus(self) -> ReportTable {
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

    fn gaps(self) -> ReportTable {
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

    fn latency(self) -> ReportTable {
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

    fn ranks(self, ranks: &Ranks) -> ReportTable {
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

    fn tree(self) -> ReportTable {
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

    fn regions(self) -> ReportTable {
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
                   imbalance is what the busiest thread worked above its team's mean.",
            legend: &[(BarColor::Work, "work"), (BarColor::Wait, "barrier wait")],
            columns: vec!["count", "threads", "wait", "wait %", "imbalance", "imbal. %"],
            lines: regions.rows.iter().map(line).collect(),
            of: regions.of,
            ..ReportTable::default()
        }
    }

    fn locks(self) -> ReportTable {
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
